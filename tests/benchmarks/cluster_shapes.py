"""Seeded workloads in the shapes that real clusters have, for the bundled catalog.

SIZE counts pods, unless a shape's description says otherwise. Each shape comes with its NodePools
and DaemonSets.
"""

from collections.abc import Callable
from random import Random

from tests.benchmarks.shape_objects import (
    ARCH,
    BOTH_ARCHES,
    BOTH_MARKETS,
    CAPACITY_TYPE,
    PODS_PER_NODE,
    PODS_PER_TEAM,
    Object,
    cpu_limit,
    databases,
    on_team,
    pairs,
    pool,
    prioritised,
    running,
    selective_daemons,
    services,
    spread_services,
    stuck,
    team_objects,
    usual_daemons,
    varied,
)

Shape = Callable[[Random, int], list[Object]]

SHAPES: dict[str, Shape] = {}


def shape(function: Shape) -> Shape:
    SHAPES[function.__name__.replace("_", "-")] = function
    return function


@shape
def plain(rng: Random, size: int) -> list[Object]:
    """The control: one pool, and Deployments of which half spread over zones."""
    return [pool(), *usual_daemons(), *services(rng, size)]


@shape
def teams(rng: Random, size: int) -> list[Object]:
    """SIZE pools, each with its own label and taint, and 50 pods."""
    return team_objects(rng, size)


@shape
def teams_roomy(rng: Random, size: int) -> list[Object]:
    """`teams`, and each pool has a limit that it never nears."""
    return team_objects(rng, size, limits={"cpu": "1000", "memory": "4000Gi"})


@shape
def teams_tight(rng: Random, size: int) -> list[Object]:
    """`teams`, and each pool is limited to about what the mean team asks for."""
    return team_objects(rng, size, limits=cpu_limit(PODS_PER_TEAM, 1.1))


@shape
def limited(rng: Random, size: int) -> list[Object]:
    """One pool, limited to 70% of the CPUs that are asked for."""
    return [pool(limits=cpu_limit(size, 0.7)), *usual_daemons(), *services(rng, size)]


@shape
def unschedulable(rng: Random, size: int) -> list[Object]:
    """Half of the pods can never run."""
    return [*plain(rng, size // 2), *stuck(rng, size // 2)]


@shape
def spreads(rng: Random, size: int) -> list[Object]:
    """Every Deployment spreads over zones, hosts and capacity types, and would rather be apart."""
    return [pool(markets=BOTH_MARKETS), *usual_daemons(), *spread_services(rng, size)]


@shape
def colocated(rng: Random, size: int) -> list[Object]:
    """Pairs of Deployments whose pods must share nodes."""
    return [pool(), *usual_daemons(), *pairs(rng, size)]


@shape
def colocated_fused(rng: Random, size: int) -> list[Object]:
    """The control for `colocated`: each pair as one pod, which takes one pod's slot, not two."""
    made = pairs(rng, size)
    for cache, server in zip(made[::2], made[1::2], strict=True):
        (container,) = server["spec"]["template"]["spec"]["containers"]
        cache["spec"]["template"]["spec"]["containers"].append(container | {"name": "server"})
    return [pool(), *usual_daemons(), *made[::2]]


@shape
def stateful(rng: Random, size: int) -> list[Object]:
    """StatefulSets whose volumes are bound in zones."""
    return [pool(), *usual_daemons(), *databases(rng, size)]


@shape
def daemons(rng: Random, size: int) -> list[Object]:
    """30 DaemonSets, 27 of them with selectors."""
    wide = pool(markets=BOTH_MARKETS, arches=BOTH_ARCHES)
    return [wide, *usual_daemons(), *services(rng, size), *selective_daemons(rng)]


@shape
def min_values(rng: Random, size: int) -> list[Object]:
    """Each node needs options of five families and ten types."""
    return [pool("default", *varied()), *usual_daemons(), *services(rng, size)]


@shape
def priorities(rng: Random, size: int) -> list[Object]:
    """`limited`, with 20 priorities."""
    return prioritised(rng, limited(rng, size))


@shape
def markets(rng: Random, size: int) -> list[Object]:
    """Every type, spot and on demand, on both architectures. Some pods insist on one."""
    anything = pool(markets=BOTH_MARKETS, arches=BOTH_ARCHES)
    del anything["spec"]["template"]["spec"]["requirements"][3:]
    made = [anything, *usual_daemons()]
    selectors = ({}, {ARCH: "amd64"}, {ARCH: "arm64"}, {CAPACITY_TYPE: "on-demand"})
    for index, selector in enumerate(selectors):
        made += services(rng, size // len(selectors), f"app{index}", nodeSelector=selector)
    return made


@shape
def everything(rng: Random, size: int) -> list[Object]:
    """20 pools with minValues and roomy limits, 30 DaemonSets, and every kind of workload."""
    made = [*usual_daemons(), *selective_daemons(rng), *stuck(rng, size // 100)]
    settings = {"markets": BOTH_MARKETS, "arches": BOTH_ARCHES, "limits": {"cpu": "10000"}}
    for team in (f"team-{index}" for index in range(20)):
        made.append(pool(team, *varied(), team=team, **settings))
        kinds = {"app": (services, 50), "web": (spread_services, 30)}
        kinds |= {"db": (databases, 10), "pair": (pairs, 10)}
        for prefix, (make, percent) in kinds.items():
            made += make(rng, size * percent // 2000, f"{team}-{prefix}", **on_team(team))
    return prioritised(rng, made)


@shape
def fleet(rng: Random, size: int) -> list[Object]:
    """For --consolidate: `everything`, running on about SIZE m5.4xlarge nodes that are 30% full."""
    return running(everything(rng, size * PODS_PER_NODE))


@shape
def fleet_plain(rng: Random, size: int) -> list[Object]:
    """The control for `fleet`: `plain`, running on about SIZE such nodes."""
    return running(plain(rng, size * PODS_PER_NODE))


@shape
def fleet_markets(rng: Random, size: int) -> list[Object]:
    """For --consolidate: `spreads`, on about SIZE m5.4xlarge nodes of which half are spot."""
    return running(spreads(rng, size * PODS_PER_NODE))


@shape
def fleet_pinned(rng: Random, size: int) -> list[Object]:
    """`fleet`, whose spot nodes may not be disrupted. No plan of `fleet` need cost more."""
    made = fleet(rng, size)
    for each in made:
        if each["kind"] == "Node" and each["metadata"]["labels"][CAPACITY_TYPE] == "spot":
            each["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    return made


def generate(name: str, size: int, seed: int = 0) -> list[Object]:
    return SHAPES[name](Random(seed), size)
