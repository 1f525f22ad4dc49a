"""The promises that a chaos run cannot show, each by itself."""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack
from dataclasses import replace
from random import Random

from tenon_bus import subjects
from tenon_bus.log_reader import FORMAT_HEADER, PART_HEADER, LogReader
from tenon_catalog.service import CatalogService
from tenon_state.objects import Objects
from tests.chaos import judge, market
from tests.chaos.evidence import gathering
from tests.chaos.replicas import replica, system, until
from tests.chaos.run import remaining
from tests.chaos.tenant import Tenant
from tests.support.bus import connected
from tests.support.objects import deployment


async def found(bus, *clusters):
    for each in clusters:
        await LogReader(bus, each, Objects()).create()


async def served(tenant, heard, *changes):
    await tenant.send(*market.pools(), *changes)
    assert await remaining(lambda: judge.loose_ends(tenant, heard[tenant.cluster])) == []


async def test_replicas_share_clusters_evenly_and_one_that_stops_hands_its_own_over(
    nats_server, bus
):
    """No lease can lapse here, and the stopped replica stays connected: it must give them up."""
    leases = (await bus.streams.stream_info(subjects.LEASES_STREAM)).config
    await bus.streams.update_stream(replace(leases, max_age=3600))
    clusters = [f"c{n}" for n in range(7)]
    await found(bus, *clusters)
    async with AsyncExitStack() as stack:
        replicas = []

        async def shared_as(*shares):
            await until(lambda: tuple(len(each.clusters) for each in replicas) == shares)
            assert sorted(name for each in replicas for name in each.clusters) == clusters

        for shares in [(7,), (4, 3), (3, 2, 2)]:
            replicas.append(await stack.enter_async_context(replica(CatalogService, nats_server)))
            await shared_as(*shares)
        replicas[0].stop.set()
        await shared_as(0, 4, 3)


async def test_a_cluster_whose_log_cannot_be_read_keeps_no_replica_from_the_others(
    nats_server, bus
):
    await found(bus, "broken", "sound")
    subject = subjects.log_subject("broken", "objects", subjects.COMMIT)
    await bus.streams.publish(subject, b"{", headers={FORMAT_HEADER: "1", PART_HEADER: "1/1"})
    async with replica(CatalogService, nats_server) as catalog:
        await until(lambda: catalog.leadership.unready() is None)
        assert catalog.clusters == {"sound"}


async def test_a_cluster_is_served_while_an_earlier_flood_in_another_still_waits(nats_server, bus):
    flood = [b"{", b"\xff", *(json.dumps(deployment("web", n)).encode() for n in (2000, 0))]
    for event in flood * 5000:
        await bus.client.publish(subjects.workloads("flooded"), event)
    last = await bus.streams.publish(subjects.workloads("flooded"), b"{")
    async with system(nats_server) as services, gathering(bus, ["default"]) as heard:
        await until(lambda: "flooded" in services["intake"].clusters)
        quiet = Tenant(bus, "default", Random(0))
        await served(quiet, heard, quiet.scaled("api", 2))
        assert await bus.streams.get_msg(subjects.WORKLOADS_STREAM, last.seq)
        await until(lambda: heard["flooded"].events["Rejected"])


def lose_all_but_the_cloud(server):
    """The simulator's books are kept in NATS too, but a real cloud would outlive it."""
    server.kill()
    for stream in server.folder.glob("jetstream/*/streams/*"):
        if stream.name != subjects.log_stream("default", "sim"):
            shutil.rmtree(stream)
    server.start()


async def test_after_losing_its_data_tenon_reports_its_old_instances_and_ends_none(nats_server):
    async with system(nats_server):
        async with connected(nats_server) as bus, gathering(bus, ["default"]) as heard:
            tenant = Tenant(bus, "default", Random(0))
            await served(tenant, heard, tenant.scaled("api", 2), tenant.scaled("worker", 2))
            old = set(heard["default"].running)

        await asyncio.to_thread(lose_all_but_the_cloud, nats_server)

        async with connected(nats_server) as bus, gathering(bus, ["default"]) as heard:
            tenant, evidence = Tenant(bus, "default", Random(0)), heard["default"]
            await until(lambda: evidence.events["Orphaned"] >= len(old))
            await tenant.send(*market.pools(), tenant.scaled("api", 1))
            await until(lambda: [each.status for each in evidence.pods.values()] == ["Bound"])
            [new] = evidence.live_nodes
            fault = json.dumps({"fault": "vanish", "node": new}).encode()
            await bus.client.request(subjects.faults("default"), fault, timeout=60)
            await until(lambda: evidence.nodes[new].reason == "Vanished")  # By a later sweep.
            await until(lambda: len(evidence.running) == len(old) + 1)
            assert len(old) >= 2
            assert old < evidence.running.keys()
