"""What the launcher may count on from any cloud. Each test runs on the simulator and on AWS."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from tenon_bus import subjects
from tenon_cloud.aws.cloud import AwsCloud
from tenon_cloud.ec2.snapshot import bundled_catalog
from tenon_cloud.protocol import NoCapacity
from tenon_cloud.sim.cloud import SimulatedCloud
from tenon_model.class_status import class_drift
from tenon_model.launch import Choice, Exclusion
from tenon_model.node_class import Kubelet, NodeClass, Reservation
from tests.support.aws.launches import LARGE, SMALL, SPOT, A, B, fleet_of, launch, request
from tests.support.bus import connected


class Simulated:
    reservation = "cr-1"
    node_class = NodeClass("default", reservations=(Reservation("cr-1", "m5.large", A, 2),))

    def __init__(self, bus):
        self._bus = bus

    def cloud(self):
        return SimulatedCloud(self._bus, bundled_catalog, 0)

    async def sell_out(self, instance_type, capacity_type):
        fault = {"fault": "no-capacity", "seconds": 600}
        fault |= {"instanceType": instance_type, "capacityType": capacity_type}
        await self._bus.client.request(subjects.faults("c"), json.dumps(fault).encode(), timeout=30)


class Aws:
    def __init__(self, account):
        self._account = account
        self.reservation = account.reserve("m5.large", 2)
        terms = [{"id": self.reservation}]
        self.node_class = account.node_class(capacityReservationSelectorTerms=terms)

    def cloud(self):
        return AwsCloud(self._account.region, self._account.name, self._account.name)

    async def sell_out(self, instance_type, capacity_type):
        market = {"InstanceType": instance_type, "bought": capacity_type}
        self._account.gaps.shortages.append(("InsufficientInstanceCapacity", market))


@pytest.fixture(params=["sim", "aws"])
def ground(servers, request):
    return request.param, request.getfixturevalue(
        {"sim": "nats_server", "aws": "account"}[request.param]
    )


@pytest.fixture
async def world(ground):
    kind, base = ground
    if kind == "aws":
        yield Aws(base)
    else:
        async with connected(base) as bus:
            yield Simulated(bus)


@asynccontextmanager
async def opened(world, cluster="c"):
    """A fleet with nothing in memory, as a new leader has."""
    cloud = world.cloud()
    try:
        async with fleet_of(cloud, world.node_class, cluster) as fleet:
            yield fleet
    finally:
        await cloud.close()


async def test_a_class_is_offered_on_demand_spot_and_its_reservation(world):
    cloud = world.cloud()
    offered = await cloud.offer("c", world.node_class, None, ())
    await cloud.close()
    kind = next(each for each in offered.catalog.instance_types if each.name == "m5.large")
    here = {each.capacity_type: each for each in kind.offerings if each.zone == A}
    assert here["on-demand"].price > here["spot"].price > here["reserved"].price == 0
    assert (here["reserved"].reservation_id, here["reserved"].count) == (world.reservation, 2)
    assert (kind.capacity["cpu"], kind.allocatable["cpu"]) == (2000, 1930)


async def test_an_instance_is_listed_as_it_was_launched_until_it_is_terminated(world):
    async with opened(world) as fleet, opened(world, "other") as other:
        wanted = await fleet.prepare(request(Choice("m5.large", "spot", (B,))))
        instance, sold_out, _ = await fleet.launch(wanted)
        assert (instance.claim, sold_out) == (wanted.claim, ())
        assert (instance.instance_type, instance.zone, instance.capacity_type) == (
            "m5.large",
            B,
            "spot",
        )
        assert instance.provider_id.endswith(f":///{B}/{instance.id}")
        [listed] = await fleet.instances()
        # No tag has the digests of further settings, and only a listing reads the pool's tag.
        whole = replace(listed, origin=listed.origin.completed_by(instance.origin), pool="")
        assert whole == replace(instance, state="running", launched_at=listed.launched_at)
        assert await fleet.instances([instance.id, "i-00000000000000000"]) == [listed]
        assert await fleet.instances([]) == await other.instances() == []
        assert await fleet.unterminated([instance.id, "", "i-00000000000000000"]) == {instance.id}
        await fleet.terminate([instance.id, "i-00000000000000000"])
        assert await fleet.unterminated([instance.id]) == set()
        await fleet.terminate([instance.id])
        assert await fleet.instances() == []


async def test_a_token_buys_one_instance_even_across_a_restart(world):
    async with opened(world) as fleet:
        wanted = await fleet.prepare(request())
        first, twin = await asyncio.gather(fleet.launch(wanted), fleet.launch(wanted))
    async with opened(world) as fleet:
        assert first.instance.id == twin.instance.id == (await fleet.launch(wanted)).instance.id
        assert len(await fleet.instances()) == 1
        await fleet.terminate([first.instance.id])
        assert (await fleet.launch(wanted)).instance.state == "terminated"
        assert await fleet.instances() == []


async def test_a_launch_falls_back_and_names_what_was_sold_out(world):
    async with opened(world) as fleet:
        await world.sell_out("m5.large", "spot")
        await world.sell_out("m5.large", "on-demand")
        instance, sold_out, _ = await launch(fleet, SPOT, SMALL, LARGE)
        assert (instance.instance_type, instance.capacity_type) == ("m5.xlarge", "on-demand")
        assert set(sold_out) == {
            Exclusion("m5.large", z, c) for z in (A, B) for c in ("spot", "on-demand")
        }
        with pytest.raises(NoCapacity) as refusal:
            await launch(fleet, SPOT)
        assert set(refusal.value.sold_out) == {
            Exclusion("m5.large", zone, "spot") for zone in (A, B)
        }
        assert len(await fleet.instances()) == 1


async def test_a_reservation_gives_no_more_than_it_has_and_takes_instances_back(world):
    reserved = Choice("m5.large", "reserved", (A,), world.reservation)
    async with opened(world) as fleet:
        instances = [(await launch(fleet, reserved, SMALL)).instance for _ in range(3)]
        assert [each.capacity_type for each in instances] == ["reserved", "reserved", "on-demand"]
        [listed] = await fleet.instances([instances[0].id])
        assert (listed.capacity_type, listed.reservation_id) == ("reserved", world.reservation)
        await fleet.terminate([listed.id])
        assert (await launch(fleet, reserved)).instance.reservation_id == world.reservation


async def test_an_instance_drifts_when_its_class_changes(world):
    async with opened(world) as fleet:
        origin = (await launch(fleet)).instance.origin
    changed = replace(world.node_class, kubelet=Kubelet(max_pods=20))
    assert class_drift(origin, {}, world.node_class, None) is None
    assert class_drift(origin, {}, changed, None) == "its node class default has changed"
