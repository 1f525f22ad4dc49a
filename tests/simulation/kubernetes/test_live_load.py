"""Buying for a scale-up, and moving pods, where controllers and kube-scheduler have their say."""

import asyncio
from unittest import mock

import pytest

from tenon_intake.reports.nodes import explain_node
from tenon_intake.what_if.inputs import plan_inputs
from tenon_intake.what_if.planning import WhatIfPlanner
from tenon_policy import load
from tenon_state.objects import PauseSet
from tests.simulation.kubernetes.scenes import Scene, until
from tests.support import clock
from tests.support.closed_loop import scenario
from tests.support.objects import consolidating_pool, deployment
from tests.support.simulated_kubernetes import controllers

LARGE = ("c5.large", "c5.xlarge", "c5.2xlarge", "c5.4xlarge", "c5.9xlarge")


def completed(scene, reason="Underutilized"):
    return [e for e in scene.tenon.steps if (e.phase, e.reason) == ("Completed", reason)]


def reasons_for_keeping(scene):
    view = scene.tenon.view
    return {explain_node(view, each, clock.now()).reason for each in view.plans.nodes.values()}


@clock.virtual
async def test_a_scale_up_is_bought_at_once_before_most_of_its_pods_exist():
    async with Scene().running() as scene:
        scene.add(consolidating_pool(types=LARGE, after="Never"))
        await asyncio.sleep(10)
        scene.add(deployment("web", 200, "250m"))
        await until(scene.launches)
        assert len(scene.all("pods")) < 100
        await until(lambda: len(scene.running_pods()) == 200)
        assert max(e.time for e in scene.launches()) - scene.launches()[0].time < 1
        assert not scene.tenon.view.plans.slots


@clock.virtual
async def test_little_is_bought_for_pods_that_never_come_and_it_is_given_back():
    create = controllers._PodOwner.create_pods

    async def within_a_quota(self, owner, specs):
        await create(self, owner, specs[: max(4 - len(scene.all("pods")), 0)])

    with mock.patch.object(controllers._PodOwner, "create_pods", within_a_quota):
        async with Scene().running() as scene:
            scene.add(consolidating_pool(types=["c5.large"], after="0s"))
            scene.add(deployment("web", 1000, "1500m"))
            await asyncio.sleep(600)
            assert 4 < len(scene.launches()) <= 20
            assert len(scene.instances()) == 4


@pytest.mark.parametrize("topology_labels", [False, True])
@clock.virtual
async def test_successors_take_their_replacement_whatever_labels_they_had(topology_labels):
    async with Scene(topology_labels=topology_labels).running() as scene:
        scene.add(consolidating_pool(after="Never"), deployment("web", 3, "500m"))
        await until(lambda: len(scene.running_pods()) == 3)
        scene.add(consolidating_pool(after="Never", annotations={"changed": "yes"}))
        await until(lambda: completed(scene, "Drifted") and len(scene.running_pods()) == 3)
        assert len(scene.launches()) == 2


@clock.virtual
async def test_a_move_waits_for_a_steady_load_evicts_the_largest_first_and_reports_its_saving():
    async with Scene().running() as scene:
        sizes = {"small": "100m", "filler": "5", "large": "1"}
        scene.add(consolidating_pool(after="0s"), *(deployment(n, 1, c) for n, c in sizes.items()))
        await until(lambda: len(scene.running_pods()) == 3)
        scene.add(deployment("filler", 0, "5"))
        await asyncio.sleep(load.CHANGING_SECONDS - 5)
        assert (scene.tenon.steps, reasons_for_keeping(scene)) == ([], {"LoadChanging"})
        (move,) = await until(lambda: completed(scene), 600)
        evicted = [each for each in scene.observer.history if each.what == "evicted"]
        assert [each.name.partition("-")[0] for each in evicted] == ["large", "small"]
        assert evicted[0].time < evicted[1].time
        assert move.savings_per_hour == move.planned_savings_per_hour == pytest.approx(0.255)


@clock.virtual
async def test_consolidation_stops_when_successors_keep_needing_more_than_was_planned():
    """A webhook that Tenon cannot see gives each new pod most of a node."""
    create = controllers._PodOwner.create_pods

    async def grown(self, owner, specs):
        await create(self, owner, [deployment("", 1, "7")["spec"]["template"]["spec"]] * len(specs))

    async with Scene().running() as scene:
        scene.add(consolidating_pool(types=["c5.2xlarge"], after="Never"))
        for index in range(5):
            scene.add(deployment(f"web{index}", 1, "1"), deployment(f"filler{index}", 1, "6900m"))
            await until(lambda count=2 * index + 2: len(scene.running_pods()) == count)
        scene.add(*(deployment(f"filler{index}", 0, "6900m") for index in range(5)))
        with mock.patch.object(controllers._PodOwner, "create_pods", grown):
            scene.add(consolidating_pool(types=["c5.2xlarge"], after="0s", budget="1"))
            await asyncio.sleep(1200)
        missed = [each for each in completed(scene) if each.savings_per_hour <= 0]
        assert len(missed) == 2
        assert "MovesDidNotPay" in reasons_for_keeping(scene)


@pytest.mark.parametrize("seed", [0, 1])
@clock.virtual
async def test_shadow_mode_expects_about_what_active_mode_then_reaches(seed):
    fixed, (deploy, _, down, *_) = scenario(seed, pods=100)
    pool = next(each for each in fixed if each["kind"] == "NodePool")
    never = pool | {"spec": pool["spec"] | {"disruption": {"consolidateAfter": "Never"}}}
    async with Scene(seed).running() as scene:
        scene.apply(*fixed, never, *deploy.deployments)
        await scene.observer.settled()
        scene.apply(*down.deployments)
        await asyncio.sleep(200)
        scene.tenon.logs.write("objects", [PauseSet(True)])
        scene.apply(pool)
        await asyncio.sleep(10)
        report = WhatIfPlanner().shadow(plan_inputs(scene.tenon.view, scene.tenon.settings))
        before = scene.observer.price
        scene.tenon.logs.write("objects", [PauseSet(False)])
        await asyncio.sleep(900)
        assert report.expected.savings_per_hour == pytest.approx(
            before - scene.observer.price, 0.25
        )
        assert report.expected.savings_per_hour > 0
