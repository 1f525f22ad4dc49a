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
from tenon_solver.cluster.pod_index import PodIndex
from tenon_solver.offers.custom_labels import Variants
from tenon_solver.offers.index import OfferIndex
from tenon_solver.offers.needs import needs, supply

_INDEXES_KEPT = 4
_COLUMNS_KEPT = 64


@dataclass(eq=False, slots=True)
class NodeState:
    """A node, and what is on it."""

    row: int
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
        self.nodes: dict[str, NodeState] = {}
        self.rows: list[NodeState | None] = []
        self.pod_index = PodIndex()
        self.present = 0  # The slots that hold a node.
        self.closed = 0
        self.cordoned = 0
        self.starting = 0
        self.by_taints: dict[tuple[Taint, ...], int] = {}
        self.pool_usage: dict[str, Resources] = defaultdict(dict)
        self.unlaunched: dict[str, Node] = {}  # Those whose size is not known yet.
        self.past_names: set[str] = set()  # Of nodes that are gone, and that no claim may reuse.
        self.sold_out: frozenset[tuple[str, str, str]] = frozenset()
        self.reservations_used: Mapping[str, int] = {}
        self._by_label: dict[str, dict[str, int]] = defaultdict(dict)
        self._having: dict[str, int] = {}
        self._spare_rows: list[int] = []
        self._free: dict[str, Ints] = {}
        self._stale: set[int] = set()
        self._offer_indexes: dict[Variants, OfferIndex] = {}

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
        self._offer_indexes.clear()
        for state in self.nodes.values() if daemons_changed else ():
            self._expect_daemons(state)

    def restrict(
        self, sold_out: Collection[tuple[str, str, str]], drawn: Mapping[str, int]
    ) -> None:
        """Leaves out (type, zone, capacity type) offerings, and instances of reservations."""
        self.sold_out, self.reservations_used = frozenset(sold_out), dict(drawn)

    def put_node(self, node: Node, *, counted: bool = True) -> None:
        """Adds a node, or replaces one and keeps its pods. Limits see it only if `counted`."""
        if state := self.nodes.get(node.name):
            self._reindex(state, adding=False)
        else:
            if not self._spare_rows:
                self._spare_rows.append(len(self.rows))
                self.rows.append(None)
            state = self.nodes[node.name] = NodeState(self._spare_rows.pop(), node)
            self.rows[state.row] = state
        state.node, state.counted = node, counted
        state.labels = labels.with_aliases(node.labels) | {
            labels.NODE_NAME: node.node_name or node.name
        }
        self._reindex(state, adding=True)
        self._expect_daemons(state)

    def drop_node(self, name: str) -> None:
        if state := self.nodes.pop(name, None):
            for (_, terminating), (shape, count) in state.pods.items():
                self.pod_index.change(state.row, shape, -count, terminating)
            self._reindex(state, adding=False)
            self.rows[state.row] = None
            self._spare_rows.append(state.row)

    def add_pods(
        self, node: str, shape: PodShape, count: int = 1, terminating: bool = False
    ) -> None:
        """Pods on a node that is not in the cluster count for nothing."""
        state = self.nodes.get(node)
        if state is None:
            return
        key = shape.id, terminating
        _, before = state.pods.pop(key, (shape, 0))
        count = max(count, -before)
        if before + count:
            state.pods[key] = shape, before + count
        if count:
            add_to(state.used, needs(shape), count)
            self.pod_index.change(state.row, shape, count, terminating)
            self._stale.add(state.row)

    def remove_pods(
        self, node: str, shape: PodShape, count: int = 1, terminating: bool = False
    ) -> None:
        self.add_pods(node, shape, -count, terminating)

    def state_at(self, row: int) -> NodeState:
        state = self.rows[row]
        assert state is not None
        return state

    def offer_index(self, variants: Variants) -> OfferIndex:
        if variants not in self._offer_indexes:
            if len(self._offer_indexes) >= _INDEXES_KEPT:
                del self._offer_indexes[next(iter(self._offer_indexes))]
            self._offer_indexes[variants] = OfferIndex(self.setup, variants)
        return self._offer_indexes[variants]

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
            if len(column) < len(self.rows):
                column = self._free[resource] = np.resize(column, len(self.rows))
            for row in self._stale:
                state = self.rows[row]
                column[row] = state.free(resource) if state else 0
        self._stale.clear()
        for resource in set(resources) - self._free.keys():
            amounts = [state.free(resource) if state else 0 for state in self.rows]
            self._free[resource] = np.array(amounts, np.int64)
        return np.stack([self._free[resource] for resource in resources], axis=1)

    def _reindex(self, state: NodeState, *, adding: bool) -> None:
        """Enters a node in every index, or takes it out."""
        bit, node = 1 << state.row, state.node
        self.present ^= bit
        self.closed ^= bit if node.closed else 0
        self.cordoned ^= bit if node.cordoned else 0
        self.starting ^= 0 if node.initialized else bit
        self._stale.add(state.row)
        if (
            node.launches_as is not None
            and not node.capacity
            and not self.unlaunched.pop(node.name, None)
        ):
            self.unlaunched[node.name] = node
        if bits := self.by_taints.pop(node.taints, 0) ^ bit:
            self.by_taints[node.taints] = bits
        for key, value in state.labels.items():
            self._having[key] = self._having.get(key, 0) ^ bit
            if bits := self._by_label[key].pop(value, 0) ^ bit:
                self._by_label[key][value] = bits
            if not self._having[key]:
                del self._having[key], self._by_label[key]
        if state.counted and (pool := node.labels.get(labels.POOL)):
            add_to(self.pool_usage[pool], node.capacity | {NODES: ONE}, 1 if adding else -1)
            if not self.pool_usage[pool][NODES]:
                del self.pool_usage[pool]

    def _expect_daemons(self, state: NodeState) -> None:
        node = state.node
        for shape in state.daemons:
            self.remove_pods(node.name, shape)
        state.daemons = [
            daemon.shape
            for daemon in (self.setup.daemon_sets if node.daemons_due else ())
            if daemon.name not in node.daemons_present and _runs_on(daemon.shape, state)
        ]
        for shape in state.daemons:
            self.add_pods(node.name, shape)


def _runs_on(daemon: PodShape, state: NodeState) -> bool:
    return not untolerated(state.node.taints, daemon.rules.tolerations) and all(
        any(selects(term, state.labels) for term in choice) for choice in daemon.rules.node_choices
    )
