"""Karpenter's feature gates, in a running Tenon."""

import asyncio
from collections import defaultdict

import pytest

from tenon_cloud.sim.faults import Unhealthy
from tenon_model.labels import OWN_DELETION_COST, POD_DELETION_COST
from tenon_orchestrator.kubernetes.deletion_costs import node_cost
from tests.simulation.kubernetes.scenes import Scene, until
from tests.support import clock
from tests.support.objects import deployment, manifest, pod, pool
from tests.support.simulated_kubernetes.objects import dig, key_of, labels_of, node_of

COSTS_ON = {"feature_gates": "PodDeletionCostManagement=true"}


def cost_of(each):
    return dig(each, "metadata", "annotations", POD_DELETION_COST)


def costs_by_node(scene):
    costs = defaultdict(list)
    for each in scene.running_pods():
        costs[node_of(each)].append(cost_of(each))
    return costs


def annotate(scene, each, annotations):
    scene.server.patch("pods", key_of(each), {"metadata": {"annotations": annotations}})


async def with_costs(scene, replicas, **options):
    """Three of these pods fill a node."""
    scene.add(pool(types=["c5.large"], **options), deployment("web", replicas, "600m"))
    await until(lambda: sum(map(bool, map(cost_of, scene.running_pods()))) == replicas)


@clock.virtual
async def test_a_scale_down_empties_whole_nodes_and_a_steady_cluster_costs_no_writes():
    async with Scene(**COSTS_ON).running() as scene:
        await with_costs(scene, 8)
        assert sorted(map(len, costs_by_node(scene).values())) == [2, 3, 3]
        assert {each.deletion_cost for each in scene.tenon.view.objects.shapes.values()} == {0}
        scene.requests.clear()
        await asyncio.sleep(60)
        assert [path for _, path in scene.requests if "/pods/" in path] == []
        for replicas, nodes in ((6, [3, 3]), (3, [3])):
            scene.add(deployment("web", replicas, "600m"))
            await asyncio.sleep(30)
            assert list(map(len, costs_by_node(scene).values())) == nodes


@clock.virtual
async def test_a_cost_that_a_user_set_stays_and_counts():
    async with Scene(**COSTS_ON).running() as scene:
        scene.add(pod("bare"))
        await with_costs(scene, 2)
        ours, theirs = (each for each in scene.running_pods() if labels_of(each))
        annotate(scene, theirs, {POD_DELETION_COST: "7"})
        await asyncio.sleep(30)
        assert {cost_of(each) for each in scene.running_pods()} == {None, cost_of(ours), "7"}
        assert {each.deletion_cost for each in scene.tenon.view.objects.shapes.values()} == {0, 7}


@clock.virtual
async def test_a_drifted_node_comes_before_one_that_costs_more_for_each_pod():
    async with Scene(**COSTS_ON).running() as scene:
        await with_costs(scene, 3, budget="0")
        changed = pool(types=["c5.xlarge"], budget="0")
        scene.add(changed, deployment("web", 4, "600m"))
        await asyncio.sleep(60)
        new, drifted = sorted(costs_by_node(scene).values(), key=len)
        assert (len(new), len(drifted)) == (1, 3)
        assert max(map(int, drifted)) < int(new[0]) < 0


def test_a_node_keeps_its_cost_through_a_small_change():
    first = node_cost("a", 1.0, 20, None, is_drifted=False)
    assert node_cost("a", 1.0, 18, first, is_drifted=False) == first
    assert node_cost("a", 1.0, 10, first, is_drifted=False) < first


@clock.virtual
async def test_with_the_gate_off_tenon_removes_its_own_costs_and_writes_none():
    scene = Scene()
    for name, cost in (("ours", "-5"), ("theirs", "7")):
        each = pod(name, nodeName="elsewhere")
        each["metadata"]["annotations"] = {POD_DELETION_COST: cost, OWN_DELETION_COST: "-5"}
        scene.add(each)
    async with scene.running():
        scene.add(pool(), deployment("web", 1))
        await until(scene.running_pods)
        await asyncio.sleep(15)
        assert [cost_of(each) for each in scene.all("pods")] == [None, "7", None]


@pytest.mark.parametrize("is_on", [True, False])
@clock.virtual
async def test_overlays_are_read_unless_their_gate_is_off(is_on):
    spec = {"requirements": [], "priceAdjustment": "+10%"}
    async with Scene(feature_gates=f"NodeOverlay={is_on}").running() as scene:
        scene.apply(manifest("NodeOverlay", "dear", "karpenter.sh/v1alpha1", spec=spec))
        scene.add(pool(types=["c5.large"]), pod("app"))
        await until(scene.running_pods)
        listed = scene.observer.price
        assert scene.tenon.view.plans.committed_price == pytest.approx(
            listed * (1.1 if is_on else 1)
        )


@pytest.mark.parametrize("is_on", [True, False])
@clock.virtual
async def test_a_broken_node_is_replaced_unless_repair_is_off(is_on):
    async with Scene(feature_gates=f"NodeRepair={is_on}").running() as scene:
        scene.add(pool(types=["c5.large"]), deployment("web", 1))
        await until(scene.running_pods)
        [broken] = scene.instances()
        await scene.tenon.fleet.inject(Unhealthy(broken.claim))
        await asyncio.sleep(31 * 60)
        assert (broken.id not in {each.id for each in scene.instances()}) == is_on
