"""Under churn that never uses a name twice, nothing that a service holds keeps growing."""

import gc
from asyncio import sleep
from collections import Counter, deque

from tenon_launcher import sweeping
from tests.simulation.scenes import oversized, simulated
from tests.support import objects
from tests.support.objects import consolidating_pool as pool
from tests.support.objects import deleted, deployment, pod_budget

_CONTAINERS = (dict, list, set, deque)

CAPS = (
    "tenon_cloud.sim.state.TERMINATED_KEPT",
    "tenon_intake.admission.pods._SHAPES_KEPT",
    "tenon_manifests.shapes._MOST_REMEMBERED",
    "tenon_solver.cluster.state._COLUMNS_KEPT",
    "tenon_state.disruptions._FINISHED_KEPT",
    "tenon_state.plans._ENDED_KEPT",
)
"""Of what is meant to grow for a time. They are lowered, so that a few rounds reach them."""


def items_in(value):
    if not isinstance(value, _CONTAINERS):
        return 0
    return len(value) + sum(map(items_in, value.values() if isinstance(value, dict) else value))


def sizes():
    """Of every collection in every object of Tenon's, by class and attribute."""
    gc.collect()
    found = Counter()
    for each in gc.get_objects():
        if str(type(each).__module__).startswith("tenon_"):
            for name, value in getattr(each, "__dict__", {}).items():
                found[f"{type(each).__name__}.{name}"] += items_in(value)
    return found


async def churn(world, n):
    """A pool and its workloads come, meet with every kind of trouble, and go."""
    name = f"round-{n}"
    apart = {
        "labelSelector": {"matchLabels": {"app": name}},
        "topologyKey": "kubernetes.io/hostname",
    }
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
    transient = [
        deployment(
            name,
            2,
            affinity={
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            },
        ),
        objects.pod(name, namespace=name, volumes=[claim]),
        objects.pod(f"{name}-picky", nodeSelector={f"example.com/{name}": "yes"}),
        objects.pod(
            f"{name}-greedy",
            containers=[{"name": "app", "resources": {"limits": {f"example.com/{name}": "1"}}}],
        ),
        objects.manifest("Namespace", name),
        pod_budget(name, maxUnavailable=1),
    ]
    web, own = deployment(f"{name}-web", 2, "500m"), pool(name)
    own["spec"]["template"]["metadata"]["labels"] = {f"example.com/{name}-pool": "yes"}
    old = await oversized(world, own, web=web, name=name)
    await world.until(lambda: old not in world.nodes and world.is_settled)
    namesake = objects.node(world.nodes[0])
    world.apply(namesake, *transient)
    await sleep(100)
    await world.fault("interrupt", node=world.nodes[0])
    await sleep(100)
    await world.fault("never-joins", count=100)
    await world.fault("vanish", node=world.nodes[0])
    await sleep(1000)
    await world.fault("never-joins", count=0)
    world.apply(*map(deleted, (own, web, namesake, *transient)))
    await world.until(lambda: not world.nodes)
    await sleep(sweeping.REMEMBER_SECONDS + 100)


@simulated
async def test_endless_churn_leaves_nothing_behind(world, monkeypatch):
    for cap in CAPS:
        monkeypatch.setattr(cap, 1)
    measured = []
    for n in range(6):
        await churn(world, n)
        measured += [sizes()] if n % 2 else []
    first, second, third = measured
    growing = [key for key in third if first[key] < second[key] < third[key]]
    assert not growing, ", ".join(growing)
