"""kube-scheduler's hard filters, over a fixed set of nodes to which pods are only ever added."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.checker import kube
from tests.support.checker.kube import Labels, Resources, Taint
from tests.support.checker.shapes import AffinityTerm, HostPort, Pod, PodSet, Scope, Shape, Spread

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


@dataclass(eq=False)
class Node:
    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Resources
    cordoned: bool = False
    used: Resources = field(default_factory=dict)
    ports: list[HostPort] = field(default_factory=list)


class Tally:
    """How many pods each value of one node label holds."""

    def __init__(self, key: str, only_on: frozenset[Node] | None = None) -> None:
        self.key = key
        self.counts: Counter[str] = Counter()
        self.only_on = only_on
        self._reached: Counter[int] = Counter()  # Domains that hold at least this many pods.
        self._floor = 0

    def add(self, node: Node) -> None:
        domain = node.labels.get(self.key)
        if domain is not None and (self.only_on is None or node in self.only_on):
            self.counts[domain] += 1
            self._reached[self.counts[domain]] += 1

    def at(self, node: Node) -> int:
        return self.counts[node.labels[self.key]] if self.key in node.labels else 0

    def least(self, domains: int) -> int:
        """The count in the emptiest domain, given how many domains there are."""
        while self._reached[self._floor + 1] == domains:
            self._floor += 1
        return self._floor


class _Watch(NamedTuple):
    """A tally, and the pods that it counts: those in every one of the sets."""

    sets: tuple[PodSet, ...]
    tally: Tally
    spread: bool = False

    def counts(self, shape: Shape) -> bool:
        return all(each.holds(shape) for each in self.sets)


class _WatchIndex:
    """Finds the watches that count a pod without trying every one."""

    def __init__(self) -> None:
        self._by_label: dict[tuple[str, str] | None, list[_Watch]] = defaultdict(list)
        self._found: dict[Shape, list[_Watch]] = {}

    def add(self, watch: _Watch) -> None:
        needed = next((r for r in watch.sets[0].selector or () if r.operator == "In"), None)
        for label in {(needed.key, value) for value in needed.values} if needed else [None]:
            self._by_label[label].append(watch)

    def counting(self, shape: Shape) -> list[_Watch]:
        if shape not in self._found:
            buckets = (self._by_label.get(label, ()) for label in (None, *shape.labels.items()))
            self._found[shape] = [w for bucket in buckets for w in bucket if w.counts(shape)]
        return self._found[shape]


class _Rules(NamedTuple):
    """The tallies that one shape's own constraints read."""

    affinity: list[Tally]
    anti_affinity: list[Tally]
    spreads: list[tuple[Spread, Tally, int]]  # With the number of domains in scope.


class Cluster:
    """Nodes and the pods on them. Every shape must be named up front, so counts stay current."""

    def __init__(self, nodes: Iterable[Node], placed: set[Shape], running: set[Shape]) -> None:
        self._nodes = list(nodes)
        self._targets = _WatchIndex()
        self._repelled = _WatchIndex()
        self._tallies: dict[object, Tally] = {}
        self._scopes: dict[tuple[Scope, str], tuple[frozenset[Node], int]] = {}
        self._repellers: dict[AffinityTerm, Tally] = {}
        self._rules = {shape: self._rules_for(shape) for shape in placed}
        for term in {term for shape in placed | running for term in shape.anti_affinity}:
            self._repellers[term] = Tally(term.key)
            self._repelled.add(_Watch((term.pods,), self._repellers[term]))

    def bind(self, shape: Shape, node: Node, terminating: bool = False) -> None:
        kube.add_to(node.used, shape.requests)
        node.ports.extend(shape.ports)
        for watch in self._targets.counting(shape):
            if not (terminating and watch.spread):
                watch.tally.add(node)
        for term in shape.anti_affinity:
            self._repellers[term].add(node)

    def objections(self, pod: Pod, node: Node) -> Iterator[str]:
        """Each reason that kube-scheduler would not bind the pod to the node now."""
        yield from _node_objections(pod, node)
        yield from _room_objections(pod.shape, node)
        yield from self.topology_objections(pod, node)

    def topology_objections(self, pod: Pod, node: Node) -> Iterator[str]:
        """The reasons that depend on other nodes."""
        yield from self._affinity_objections(pod.shape, node)
        yield from self._anti_affinity_objections(pod.shape, node)
        yield from self._spread_objections(pod.shape, node)

    def _affinity_objections(self, shape: Shape, node: Node) -> Iterator[str]:
        tallies = self._rules[shape].affinity
        unmet = [tally.key for tally in tallies if not tally.at(node)]
        if not unmet:
            return
        may_go_first = all(
            tally.key in node.labels and not tally.counts for tally in tallies
        ) and all(term.pods.holds(shape) for term in shape.affinity)
        if not may_go_first:
            yield f"pod affinity finds no matching pod in this {unmet[0]}"

    def _anti_affinity_objections(self, shape: Shape, node: Node) -> Iterator[str]:
        for tally in self._rules[shape].anti_affinity:
            if tally.at(node):
                yield f"pod anti-affinity finds a matching pod in this {tally.key}"
        for watch in self._repelled.counting(shape):
            if watch.tally.at(node):
                yield f"another pod's anti-affinity keeps it out of this {watch.tally.key}"

    def _spread_objections(self, shape: Shape, node: Node) -> Iterator[str]:
        for spread, tally, domains in self._rules[shape].spreads:
            if spread.key not in node.labels:
                yield f"topology spread needs the node label {spread.key}"
                continue
            least = tally.least(domains) if domains >= spread.min_domains else 0
            skew = tally.at(node) + spread.pods.holds(shape) - least
            if skew > spread.max_skew:
                yield f"topology spread on {spread.key} has skew {skew}, over {spread.max_skew}"

    def _rules_for(self, shape: Shape) -> _Rules:
        every_term = tuple(term.pods for term in shape.affinity)
        return _Rules(
            [self._tally(every_term, term.key) for term in shape.affinity],
            [self._tally((term.pods,), term.key) for term in shape.anti_affinity],
            [self._spread_rule(spread) for spread in shape.spreads],
        )

    def _spread_rule(self, spread: Spread) -> tuple[Spread, Tally, int]:
        if (spread.scope, spread.key) not in self._scopes:
            nodes = frozenset(node for node in self._nodes if _in_scope(node, spread.scope))
            domains = len({node.labels[spread.key] for node in nodes})
            self._scopes[spread.scope, spread.key] = nodes, domains
        nodes, domains = self._scopes[spread.scope, spread.key]
        # For spreading, unlike affinity, the scheduler counts nothing under an empty selector.
        counted = spread.pods._replace(selector=spread.pods.selector or None)
        return spread, self._tally((counted,), spread.key, nodes), domains

    def _tally(
        self, sets: tuple[PodSet, ...], key: str, only_on: frozenset[Node] | None = None
    ) -> Tally:
        if (sets, key, only_on) not in self._tallies:
            tally = self._tallies[sets, key, only_on] = Tally(key, only_on)
            self._targets.add(_Watch(sets, tally, spread=only_on is not None))
        return self._tallies[sets, key, only_on]


def _in_scope(node: Node, scope: Scope) -> bool:
    return (
        all(key in node.labels for key in scope.keys)
        and kube.allows(scope.node_choices, node.name, node.labels)
        and (scope.tolerations is None or not kube.untolerated(node.taints, scope.tolerations))
    )


def _node_objections(pod: Pod, node: Node) -> Iterator[str]:
    if node.cordoned and kube.untolerated([_CORDON], pod.shape.tolerations):
        yield "the node is unschedulable"
    if taint := kube.untolerated(node.taints, pod.shape.tolerations):
        yield f"taint {taint} is not tolerated"
    if not kube.allows(pod.shape.node_choices, node.name, node.labels):
        yield "the node does not match its node selector or affinity"
    if not kube.allows(pod.volume_choices, node.name, node.labels):
        yield "a volume is missing or cannot be reached from the node"


def _room_objections(shape: Shape, node: Node) -> Iterator[str]:
    for name, amount in shape.requests.items():
        free = node.allocatable.get(name, 0) - node.used.get(name, 0)
        if amount > free:
            yield f"insufficient {name}: needs {kube.show(amount)}, {kube.show(free)} free"
    for port in shape.ports:
        if any(port.clashes(other) for other in node.ports):
            yield f"host port {port.number}/{port.protocol} is taken"
