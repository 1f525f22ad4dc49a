"""New nodes that are not what their plans expected."""

import asyncio

import pytest

from tenon_model import labels
from tests.simulation.kubernetes.scenes import Scene, until
from tests.support import clock
from tests.support.objects import consolidating_pool, deployment, pod
from tests.support.simulated_kubernetes.objects import labels_of, name_of, node_of


def taint_new_nodes(scene, key):
    """Returns a function that lifts the taint, and gives it to no more nodes."""

    def set_taints(name, *more):
        if node := scene.server.objects["nodes"].get(name):
            others = [each for each in node["spec"].get("taints", ()) if each["key"] != key]
            scene.server.patch("nodes", name, {"spec": {"taints": [*others, *more]}})

    def taint(before, after):
        if before is None:
            added = {"key": key, "effect": "NoSchedule"}
            asyncio.get_running_loop().call_soon(set_taints, name_of(after), added)

    def lift():
        scene.server.watchers["nodes"].remove(taint)
        for each in scene.all("nodes"):
            set_taints(name_of(each))

    scene.server.watchers["nodes"].append(taint)
    return lift


@clock.virtual
async def test_a_pod_waits_for_its_node_to_lose_a_readiness_taint():
    async with Scene().running() as scene:
        lift = taint_new_nodes(scene, "readiness.k8s.io/network-ready")
        scene.add(consolidating_pool(), pod("app"))
        await asyncio.sleep(60)
        lift()
        await until(scene.running_pods)
        assert (len(scene.launches()), scene.reasons()) == (1, [])


@clock.virtual
async def test_nodes_that_refuse_their_pods_slow_their_pool_down_until_one_takes_a_pod():
    async with Scene(sim_boot_time=2.0).running() as scene:
        lift = taint_new_nodes(scene, "example.com/unknown")
        scene.add(consolidating_pool(after="5s"), pod("app"))
        await asyncio.sleep(180)
        assert 3 <= len(scene.launches()) <= 7
        assert len({each.detail for each in scene.launches()}) > 1, "other markets are tried"
        said = {reason: message for _, reason, message in scene.kube_events}
        assert "example.com/unknown" in said["TookNoPods"]
        assert "example.com/unknown" in said["BackingOff"]
        lift()
        await until(scene.running_pods, 400)
        await until(lambda: not scene.tenon.view.instances.pools)


@pytest.mark.parametrize("fate", ["deleted", "bound elsewhere"])
@clock.virtual
async def test_a_node_whose_pod_no_longer_needs_it_is_no_failure(fate):
    async with Scene().running() as scene:
        when_empty = {"consolidationPolicy": "WhenEmpty"}
        scene.add(consolidating_pool(after="5s", disruption=when_empty), pod("first", "1500m"))
        await until(scene.running_pods)
        scene.add(pod("second", "1500m"))
        await until(lambda: len(scene.launches()) == 2)
        scene.server.delete("pods", "default/second" if fate == "deleted" else "default/first")
        await until(lambda: len(scene.instances()) == 1)
        assert (len(scene.running_pods()), scene.reasons()) == (1, [])


@clock.virtual
async def test_a_replacement_is_no_failure():
    async with Scene().running() as scene:
        scene.add(consolidating_pool(), deployment("web", 2, "500m"))
        [old] = {node_of(each) for each in await until(scene.running_pods)}
        scene.add(consolidating_pool(annotations={"changed": "yes"}))
        await until(lambda: old not in scene.server.objects["nodes"])
        assert (len(scene.running_pods()), scene.reasons()) == (2, [])


@clock.virtual
async def test_a_plan_whose_pod_is_never_bound_times_out_and_is_tried_again_later():
    async with Scene().running() as scene:
        scene.add(consolidating_pool(), pod("app", schedulerName="absent"))
        refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        scene.server.set_condition(scene.all("pods")[0], refusal)
        await until(scene.instances)
        await asyncio.sleep(300)
        assert scene.reasons() == []
        await until(lambda: not scene.instances(), 240)
        assert scene.reasons() == ["PlanTimedOut", "TookNoPods"]
        assert scene.tenon.view.plans.unschedulable["default/app"].reason == "PlanTimedOut"
        await asyncio.sleep(120)
        assert len(scene.launches()) == 1
        await until(scene.instances, 240)


@clock.virtual
async def test_a_pod_is_bound_only_once_its_node_has_the_label_that_it_selects():
    async with Scene(sim_agent_time=20.0, join_timeout=900.0).running() as scene:
        scene.add(consolidating_pool(), pod("app", nodeSelector={labels.EBS_ZONE: "us-east-1a"}))
        await until(lambda: node_of(scene.all("pods")[0]))
        assert labels.EBS_ZONE in labels_of(scene.all("nodes")[0])
        await until(scene.running_pods)
        assert len(scene.launches()) == 1
