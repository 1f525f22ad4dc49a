"""Holds a plan's node claims to their NodePools and to the catalog."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.checker import kube
from tests.support.checker.kube import Json, Labels, NodeChoice, Resources, dig
from tests.support.checker.market import Catalog, Launch, Market
from tests.support.checker.shapes import HostPort, Pod

MAX_OPTIONS = 60
_RELAXED = "karpenter.sh/nodeclaim-min-values-relaxed"
_BOOKKEEPING_KEYS = frozenset(
    {kube.HOSTNAME, kube.POOL, kube.INITIALIZED, kube.REGISTERED}
    | {"karpenter.k8s.aws/ec2nodeclass", "node.kubernetes.io/windows-build"}
)


def same_price(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-6)


@dataclass
class Load:
    """What the pods placed on one claim ask of it, DaemonSets aside."""

    requests: Resources = field(default_factory=dict)
    choices: set[NodeChoice] = field(default_factory=set)
    ports: set[HostPort] = field(default_factory=set)

    def add(self, pod: Pod) -> None:
        kube.add_to(self.requests, pod.shape.requests)
        self.choices.update(pod.shape.node_choices, pod.volume_choices)
        self.ports.update(pod.shape.ports)


class Pool(NamedTuple):
    labels: Labels
    requirements: kube.Requirements  # Its labels are among these, as equalities.
    template: Json
    limits: Resources

    @classmethod
    def read(cls, pool: Json) -> Pool:
        labels = kube.labels_of(dig(pool, "spec", "template"))
        template = dig(pool, "spec", "template", "spec") or {}
        wanted = kube.requirements(template.get("requirements")) + kube.equalities(labels)
        return cls(labels, wanted, template, kube.resources(dig(pool, "spec", "limits")))


class _Option(NamedTuple):
    """The launches of one instance type that a claim permits, or what is wrong with them."""

    permitted: Sequence[Launch] = ()
    sizes: Sequence[Launch] = ()  # One of each size.
    problem: str | None = None


class ClaimChecker:
    """Checks claims one at a time, then what they add up to."""

    def __init__(self, pools: dict[str, Pool], catalog: Catalog | None) -> None:
        self.extremes: dict[str, tuple[Launch, Launch]] = {}  # Two unlike fallbacks a claim.
        self._pools, self._catalog = pools, catalog
        self._added: dict[str, Resources] = defaultdict(dict)
        self._drawn: Counter[str] = Counter()
        self._reserved: dict[str, int] = {}
        self._options: dict[object, dict[str, _Option]] = defaultdict(dict)

    def problems(self, claim: Json, load: Load) -> Iterator[str]:
        yield from _self_problems(claim)
        pool = self._pools.get(claim["nodePool"])
        if pool is None:
            yield f"NodePool {claim['nodePool']} is not in the input"
            return
        yield from _pool_problems(claim, pool)
        largest = kube.resources(claim["capacity"]) | {"nodes": kube.ONE}
        market = self._catalog.market(claim, pool.labels) if self._catalog else None
        if market:
            yield from self._offering_problems(claim, pool, market)
            yield from self._option_problems(claim, pool, market, load, largest)
        yield from _min_values_problems(claim, pool, market)
        kube.add_to(self._added[claim["nodePool"]], largest)

    def total_problems(self, existing: Iterable[Json]) -> Iterator[str]:
        """Limits must hold even if every claim falls back to its largest option."""
        held: dict[str | None, Resources] = defaultdict(dict)
        for node in existing:
            capacity = kube.resources(dig(node, "status", "capacity")) | {"nodes": kube.ONE}
            kube.add_to(held[kube.labels_of(node).get(kube.POOL)], capacity)
        for name, added in self._added.items():
            for resource, limit in self._pools[name].limits.items():
                total = held[name].get(resource, 0) + added.get(resource, 0)
                if added.get(resource) and total > limit:
                    amounts = f"{kube.show(total)}, over its limit of {kube.show(limit)}"
                    yield f"NodePool {name}: {resource} may reach {amounts}"
        for name, drawn in self._drawn.items():
            if drawn > self._reserved[name]:
                yield f"reservation {name}: {drawn} claims draw on {self._reserved[name]} instances"

    def _offering_problems(self, claim: Json, pool: Pool, market: Market) -> Iterator[str]:
        labels = claim["labels"]
        launch = _find_launch(market.launches(claim["instanceType"]), labels)
        if launch is None:
            offering = "/".join(claim[key] for key in ("instanceType", "zone", "capacityType"))
            yield f"the catalog has no offering {offering} with its OS and reservation labels"
            return
        if not any(same_price(claim["pricePerHour"], price) for price in launch.prices):
            yield f"price is {claim['pricePerHour']}, but the catalog gives {launch.prices[0]}"
        yield from _label_problems(labels, launch, pool)
        yield from _amount_problems("capacity", claim, launch.capacity)
        yield from _amount_problems("allocatable", claim, launch.allocatable)
        if launch.reserved is not None:
            reservation = launch.facts.get(kube.RESERVATION_ID, str(launch))
            self._drawn[reservation] += 1
            self._reserved[reservation] = launch.reserved

    def _option_problems(
        self, claim: Json, pool: Pool, market: Market, load: Load, largest: Resources
    ) -> Iterator[str]:
        """Tries every launch that the claim permits, and grows `largest` to cover each."""
        # The options say which types are permitted, and no fallback changes the hostname.
        settled = (kube.INSTANCE_TYPE, kube.HOSTNAME)
        wanted = tuple(r for r in kube.requirements(claim["requirements"]) if r.key not in settled)
        known = self._options[market, wanted, frozenset(load.choices), frozenset(load.ports)]
        names = claim["instanceTypeOptions"]
        for name in names:
            if name not in known:
                known[name] = _judge_option(market.launches(name), wanted, pool, load)
            if problem := known[name].problem or _room_problem(known[name].sizes, load):
                yield f"option {name} {problem}"
            for launch in known[name].sizes if pool.limits else ():
                kube.raise_to(largest, launch.capacity)
        if ends := [each for name in names[:1] + names[-1:] for each in known[name].permitted]:
            self.extremes[claim["name"]] = min(ends, key=_place), max(ends, key=_place)


def _place(launch: Launch) -> list[str]:
    return [launch.facts[key] for key in (kube.ZONE, kube.CAPACITY_TYPE, kube.INSTANCE_TYPE)]


def _judge_option(
    launches: list[Launch], wanted: kube.Requirements, pool: Pool, load: Load
) -> _Option:
    permitted = [each for each in launches if kube.selects(wanted, each.labels)]
    if not permitted:
        return _Option(problem="has no offering that meets the claim's requirements")
    for launch in permitted:
        if unmet := next((r for r in pool.requirements if not r.holds(launch.labels)), None):
            return _Option(problem=f"as {launch} breaks the pool's requirement {unmet}")
        if not kube.allows(load.choices, "", launch.labels):
            return _Option(problem=f"as {launch} does not meet its pods' node requirements")
        if any(port.clashes(other) for port in load.ports for other in launch.daemon_ports):
            return _Option(problem=f"as {launch} runs a DaemonSet on a host port its pods need")
    sizes = {(*each.room.items(), *each.capacity.items()): each for each in permitted}
    return _Option(permitted, list(sizes.values()))


def _room_problem(launches: Sequence[Launch], load: Load) -> str | None:
    for launch in launches:
        for name, amount in load.requests.items():
            if amount > launch.room.get(name, 0):
                return f"has too little {name} for its pods and DaemonSets"
    return None


def _find_launch(launches: list[Launch], labels: Labels) -> Launch | None:
    keys = (kube.ZONE, kube.CAPACITY_TYPE, kube.OS, kube.RESERVATION_ID)
    wanted = [labels.get(key) for key in keys]
    return next((each for each in launches if list(map(each.facts.get, keys)) == wanted), None)


def _label_problems(labels: Labels, launch: Launch, pool: Pool) -> Iterator[str]:
    for key, value in launch.facts.items():
        if labels.get(key) != value:
            yield f"label {key} is {labels.get(key)!r}, but the catalog gives {value!r}"
    granted = _BOOKKEEPING_KEYS.union(kube.ALIASES, (each.key for each in pool.requirements))
    for key in sorted(labels.keys() - launch.facts.keys() - {kube.HOSTNAME}):
        if key not in granted or labels[key] != launch.labels.get(key):
            yield f"label {key} comes from neither the catalog nor the pool"


def _amount_problems(part: str, claim: Json, expected: Resources) -> Iterator[str]:
    stated = kube.resources(claim[part])
    for name in sorted(stated.keys() | expected.keys()):
        have, want = stated.get(name, 0), expected.get(name, 0)
        if have != want:
            yield f"{part} {name} is {kube.show(have)}, but the catalog gives {kube.show(want)}"


def _self_problems(claim: Json) -> Iterator[str]:
    labels, options = kube.with_aliases(claim["labels"]), claim["instanceTypeOptions"]
    for part, key in (
        ("name", kube.HOSTNAME),
        ("nodePool", kube.POOL),
        ("instanceType", kube.INSTANCE_TYPE),
        ("zone", kube.ZONE),
        ("capacityType", kube.CAPACITY_TYPE),
    ):
        if labels.get(key) != claim[part]:
            yield f"{part} is {claim[part]!r}, but label {key} is {labels.get(key)!r}"
    if claim["instanceType"] not in options:
        yield "its instanceType is not among its instanceTypeOptions"
    if len(options) > MAX_OPTIONS or len(set(options)) < len(options):
        yield f"instanceTypeOptions must be at most {MAX_OPTIONS} different types"
    for requirement in kube.requirements(claim["requirements"]):
        if not requirement.holds(labels):
            yield f"its labels break its own requirement {requirement}"


def _pool_problems(claim: Json, pool: Pool) -> Iterator[str]:
    labels = kube.with_aliases(claim["labels"])
    for requirement in pool.requirements:
        if not requirement.holds(labels):
            yield f"its labels break the pool's requirement {requirement}"
    for part in ("taints", "startupTaints"):
        if set(kube.taints(claim.get(part))) != set(kube.taints(pool.template.get(part))):
            yield f"its {part} differ from the pool's"


def _min_values_problems(claim: Json, pool: Pool, market: Market | None) -> Iterator[str]:
    if dig(claim, "annotations", _RELAXED) == "true":
        return
    for spec in pool.template.get("requirements") or ():
        key, least = spec["key"], spec.get("minValues")
        if least and (values := option_values(claim, key, market)) and len(values) < least:
            yield f"its options span {len(values)} values of {key}, but minValues is {least}"


def option_values(claim: Json, key: str, market: Market | None) -> set[str] | None:
    """The values of a label across the claim's options, or None if only a catalog could say."""
    options, key = claim["instanceTypeOptions"], kube.ALIASES.get(key, key)
    if key == kube.INSTANCE_TYPE:
        return set(options)
    if market is None:
        return None
    return {e.facts[key] for name in options for e in market.launches(name) if key in e.facts}
