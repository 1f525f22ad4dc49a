import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tenon_bus import subjects
from tenon_cloud.protocol import NoCapacity, Unavailable
from tenon_cloud.sim.cloud import SimulatedCloud
from tenon_model.catalog import Catalog, InstanceType, Offering
from tenon_model.launch import Choice, Exclusion, LaunchRequest
from tenon_model.node_class import NodeClass
from tenon_state.offerings import Offered, Offerings

RESERVED = Choice("small", "reserved", ("a",), "cr-1")
SMALL = Choice("small", "on-demand", ("a", "b"))
LARGE = Choice("large", "on-demand", ("a",))
OFFERING = Offering("a", "reserved", 0.0, "cr-1", count=2)
CATALOG = Catalog("region", (), (InstanceType("small", {}, {}, (OFFERING,)),))


def request(token, *choices):
    return LaunchRequest(token, f"claim-{token}", "default", "default", choices or (SMALL,))


@asynccontextmanager
async def fleet_of(bus, cluster="c", boot_seconds=0):
    offerings = Offerings()
    offerings.apply(Offered(NodeClass("default"), CATALOG))
    async with SimulatedCloud(bus, lambda _: CATALOG, boot_seconds).fleet(
        cluster, offerings
    ) as fleet:
        yield fleet


async def sell_out(bus, **market):
    fault = {"fault": "no-capacity", "seconds": 600, **market}
    await bus.client.request(subjects.faults("c"), json.dumps(fault).encode(), timeout=30)


@pytest.mark.parametrize(("fault", "launched"), [("throttle", 0), ("timeout", 1)])
async def test_a_throttled_call_has_no_effect_and_one_that_times_out_has(bus, fault, launched):
    async with fleet_of(bus):
        body = json.dumps({"fault": fault, "seconds": 600}).encode()
        await bus.client.request(subjects.faults("c"), body, timeout=30)
    async with fleet_of(bus) as fleet:
        with pytest.raises(Unavailable):
            await fleet.launch(request("t"))
        assert len(fleet.live_instances()) == launched
        with pytest.raises(Unavailable):
            await fleet.terminate([each.id for each in fleet.live_instances()])
        assert fleet.live_instances() == []


async def test_a_token_buys_one_instance_even_across_a_restart(bus):
    async with fleet_of(bus) as fleet:
        first, twin = await asyncio.gather(fleet.launch(request("t")), fleet.launch(request("t")))
    async with fleet_of(bus) as fleet:
        again = await fleet.launch(request("t"))
        assert first.instance.id == twin.instance.id == again.instance.id
        assert [each.claim for each in await fleet.instances()] == ["claim-t"]
        await fleet.terminate([first.instance.id, "i-unknown"])
        assert (await fleet.launch(request("t"))).instance.state == "terminated"
        assert await fleet.instances() == []


async def test_a_launch_falls_back_in_order_and_names_what_was_sold_out(bus):
    async with fleet_of(bus) as fleet:
        await sell_out(bus, instanceType="small")
        instance, sold_out, _ = await fleet.launch(request("1", SMALL, LARGE))
        assert instance.instance_type == "large"
        assert sold_out == tuple(Exclusion("small", zone, "on-demand") for zone in "ab")
        await sell_out(bus, zone="a")
        with pytest.raises(NoCapacity):
            await fleet.launch(request("2", SMALL, LARGE))


async def test_a_reservation_gives_no_more_than_it_has_and_takes_instances_back(bus):
    async with fleet_of(bus) as fleet:
        launches = await asyncio.gather(*(fleet.launch(request(t, RESERVED, SMALL)) for t in "123"))
        assert [each.instance.reservation_id for each in launches] == ["cr-1", "cr-1", None]
        await fleet.terminate([launches[0].instance.id])
        assert (await fleet.launch(request("4", RESERVED))).instance.reservation_id == "cr-1"


async def test_an_instance_is_pending_while_it_boots_and_unknown_to_other_clusters(bus):
    async with fleet_of(bus, boot_seconds=3600) as fleet, fleet_of(bus, "other") as other:
        assert (await fleet.launch(request("t"))).instance.state == "pending"
        assert await other.instances() == []
