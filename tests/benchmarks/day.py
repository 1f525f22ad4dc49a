"""A day of rising and falling load with spot interruptions, on a virtual clock.

    python -m tests.benchmarks.day [--seed N] [--pods N] [--hours N] [--min-savings-per-eviction X]

The real scheduler, launcher and disruption service run the `services` workload, and a referee
watches every commit. The day is run twice: the second time, only empty nodes are given back.
"""

import argparse
import asyncio
import copy
import logging
import math
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import structlog

from tenon_model import labels
from tenon_model.move import MoveOptions
from tenon_model.plan import SolveOptions
from tenon_model.pod import PodGroup
from tenon_solver.cluster.state import Cluster
from tenon_solver.solve import solve
from tests.simulation.world import World
from tests.support import clock
from tests.support.objects import pod_budget, protected
from tests.support.workloads import generate

STEPS = 96  # How often in a day the services are scaled.
TROUGH = 0.35  # The night's load, as a share of the peak's.
INTERRUPTIONS_PER_SPOT_HOUR = 0.02
HOUR = 3600


@dataclass
class Day:
    bill: float = 0.0
    fresh: float = 0.0  # If each step's pods had a plan of their own, at no cost for the change.
    bound: float = 0.0  # No fleet that holds each step's pods costs less.
    interruptions: int = 0
    moves: Counter = field(default_factory=Counter)  # Completed ones, by reason.
    evictions: Counter = field(default_factory=Counter)
    rollbacks: int = 0
    moves_when_steady: int = 0
    breaches: list = field(default_factory=list)


def _objects(seed, pods, policy):
    """The workload's own pool and a spot pool, with PDBs on a third and a few protected pods."""
    pool, *rest = generate("services", seed, pods)
    pool["spec"]["disruption"]["consolidationPolicy"] = policy
    spot = copy.deepcopy(pool)
    spot["metadata"]["name"], spot["spec"]["weight"] = "spot", 10
    node = spot["spec"]["template"]["spec"]
    node["taints"] = [{"key": "spot", "effect": "NoSchedule"}]
    for requirement in node["requirements"]:
        if requirement["key"] == labels.CAPACITY_TYPE:
            requirement["values"] = [labels.SPOT]
    fixed = [pool, spot, *(each for each in rest if each["kind"] != "Deployment")]
    services = [each for each in rest if each["kind"] == "Deployment"]
    smallest = min(services, key=lambda each: each["spec"]["replicas"])
    for index, service in enumerate(services):
        if index % 5 in (0, 2):  # These tolerate the spot pool, which is preferred.
            service["spec"]["template"]["spec"]["tolerations"] = [{"key": "spot"}]
        if index % 3 == 0:
            fixed.append(pod_budget(service["metadata"]["name"], maxUnavailable=1))
        if service is smallest or index % 20 == 1:
            protected(service, "true" if service is smallest else "30m")
    return fixed, services


def _scaled(service, share):
    replicas = max(1, round(service["spec"]["replicas"] * share))
    return service | {"spec": service["spec"] | {"replicas": replicas}}


def _fresh_plan(view):
    by_shape = {}
    for pod, admission in view.objects.pods.items():
        by_shape.setdefault(admission.shape, []).append(pod)
    groups = [PodGroup(view.objects.shapes[shape], pods) for shape, pods in by_shape.items()]
    return solve(Cluster(view.setup()), groups, SolveOptions())


async def _live(world, day, seconds, rate, rng):
    """Pays for every instance, and takes a spot one back now and then."""
    for _ in range(int(seconds / 10)):
        await asyncio.sleep(10)
        day.bill += world.price * 10 / HOUR
        live = world.books.live.values()
        spot = sorted(e.instance.claim for e in live if e.instance.capacity_type == labels.SPOT)
        if rng.random() < len(spot) * rate * 10 / HOUR:
            day.interruptions += 1
            await world.fault("interrupt", node=rng.choice(spot))


async def simulate(
    seed,
    pods,
    hours=24,
    steps=STEPS,
    policy="WhenEmptyOrUnderutilized",
    rate=INTERRUPTIONS_PER_SPOT_HOUR,
    **flags,
):
    """A shorter day has the same rise and fall."""
    day, load, luck = Day(), Random(f"load/{seed}"), Random(f"luck/{seed}")
    fixed, services = _objects(seed, pods, policy)
    shifts = [load.gauss(0, 0.06) for _ in services]  # Each peaks at a time of its own.
    async with World(seed, **flags).running() as world:
        world.apply(*fixed)
        for step in range(steps):
            waves = (math.sin(math.pi * (step / steps + shift)) ** 2 for shift in shifts)
            shares = ((TROUGH + (1 - TROUGH) * w) * load.uniform(0.97, 1.03) for w in waves)
            world.apply(*map(_scaled, services, shares))
            plan = _fresh_plan(world.view)
            day.fresh += sum(claim.price_per_hour for claim in plan.claims) * hours / steps
            day.bound += plan.lower_bound * hours / steps
            await _live(world, day, hours * HOUR / steps, rate, luck)
        day.moves = Counter(each.reason for each in world.moves())
        day.evictions = Counter(each.reason for each in world.referee.evictions)
        day.rollbacks = len(world.moves("RolledBack"))
        await asyncio.sleep(2 * HOUR)
        await world.settled()
        settled = len(world.steps)
        await asyncio.sleep(6 * HOUR)
        day.moves_when_steady = len(world.steps) - settled
        day.breaches, world.referee.breaches = world.referee.breaches, []
    return day


def main():
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pods", type=int, default=300, help="at the peak")
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--spot-to-spot", action="store_true")
    floor = MoveOptions().min_savings_per_eviction
    parser.add_argument("--min-savings-per-eviction", type=float, default=floor)
    arguments = vars(parser.parse_args())
    day = clock.run(simulate(**arguments))
    idle = clock.run(simulate(**arguments, policy="WhenEmpty"))
    saved, evicted = idle.bill - day.bill, day.evictions["Underutilized"]
    print(f"bill                    ${day.bill:.2f}")
    print(
        f"the bound               ${day.bound:.2f}  (the bill is {day.bill / day.bound - 1:+.1%})"
    )
    print(
        f"fresh plans             ${day.fresh:.2f}  (the bill is {day.bill / day.fresh - 1:+.1%})"
    )
    print(f"with WhenEmpty          ${idle.bill:.2f}  (${saved:.2f} saved)")
    print(f"evictions               {dict(day.evictions)}")
    print(f"for each dollar saved   {evicted / saved:.1f}")
    print(f"moves                   {dict(day.moves)}, and {day.rollbacks} rolled back")
    print(f"interruptions           {day.interruptions}")
    print(f"moves when steady       {day.moves_when_steady}")
    print(f"broken promises         {len(day.breaches + idle.breaches)}")
    for breach in day.breaches + idle.breaches:
        print(f"  {breach}")
    raise SystemExit(bool(day.breaches or idle.breaches or day.moves_when_steady))


if __name__ == "__main__":
    main()
