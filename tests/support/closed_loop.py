"""The closed-loop scenario, in which a workload is deployed, scaled and rolled, and its figures."""

import asyncio
import copy
from random import Random
from time import process_time
from typing import NamedTuple

from tests.support import clock
from tests.support.simulated_kubernetes.objects import name_of
from tests.support.simulated_kubernetes.world import KubernetesWorld
from tests.support.workloads import generate

PODS = 400
_START_SECONDS = 10  # For Tenon to read the pool and its catalog.
_LATE_SECONDS = 600


class Phase(NamedTuple):
    name: str
    seconds: int
    deployments: list


class Run(NamedTuple):
    figures: dict
    timeline: list  # Seconds since the first phase began, and a line of text.


def scenario(seed, pods=PODS):
    """The objects that never change, and the phases."""
    rng = Random(f"closed-loop/{seed}")
    pool, *objects = generate("services", seed, pods)
    pool["spec"]["disruption"]["consolidateAfter"] = "0s"  # The default, as is the budget of 10%.
    daemons = [each for each in objects if each["kind"] == "DaemonSet"]
    services = [each for each in objects if each["kind"] == "Deployment"]
    guarded = rng.sample(services, len(services) // 3)
    budgets = [_budget(each, rng.choice((1, "25%"))) for each in guarded]
    rolled = {name_of(each) for each in rng.sample(services, len(services) // 3)}

    def scaled(deployments, low, high):
        copies = copy.deepcopy(deployments)
        for each, first in zip(copies, services, strict=True):
            replicas = first["spec"]["replicas"] * rng.uniform(low, high)
            each["spec"]["replicas"] = max(1, round(replicas))
        return copies

    up, down, back = (scaled(services, *each) for each in ((1, 1.7), (0.3, 0.7), (0.8, 1.2)))
    updated = copy.deepcopy(back)
    for each in updated:
        if name_of(each) in rolled:
            each["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/app:2"
    return [_node_class(), pool, *daemons, *budgets], [
        Phase("deploy", 100, services),
        Phase("up", 60, up),
        Phase("down", 100, down),
        Phase("back", 60, back),
        Phase("roll", 60, updated),
        Phase("trim", 100, scaled(updated, 0.55, 0.85)),
    ]


def _budget(service, unavailable):
    spec = {"selector": service["spec"]["selector"], "maxUnavailable": unavailable}
    kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return kind | {"metadata": service["metadata"], "spec": spec}


def _node_class():
    ours = [{"tags": {"karpenter.sh/discovery": "bench"}}]
    spec = {
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": ours,
        "securityGroupSelectorTerms": ours,
    }
    kind = {"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass"}
    return kind | {"metadata": {"name": "default"}, "spec": spec}


async def play(apply, observer, fixed, phases):
    """Plays the scenario on a cluster, real or simulated, and waits for it to settle."""
    apply(*fixed)
    await asyncio.sleep(_START_SECONDS)
    due, notes = clock.now(), []
    for phase in phases:
        notes.append((clock.now(), f"== {phase.name}, from {line(observer.figures())}"))
        apply(*phase.deployments)
        due += phase.seconds
        await asyncio.sleep(due - clock.now())
    dollars = observer.figures()["dollars"]
    is_at_rest = await observer.settled()
    settled = observer.figures()
    figures = {
        "dollars": dollars,
        "final_per_hour": observer.lowest_price(60),
        **{name: settled[name] for name in ("evictions", "launches", "nodes", "failed_pods")},
        "pending_pod_seconds": settled["pending_pod_seconds"],
        "still_moving": int(not is_at_rest),
    }
    return figures, notes


async def simulate(seed, pods=PODS, steady_minutes=0, **options):
    """Plays the scenario on the virtual clock. `options` are those of `KubernetesWorld`."""
    cpu_before, (fixed, phases) = process_time(), scenario(seed, pods)
    async with KubernetesWorld(seed, **options).running() as world:
        observer, tenon = world.observer, world.tenon
        figures, notes = await play(world.apply, observer, fixed, phases)
        began, changed_at = notes[0][0], notes[-1][0]
        if steady_minutes:
            await asyncio.sleep(changed_at + 60 * steady_minutes - clock.now())
            starts = (each.time for each in tenon.steps if each.phase == "Committed")
            figures["late_moves"] = sum(each > changed_at + _LATE_SECONDS for each in starts)
            figures["steady_per_hour"] = observer.lowest_price(60)
            figures["steady_evictions"] = observer.figures()["evictions"] - figures["evictions"]
    solver_cpu = tenon.worker_cpu_seconds.total()
    cpu = {"cpu": process_time() - cpu_before - solver_cpu, "solver_cpu": solver_cpu}
    price, nodes = tenon.fresh_plan([*fixed, *phases[-1].deployments])
    figures |= {"fresh_per_hour": price, "fresh_nodes": nodes} | cpu
    notes += ((each.time, _describe(each)) for each in tenon.steps)
    notes += ((e.time, f"{e.what} {e.name} {e.detail}") for e in observer.history)
    return Run(figures, sorted((time - began, text) for time, text in notes))


def _describe(move):
    text = f"move {move.id} {move.phase} {move.reason}"
    if move.phase in ("Committed", "Refused"):
        text += f" {','.join(move.nodes)} -> {','.join(move.replacements) or 'nothing'}"
        text += f" evictions={move.evictions} saving=${move.savings_per_hour:.3f}/h"
    return f"{text} {move.message}".rstrip()


def line(figures):
    return " ".join(
        f"{name}={round(value, 2 if value < 100 else None):g}" for name, value in figures.items()
    )
