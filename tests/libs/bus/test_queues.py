"""The `workloads` queue, the outgoing stream and leases."""

import asyncio
import json
from dataclasses import replace

import pytest
from nats.js.errors import APIError

from tenon_bus import subjects, workloads
from tenon_bus.leases import Lease
from tenon_bus.outgoing import Announcer, publish
from tenon_model.messages import EventMessage, NodeMessage
from tenon_model.plan import Event
from tenon_state.slice import Noticed
from tests.support.bus import Note, connected, reading, restart, running, writing


def news(name):
    return Noticed(Event("Pod", name, "Tested", ""), 0.0)


async def names_heard(bus, count):
    heard = await bus.streams.subscribe("tenon.v1.c.events", ordered_consumer=True)
    return [json.loads((await heard.next_msg(30)).data)["name"] for _ in range(count)]


async def test_news_that_a_dead_leader_committed_is_published_by_the_next(bus):
    async with writing(bus) as dead:
        await dead.append([news("a"), news("b")])
    async with writing(bus) as writer, running(Announcer(writer).run()):
        await writer.append([news("c")])
        assert await names_heard(bus, 3) == ["a", "b", "c"]


async def test_unpublished_news_outlives_the_trimming_of_its_commit(bus):
    async with writing(bus, 2**20) as dead:
        await dead.append([news("early")])
        for n in range(200):
            await dead.append([Note("a", f"{n:10000}")])
    async with writing(bus) as writer, running(Announcer(writer).run()):
        assert await names_heard(bus, 1) == ["early"]


async def test_published_news_leaves_the_outbox(bus):
    async with writing(bus) as writer, running(Announcer(writer).run()):
        await writer.append([news(str(n)) for n in range(7500)])
        await writer.reader.reach(writer.revision)
        async with reading(bus) as successor:
            assert not successor.slice.outbox
    assert (await bus.streams.stream_info(subjects.DECISIONS_STREAM)).state.messages == 7500


async def test_a_message_too_large_for_nats_is_cut_and_holds_up_no_other(bus):
    huge = "\x00" * 2**20
    node = NodeMessage(node="n", phase="Ready", labels={"a": huge}, revision=1, time="")
    events = [EventMessage("Pod", name, "Tested", huge, "") for name in ("long", "next")]
    await publish(bus, "c", [node, *events])
    assert await names_heard(bus, 2) == ["long", "next"]
    said = await bus.streams.get_last_msg(subjects.DECISIONS_STREAM, "tenon.v1.c.nodes")
    assert json.loads(said.data)["phase"] == "Ready"


async def test_events_come_in_order_for_their_own_cluster_and_outlive_a_crash(bus, nats_server):
    seen = asyncio.Queue()

    async def handle(deliveries, _):
        for each in deliveries:
            seen.put_nowait(each.message.data)

    async def until(last):
        bodies = [await seen.get()]
        while bodies[-1] != last:
            bodies.append(await seen.get())
        return bodies

    for cluster, body in [("a", b"1"), ("b", b"other"), ("a", b"2")]:
        await workloads.submit(bus, cluster, body, "")
    assert await workloads.waiting_clusters(bus) == {"a", "b"}
    async with running(workloads.consume(bus, "a", handle)):
        assert await until(b"2") == [b"1", b"2"]
        await restart(nats_server)
        async with connected(nats_server) as other:
            await workloads.submit(other, "a", b"3", "")
        assert b"other" not in await until(b"3")


async def test_an_event_that_was_not_seen_through_goes_to_the_next_consumer(bus):
    taken = asyncio.Queue()

    async def hang(deliveries, _):
        taken.put_nowait(deliveries[0].message.data)
        await asyncio.Future()

    await workloads.submit(bus, "a", b"1", "")
    for _ in range(2):
        async with running(workloads.consume(bus, "a", hang)):
            assert await taken.get() == b"1"


async def test_a_full_queue_refuses_new_events_and_keeps_the_old(bus):
    info = await bus.streams.stream_info(subjects.WORKLOADS_STREAM)
    await bus.streams.update_stream(replace(info.config, max_bytes=1500))
    await workloads.submit(bus, "a", b"x" * 1000, "")
    with pytest.raises(APIError, match="maximum bytes"):
        await workloads.submit(bus, "a", b"y" * 1000, "")
    assert (await bus.streams.get_msg(subjects.WORKLOADS_STREAM, 1)).data == b"x" * 1000


async def test_a_lease_has_one_holder_until_it_is_released(bus):
    for name in "ab":
        await bus.client.subscribe(subjects.replica(name))
    a, b = (Lease(bus, "scheduler", "c", name) for name in "ab")
    held = await asyncio.gather(a.hold(), b.hold())
    assert sorted(held) == [False, True]
    holder, standby = (a, b) if held[0] else (b, a)
    assert not await standby.hold()
    await holder.release()
    assert await standby.hold()
    assert not await holder.hold()


async def test_the_lease_of_a_replica_that_has_died_is_taken_at_once(bus):
    presence = await bus.client.subscribe(subjects.replica("a"))
    assert await Lease(bus, "scheduler", "c", "a").hold()
    await presence.unsubscribe()
    assert await Lease(bus, "scheduler", "c", "b").hold()
