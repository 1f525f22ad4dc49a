"""The cheapest fleet for a small benchmark workload, by an integer program.

    python -m tests.benchmarks.exact [--seeds 50] [--pods 40] [--seconds 10]

It shares no code with the solver. It models what the `small` workload has: requests, DaemonSets,
and each Deployment's own zone spread, host spread, anti-affinity and preferred generation, with
every preference met, as a plan meets them. Both sides count the charge for each node.
"""

import argparse
import statistics
from typing import NamedTuple

import highspy

from tenon_model.plan import SolveOptions
from tests.libs.solver.planning import plan
from tests.support.catalog import on_demand_catalog
from tests.support.checker import admission, kube
from tests.support.workloads import GENERATION, HOSTNAME, ZONE, generate

CHARGE = SolveOptions().node_charge
RESOURCES = ("cpu", "memory", "pods")
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")


class Service(NamedTuple):
    replicas: int
    size: list[float]
    per_node: int
    spread: bool
    recent_only: bool


class Kind(NamedTuple):
    cost: float
    room: list[float]
    recent: bool


def _size(amounts):
    return [
        amounts.get("cpu", 0) / 1e3,
        amounts.get("memory", 0) / 2**30 / 1e3,
        amounts["pods"] / 1e3,
    ]


def _requests(workload):
    spec = admission.defaulted(workload["spec"]["template"]["spec"])
    return _size(admission.effective_requests(spec) | {"pods": kube.ONE})


def _service(deployment):
    spec, replicas = deployment["spec"]["template"]["spec"], deployment["spec"]["replicas"]
    skews = {
        each["topologyKey"]: each["maxSkew"] for each in spec.get("topologySpreadConstraints", ())
    }
    affinity = spec.get("affinity", {})
    per_node = 1 if "podAntiAffinity" in affinity else skews.get(HOSTNAME, replicas)
    return Service(
        replicas, _requests(deployment), per_node, ZONE in skews, "nodeAffinity" in affinity
    )


def _kinds(objects, ceiling):
    """The pool's types that cost less than a known fleet, and that no cheaper one covers."""
    pool = next(each for each in objects if each["kind"] == "NodePool")
    wanted = kube.requirements(pool["spec"]["template"]["spec"]["requirements"])
    daemons = [_requests(each) for each in objects if each["kind"] == "DaemonSet"]
    found = []
    for each in on_demand_catalog()["instanceTypes"]:
        labels = each["labels"] | {kube.OS: "linux", kube.CAPACITY_TYPE: "on-demand"}
        if kube.selects(wanted, labels) and len(each["offerings"]) == len(ZONES):
            size = _size(kube.resources(each["allocatable"]))
            room = [amount - sum(taken) for amount, *taken in zip(size, *daemons, strict=True)]
            found.append(
                Kind(each["offerings"][0]["price"] + CHARGE, room, int(labels[GENERATION]) > 5)
            )
    kept = []
    for kind in sorted(each for each in found if each.cost <= ceiling):
        covers = (
            all(map(float.__ge__, k.room, kind.room)) and k.recent >= kind.recent for k in kept
        )
        if not any(covers):
            kept.append(kind)
    return kept


def optimum(objects, known_cost, nodes_a_zone, seconds):
    """The best cost found, and a proven floor, among fleets of so many nodes in each zone."""
    services = [_service(each) for each in objects if each["kind"] == "Deployment"]
    kinds, model = _kinds(objects, known_cost), highspy.Highs()
    model.silent()
    model.setOptionValue("time_limit", float(seconds))
    model.setOptionValue("threads", 1)
    costs, in_zone = [], [[[] for _ in ZONES] for _ in services]
    for zone in range(len(ZONES)):
        for slot in range(nodes_a_zone):
            cost, counts = _add_node(model, kinds, services)
            if slot:
                model.addConstr(cost <= costs[-1])
            costs.append(cost)
            for places, count in zip(in_zone, counts, strict=True):
                places[zone].append(count)
    for service, places in zip(services, in_zone, strict=True):
        model.addConstr(sum(map(sum, places)) == service.replicas)
        for counts in places if service.spread else ():
            model.addConstr(service.replicas // 3 <= sum(counts) <= -(-service.replicas // 3))
    model.addConstr(sum(costs) <= known_cost + 1e-6)
    model.minimize(sum(costs))
    info = model.getInfo()
    best = min(info.objective_function_value, known_cost)
    return best, min(info.mip_dual_bound, best)


def _add_node(model, kinds, services):
    bought = list(zip(model.addBinaries(len(kinds)), kinds, strict=True))
    counts = [model.addIntegral(0, each.per_node) for each in services]
    model.addConstr(sum(flag for flag, _ in bought) <= 1)
    for n in range(len(RESOURCES)):
        load = sum(count * each.size[n] for count, each in zip(counts, services, strict=True))
        model.addConstr(load <= sum(flag * (kind.room[n] + 1e-9) for flag, kind in bought))
    for count, each in zip(counts, services, strict=True):
        model.addConstr(count <= sum(flag * _most(each, kind) for flag, kind in bought))
    return sum(flag * kind.cost for flag, kind in bought), counts


def _most(service, kind):
    fits = min(int(room / size + 1e-9) for room, size in zip(kind.room, service.size, strict=True))
    return 0 if service.recent_only and not kind.recent else max(min(fits, service.per_node), 0)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--pods", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=10, help="for each integer program")
    options = parser.parse_args(arguments)
    gaps = []
    for seed in range(options.seeds):
        objects = generate("small", seed, options.pods)
        summary = plan(objects, on_demand_catalog())["summary"]
        cost = summary["pricePerHour"] + CHARGE * summary["nodes"]
        best, floor = optimum(objects, cost, summary["nodes"] // 3 + 2, options.seconds)
        gaps.append((cost / best - 1, cost / floor - 1))
        print(
            f"seed {seed:3}  plan {cost:.4f}  program {best:.4f}  its floor {floor:.4f}", flush=True
        )
    over_best, over_floor = (statistics.mean(each) for each in zip(*gaps, strict=True))
    print(
        f"On average {over_best:.2%} over the program's best, and {over_floor:.2%} over its floor."
    )
    print(f"At worst {max(gaps)[0]:.2%} over the program's best.")
    return gaps


if __name__ == "__main__":
    main()
