"""The solver's view of a cluster. It is updated in place, so a small batch costs little.

Each node has a slot: its bit in every set of nodes, and its row in every array.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.node import Node
from tenon_model.pod import PodShape
from tenon_model.quantity import NODES, ONE, Resources, add_to
from tenon_model.requirement import Requirement, selects
from tenon_model.snapshot import Setup, Snapshot
from tenon_model.taint import Taint, untolerated
from tenon_solver.bits import Ints
from tenon_solver.cluster.pod_index import Residents
from tenon_solver.offers.custom_labels import Variants
from tenon_solver.offers.index import Market
from tenon_solver.offers.needs import needs, supply

_MARKETS_KEPT = 4
_COLUMNS_KEPT = 64


@dataclass(eq=False, slots=True)
class Member:
    """A node, and what is on it."""

    slot: int
    node: Node
    counted: bool = True
    labels: Labels = field(default_factory=dict)  # With the aliases and its name.
    used: Resources = field(default_factory=dict)
    pods: dict[tuple[str, bool], tuple[PodShape, int]] = field(default_factory=dict)
    daemons: list[PodShape] = field(default_factory=list)  # Those that room is kept for.

    def free(self, resource: str) -> int:
        total = supply(resource, self.node.allocatable, self.node.attach_limits)
        return max(total - self.used.get(resource, 0), 0)


class Cluster:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.members: dict[str, Member] = {}
        self.slots: list[Member | None] = []
        self.residents = Residents()
        self.present = 0  # The slots that hold a node.
        self.closed = 0
        self.cordoned = 0
        self.starting = 0
        self.by_taints: dict[tuple[Taint, ...], int] = {}
        self.pool_usage: dict[str, Resources] = defaultdict(dict)
        self.unlaunched: dict[str, Node] = {}  # Those whose size is not known yet.
        self.past_names: set[str] = set()  # Of nodes that are gone, and that no claim may reuse.
        self.sold_out: frozenset[tuple[str, str, str]] = frozenset()
        self.drawn: Mapping[str, int] = {}
        self._by_label: dict[str, dict[str, int]] = defaultdict(dict)
        self._having: dict[str, int] = {}
        self._spare_slots: list[int] = []
        self._free: dict[str, Ints] = {}
        self._stale: set[int] = set()
        self._markets: dict[Variants, Market] = {}

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        cluster = cls(snapshot.setup)
        for node in sorted(snapshot.nodes, key=lambda node: node.name):
            cluster.put_node(node)
        shapes = {pod.shape.id: pod.shape for pod in snapshot.running}
        alike = Counter((pod.node, pod.shape.id, pod.terminating) for pod in snapshot.running)
        for (name, shape_id, terminating), count in alike.items():
            cluster.add_pods(name, shapes[shape_id], count, terminating)
        return cluster

    def configure(self, setup: Setup) -> None:
        if setup == self.setup:
            return
        daemons_changed = setup.daemon_sets != self.setup.daemon_sets
        self.setup = setup
        self._markets.clear()
        for member in self.members.values() if daemons_changed else ():
            self._expect_daemons(member)

    def restrict(
        self, sold_out: Collection[tuple[str, str, str]], drawn: Mapping[str, int]
    ) -> None:
        """Leaves out (type, zone, capacity type) offerings, and instances of reservations."""
        self.sold_out, self.drawn = frozenset(sold_out), dict(drawn)

    def put_node(self, node: Node, *, counted: bool = True) -> None:
        """Adds a node, or replaces one and keeps its pods. Limits see it only if `counted`."""
        if member := self.members.get(node.name):
            self._file(member, adding=False)
        else:
            if not self._spare_slots:
                self._spare_slots.append(len(self.slots))
                self.slots.append(None)
            member = self.members[node.name] = Member(self._spare_slots.pop(), node)
            self.slots[member.slot] = member
        member.node, member.counted = node, counted
        member.labels = labels.with_aliases(node.labels) | {
            labels.NODE_NAME: node.node_name or node.name
        }
        self._file(member, adding=True)
        self._expect_daemons(member)

    def drop_node(self, name: str) -> None:
        if member := self.members.pop(name, None):
            for (_, terminating), (shape, count) in member.pods.items():
                self.residents.change(member.slot, shape, -count, terminating)
            self._file(member, adding=False)
            self.slots[member.slot] = None
            self._spare_slots.append(member.slot)

    def add_pods(
        self, node: str, shape: PodShape, count: int = 1, terminating: bool = False
    ) -> None:
        """Pods on a node that is not in the cluster count for nothing."""
        member = self.members.get(node)
        if member is None:
            return
        key = shape.id, terminating
        _, before = member.pods.pop(key, (shape, 0))
        count = max(count, -before)
        if before + count:
            member.pods[key] = shape, before + count
        if count:
            add_to(member.used, needs(shape), count)
            self.residents.change(member.slot, shape, count, terminating)
            self._stale.add(member.slot)

    def remove_pods(
        self, node: str, shape: PodShape, count: int = 1, terminating: bool = False
    ) -> None:
        self.add_pods(node, shape, -count, terminating)

    def member_at(self, slot: int) -> Member:
        member = self.slots[slot]
        assert member is not None
        return member

    def market(self, variants: Variants) -> Market:
        if variants not in self._markets:
            if len(self._markets) >= _MARKETS_KEPT:
                del self._markets[next(iter(self._markets))]
            self._markets[variants] = Market(self.setup, variants)
        return self._markets[variants]

    def values(self, key: str) -> Mapping[str, int]:
        """The nodes that have each value of a label."""
        return self._by_label.get(key, {})

    def where(self, requirement: Requirement) -> int:
        by_value, having = self.values(requirement.key), self._having.get(requirement.key, 0)
        if requirement.least is not None or requirement.most is not None:
            return sum(bits for value, bits in by_value.items() if requirement.allows(value))
        listed = sum(by_value.get(value, 0) for value in requirement.values)
        lacking = self.present & ~having if requirement.may_be_absent else 0
        return lacking | (having & ~listed if requirement.complement else listed)

    def free(self, resources: Sequence[str]) -> Ints:
        """Free room, as [slot, resource]. The caller may change the array."""
        if len(self._free) > max(_COLUMNS_KEPT, len(resources)):
            self._free.clear()
        for resource, column in self._free.items():
            if len(column) < len(self.slots):
                column = self._free[resource] = np.resize(column, len(self.slots))
            for slot in self._stale:
                member = self.slots[slot]
                column[slot] = member.free(resource) if member else 0
        self._stale.clear()
        for resource in set(resources) - self._free.keys():
            amounts = [member.free(resource) if member else 0 for member in self.slots]
            self._free[resource] = np.array(amounts, np.int64)
        return np.stack([self._free[resource] for resource in resources], axis=1)

    def _file(self, member: Member, *, adding: bool) -> None:
        """Enters a node in every index, or takes it out."""
        bit, node = 1 << member.slot, member.node
        self.present ^= bit
        self.closed ^= bit if node.closed else 0
        self.cordoned ^= bit if node.cordoned else 0
        self.starting ^= 0 if node.initialized else bit
        self._stale.add(member.slot)
        if (
            node.launches_as is not None
            and not node.capacity
            and not self.unlaunched.pop(node.name, None)
        ):
            self.unlaunched[node.name] = node
        if bits := self.by_taints.pop(node.taints, 0) ^ bit:
            self.by_taints[node.taints] = bits
        for key, value in member.labels.items():
            self._having[key] = self._having.get(key, 0) ^ bit
            if bits := self._by_label[key].pop(value, 0) ^ bit:
                self._by_label[key][value] = bits
            if not self._having[key]:
                del self._having[key], self._by_label[key]
        if member.counted and (pool := node.labels.get(labels.POOL)):
            add_to(self.pool_usage[pool], node.capacity | {NODES: ONE}, 1 if adding else -1)
            if not self.pool_usage[pool][NODES]:
                del self.pool_usage[pool]

    def _expect_daemons(self, member: Member) -> None:
        node = member.node
        for shape in member.daemons:
            self.remove_pods(node.name, shape)
        member.daemons = [
            daemon.shape
            for daemon in (self.setup.daemon_sets if node.daemons_due else ())
            if daemon.name not in node.daemons_present and _runs_on(daemon.shape, member)
        ]
        for shape in member.daemons:
            self.add_pods(node.name, shape)


def _runs_on(daemon: PodShape, member: Member) -> bool:
    return not untolerated(member.node.taints, daemon.rules.tolerations) and all(
        any(selects(term, member.labels) for term in choice) for choice in daemon.rules.node_choices
    )
