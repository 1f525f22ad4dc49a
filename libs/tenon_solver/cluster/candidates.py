"""Every place where a pod could go, numbered so that one `BitSet` can hold any of them."""

from collections.abc import Sequence

import numpy as np

from tenon_model import labels
from tenon_model.requirement import Requirement
from tenon_model.taint import Taint, Toleration
from tenon_solver.bits import BitSet, Ints, from_flags
from tenon_solver.cluster.pod_index import ByRow
from tenon_solver.cluster.state import Cluster, NodeState
from tenon_solver.label_index import LabelIndex
from tenon_solver.offers.index import OfferIndex

Size = tuple[int, ...]
"""An amount for each of `Candidates.resources`."""

PER_HOST_KEYS = (labels.HOSTNAME, labels.NODE_NAME)


class TopologyDomains:
    """The domains into which a topology key, such as the zone, divides some candidates.

    `scope` is the candidates that are in a domain. The domain of every other candidate is None.
    """

    def __init__(self, candidates: "Candidates", key: str, scope: BitSet) -> None:
        self.key = key
        self.per_host = key in PER_HOST_KEYS  # Then each new node is a domain of its own.
        self.scope = scope & candidates.where(Requirement.of(key, "Exists"))
        by_value = {} if self.per_host else candidates.values(key)
        self.domains = {v: bits & scope for v, bits in sorted(by_value.items()) if bits & scope}
        self._candidates = candidates
        self._at: dict[int, str | None] = {}

    def domain_at(self, candidate: int) -> str | None:
        if candidate not in self._at:
            inside = self.scope >> candidate & 1
            self._at[candidate] = self._candidates.value_at(self.key, candidate) if inside else None
        return self._at[candidate]

    def totals(self, pods: ByRow) -> dict[str, int]:
        """Adds up, by domain, a number of pods for each existing node."""
        totals: dict[str, int] = {}
        for row, count in pods.items():
            if (domain := self.domain_at(row + self._candidates.first_node)) is not None:
                totals[domain] = totals.get(domain, 0) + count
        return totals

    def candidates_in(self, domain: str | None) -> BitSet:
        if domain is None:
            return self._candidates.every & ~self.scope
        if self.per_host:
            return (
                self._candidates.cluster.values(self.key).get(domain, 0)
                << self._candidates.first_node
            )
        return self.domains[domain]


class Candidates(LabelIndex):
    """The offers and the existing nodes, as one solve sees them.

    The offers come first, with their numbers from the `OfferIndex`. A node's number is `first_node`
    plus its row in the `Cluster`.
    """

    def __init__(self, cluster: Cluster, offer_index: OfferIndex, resources: Sequence[str]) -> None:
        self.cluster, self.offer_index, self.resources = cluster, offer_index, resources
        self.first_node = offer_index.size
        self.count = offer_index.size + len(cluster.rows)
        self.offers = offer_index.every
        self.nodes = cluster.present << self.first_node
        self.every = self.offers | self.nodes
        self.closed = cluster.closed << self.first_node
        self.cordoned = cluster.cordoned << self.first_node
        self.sold_out = offer_index.excluded(cluster.sold_out)
        self.free = cluster.free(resources)  # [row, resource], before this plan.
        self._room = [offer_index.room(resource) for resource in resources]
        self._offer_room: Ints | None = None
        self._topologies: dict[tuple[str, int], TopologyDomains] = {}
        self._with_room: dict[Size, BitSet] = {}
        self._fitting: dict[Size, BitSet] = {}

    def number_of(self, node: str) -> int:
        return self.first_node + self.cluster.nodes[node].row

    def state_at(self, candidate: int) -> NodeState:
        return self.cluster.state_at(candidate - self.first_node)

    def value_at(self, key: str, candidate: int) -> str | None:
        if candidate < self.first_node:
            return self.offer_index.value_at(key, candidate)
        return self.state_at(candidate).labels.get(key)

    def taints_at(self, candidate: int) -> tuple[Taint, ...]:
        is_offer = candidate < self.first_node
        return (
            self.offer_index.pool_of(candidate).taints
            if is_offer
            else self.state_at(candidate).node.taints
        )

    def where(self, requirement: Requirement) -> BitSet:
        return (
            self.offer_index.where(requirement) | self.cluster.where(requirement) << self.first_node
        )

    def values(self, key: str) -> dict[str, BitSet]:
        """Returns the candidates that have each value of a label."""
        found = dict(self.offer_index.values(key))
        for value, bits in self.cluster.values(key).items():
            found[value] = found.get(value, 0) | bits << self.first_node
        return found

    def tolerated(self, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> BitSet:
        nodes = self.cluster.tolerated(tolerations, soft=soft)
        return self.offer_index.tolerated(tolerations, soft=soft) | nodes << self.first_node

    def topology(self, key: str, scope: BitSet | None = None) -> TopologyDomains:
        """Returns the domains of a key among the candidates in `scope`, or among all of them."""
        scope = self.every if scope is None else scope
        if (key, scope) not in self._topologies:
            self._topologies[key, scope] = TopologyDomains(self, key, scope)
        return self._topologies[key, scope]

    def fitting(self, load: Size) -> BitSet:
        """Returns the offers that have room for this load beside their DaemonSets."""
        bits = self._fitting.get(load)
        if bits is None:
            bits = self.offer_index.fitting_daemons
            for room, amount in zip(self._room, load, strict=True):
                if amount:
                    bits &= room.at_least(amount)
            self._fitting[load] = bits
        return bits

    def nodes_with_room(self, size: Size) -> BitSet:
        """Returns the existing nodes that had room for such a pod before this plan."""
        if size not in self._with_room:
            self._with_room[size] = self.nodes_fitting(size, self.free)
        return self._with_room[size]

    def nodes_fitting(self, size: Size, free: Ints) -> BitSet:
        """Returns the existing nodes that have room for such a pod, given their free room."""
        if not self.nodes:
            return 0
        return (
            from_flags(np.logical_and.reduce(free >= size, axis=1)) << self.first_node & self.nodes
        )

    def offer_room(self) -> Ints:
        """Returns what each offer has left once its DaemonSets run, as [offer, resource]."""
        if self._offer_room is None:
            self._offer_room = np.stack([room.amounts for room in self._room], axis=1)
            self._offer_room.flags.writeable = False
        return self._offer_room
