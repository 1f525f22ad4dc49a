"""The simulated kubelet is as strict as a real one."""

import asyncio

import pytest

from tenon_model import labels
from tests.simulation.kubernetes.scenes import until
from tests.support import clock
from tests.support.objects import pod, pool
from tests.support.simulated_kubernetes.objects import labels_of, name_of
from tests.support.simulated_kubernetes.world import KubernetesWorld

STARTUP = {"key": "example.com/starting", "effect": "NoSchedule"}
GPU = "nvidia.com/gpu"


def status_of(world, name):
    return world.server.objects["pods"][f"default/{name}"]["status"]


async def node_with_a_pod(world, **spec):
    world.apply(pool(types=["c5.large"]), pod("first", namespace="default", **spec))
    await until(lambda: status_of(world, "first")["phase"] == "Running")
    [node] = world.server.objects["nodes"].values()
    return node


@clock.virtual
async def test_a_node_registers_with_the_labels_and_taints_of_its_user_data():
    starting = pool(types=["c5.large"])
    starting["spec"]["template"]["metadata"]["labels"] = {"team": "a"}
    starting["spec"]["template"]["spec"]["startupTaints"] = [STARTUP]
    async with KubernetesWorld().running() as world:
        seen = []
        world.server.watchers["nodes"].append(lambda _, node: seen.append(node))
        selector = {labels.REGISTERED: "true"}
        world.apply(starting, pod("app", namespace="default", nodeSelector=selector))
        first, *_ = await until(lambda: seen)
    told = {"team": "a", labels.POOL: "default", labels.CAPACITY_TYPE: "on-demand"}
    assert told.items() <= labels_of(first).items()
    assert labels_of(first).keys().isdisjoint({labels.REGISTERED, labels.FAMILY})
    assert {e["key"] for e in first["spec"]["taints"]} == {
        STARTUP["key"],
        labels.UNREGISTERED_TAINT,
    }


def requiring(**term):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"nodeSelector": {labels.POOL: "default"}}, None),
        ({"nodeSelector": {"disk": "fast"}}, "NodeAffinity"),
        (requiring(matchExpressions=[{"key": "disk", "operator": "Exists"}]), "NodeAffinity"),
        ({"cpu": "2"}, "OutOfcpu"),
    ],
)
@clock.virtual
async def test_a_pod_that_does_not_suit_its_node_is_failed(spec, reason):
    async with KubernetesWorld().running() as world:
        node = await node_with_a_pod(world)
        world.apply(pod("second", namespace="default", nodeName=name_of(node), **spec))
        await until(lambda: status_of(world, "second")["phase"] != "Pending")
        assert status_of(world, "second").get("reason") == reason


@pytest.mark.parametrize(("grace", "least", "most"), [(30, 8, 9), (4, 3, 4.1)])
@clock.virtual
async def test_a_pod_takes_time_to_stop_within_its_grace_period(grace, least, most):
    async with KubernetesWorld(sim_stop_time=8.0).running() as world:
        await node_with_a_pod(world, terminationGracePeriodSeconds=grace)
        began = clock.now()
        world.server.delete("pods", "default/first")
        await until(lambda: not world.server.objects["pods"])
        assert least <= clock.now() - began <= most


@clock.virtual
async def test_late_agents_remove_startup_taints_and_add_devices_and_the_ebs_zone():
    def has_agents(node):
        taints = {each["key"] for each in node["spec"].get("taints", ())}
        offers = GPU in node["status"]["allocatable"]
        return STARTUP["key"] not in taints, offers, labels.EBS_ZONE in labels_of(node)

    starting, app = pool(types=["g4dn.xlarge"]), pod("app", namespace="default")
    starting["spec"]["template"]["spec"]["startupTaints"] = [STARTUP]
    app["spec"]["containers"][0]["resources"]["requests"][GPU] = "1"
    async with KubernetesWorld(sim_agent_time=8.0).running() as world:
        world.apply(starting, app)
        nodes = (await until(lambda: world.server.objects["nodes"])).values()
        await asyncio.sleep(7)
        assert list(map(has_agents, nodes)) == [(False, False, False)]
        await until(lambda: status_of(world, "app")["phase"] == "Running")
        assert list(map(has_agents, nodes)) == [(True, True, True)]
