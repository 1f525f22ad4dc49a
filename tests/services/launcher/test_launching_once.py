"""One claim is one instance, wherever the launcher dies and whatever the cloud fails to say."""

import asyncio

import pytest
from msgspec import Raw

from tenon_cloud.protocol import TerminationRefused, Unavailable
from tenon_cloud.sim.cloud import SimulatedCloud
from tenon_launcher.instance_lifecycle import InstanceLifecycle
from tenon_launcher.sweeping import Sweeper
from tenon_model.launch import Choice, LaunchRequest
from tenon_model.node_class import NodeClass
from tenon_orchestrator.bus import BusOrchestrator
from tenon_state.instances import Launch
from tenon_state.objects import Stored
from tenon_state.offerings import Offered
from tenon_state.plans import NodeChanged, NodeEntry
from tenon_state.slice import Noticed
from tests.services.launcher.test_launcher import CATALOG, CLAIM, POOL
from tests.support.bus import connected, running
from tests.support.terms import leading, until


@pytest.fixture
async def bus(nats_server):
    async with connected(nats_server) as bus:
        given = {
            "objects": Stored("NodePool", POOL.name, Raw(b"{}"), pool=POOL),
            "offerings": Offered(NodeClass("default"), CATALOG),
            "plans": NodeChanged(NodeEntry(CLAIM.in_flight(), "Planned", 1, 0.0, 1, CLAIM)),
        }
        for log, record in given.items():
            async with leading(bus, log) as term:
                await term.commit([record])
        yield bus


def fleet_for(term):
    return SimulatedCloud(term.bus, lambda _: CATALOG, 0).fleet("c", term.view.offerings)


async def see_through(term, fleet):
    launches = term.view.instances.launches
    async with running(InstanceLifecycle(term, fleet, BusOrchestrator(), 900).run()):
        await until(term, lambda: "n" in launches and launches["n"].phase == "Ready")
    assert [each.id for each in await fleet.instances()] == [launches["n"].instance_id]


@pytest.mark.parametrize("cloud_heard", [False, True])
async def test_a_launcher_that_dies_around_the_call_leaves_one_instance(bus, cloud_heard):
    died = asyncio.Event()
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        launch = fleet.launch

        async def launch_and_die(request):
            if cloud_heard:
                await launch(request)
            died.set()
            await asyncio.Future()

        fleet.launch = launch_and_die
        async with running(InstanceLifecycle(term, fleet, BusOrchestrator(), 900).run()):
            await died.wait()
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        await see_through(term, fleet)


async def test_a_call_that_times_out_after_taking_effect_leaves_one_instance(bus):
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        launch = fleet.launch

        async def launch_and_time_out(request):
            fleet.launch = launch
            await launch(request)
            raise Unavailable("timed out")

        fleet.launch = launch_and_time_out
        await see_through(term, fleet)


async def test_the_sweep_ends_a_stray_and_only_reports_an_orphan(bus):
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        for claim in ("ended", "unknown"):
            choices = (Choice("small", "on-demand", ("a",)),)
            await fleet.launch(LaunchRequest(claim, claim, "default", "default", choices))
        await term.commit([Launch("ended", "Failed", 0.0)])
        lifecycle = InstanceLifecycle(term, fleet, BusOrchestrator(), 900)
        await Sweeper(term, fleet, BusOrchestrator(), lifecycle).sweep()
        [orphan] = await fleet.instances()
        [(_, [notice])] = term.view.instances.outbox
        assert (orphan.claim, notice.event.name, notice.event.reason) == (
            "unknown",
            orphan.id,
            "Orphaned",
        )


async def test_a_stray_that_will_not_end_does_not_stop_the_sweep(bus, monkeypatch):
    monkeypatch.setattr("tenon_cloud.sim.cloud.SimulatedFleet.sweep_seconds", 0.01)
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        choices = (Choice("small", "on-demand", ("a",)),)
        await fleet.launch(LaunchRequest("stray", "stray", "default", "default", choices))
        await term.commit([Launch("stray", "Failed", 0.0)])

        async def refuse(_):
            await term.commit([Launch("lost", "Ready", 0.0, instance_id="i-lost")])
            fleet.terminate = refuse_again
            raise Unavailable("it is protected")

        async def refuse_again(_):
            raise Unavailable("it is protected")

        fleet.terminate = refuse
        launches, orchestrator = term.view.instances.launches, BusOrchestrator()
        machines = InstanceLifecycle(term, fleet, orchestrator, 900)
        async with running(Sweeper(term, fleet, orchestrator, machines).run()):
            await until(term, lambda: "lost" in launches and launches["lost"].ended)
        assert launches["lost"].reason == "Vanished"
        told = [each for _, records in term.view.instances.outbox for each in records]
        assert [each.event.reason for each in told] == ["TerminationRefused", "Vanished"]


async def test_a_protected_instance_is_reported_once_and_holds_up_no_other(bus):
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        claims, refusals = ["kept", "free"], iter(range(3))
        await term.commit([Launch(each, "Ready", 0.0, instance_id=f"i-{each}") for each in claims])
        launches, free_had_ended = term.view.instances.launches, []

        async def refuse_three_times(ids):
            free_had_ended.append(launches["free"].ended)
            if "i-kept" in ids and next(refusals, None) is not None:
                raise TerminationRefused({"i-kept": "it is protected"})

        fleet.terminate = refuse_three_times
        await InstanceLifecycle(term, fleet, BusOrchestrator(), 900).terminate(claims)
        assert free_had_ended == [False, True, True, True]
        assert launches["kept"].ended
        told = [each for _, records in term.view.instances.outbox for each in records]
        [event] = [each.event for each in told if isinstance(each, Noticed)]
        assert (event.name, event.reason) == ("kept", "TerminationRefused")
        assert event.message.endswith("it is protected")


async def test_a_node_that_still_reports_outlives_a_listing_that_lacks_it(bus):
    async with leading(bus, "instances") as term, fleet_for(term) as fleet:
        claims, orchestrator = ("alive", "silent"), BusOrchestrator()
        await term.commit([Launch(each, "Ready", 0.0, instance_id=f"i-{each}") for each in claims])
        fleet.listing_lag, orchestrator.is_alive = 120.0, lambda claim: claim == "alive"
        launches, machines = (
            term.view.instances.launches,
            InstanceLifecycle(term, fleet, orchestrator, 900),
        )
        async with running(Sweeper(term, fleet, orchestrator, machines).run()):
            await until(term, lambda: launches["silent"].ended)
        assert launches["alive"].phase == "Ready"
