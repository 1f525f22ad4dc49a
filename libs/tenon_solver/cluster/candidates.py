"""Every place where a pod could go, numbered so that one integer holds any set of them.

The offers come first, cheapest first, and then the cluster's nodes by slot.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_, or_

import numpy as np

from tenon_model import labels
from tenon_model.pod import NodeChoice
from tenon_model.requirement import Requirement
from tenon_model.taint import Taint, Toleration, untolerated
from tenon_solver.bits import Ints, from_flags
from tenon_solver.cluster.state import Cluster, Member
from tenon_solver.offers.index import Market

Size = tuple[int, ...]
"""An amount for each of `Sites.resources`."""

_PER_HOST = (labels.HOSTNAME, labels.NODE_NAME)


class Facet:
    """How a topology key divides the sites in some scope into domains."""

    def __init__(self, sites: "Sites", key: str, scope: int) -> None:
        self.key = key
        self.per_host = key in _PER_HOST  # Then each new node is a domain of its own.
        self.scope = scope & sites.where(Requirement.of(key, "Exists"))
        by_value = {} if self.per_host else sites.values(key)
        self.domains = {v: bits & scope for v, bits in sorted(by_value.items()) if bits & scope}
        self._sites = sites
        self._at: dict[int, str | None] = {}

    def domain_at(self, site: int) -> str | None:
        if site not in self._at:
            inside = self.scope >> site & 1
            self._at[site] = self._sites.value_at(self.key, site) if inside else None
        return self._at[site]

    def sites_in(self, domain: str | None) -> int:
        if domain is None:
            return self._sites.every & ~self.scope
        if self.per_host:
            return self._sites.cluster.values(self.key).get(domain, 0) << self._sites.first_node
        return self.domains[domain]


class Sites:
    def __init__(self, cluster: Cluster, market: Market, resources: Sequence[str]) -> None:
        self.cluster, self.market, self.resources = cluster, market, resources
        self.first_node = market.size
        self.count = market.size + len(cluster.slots)
        self.offers = market.every
        self.nodes = cluster.present << self.first_node
        self.every = self.offers | self.nodes
        self.closed = cluster.closed << self.first_node
        self.cordoned = cluster.cordoned << self.first_node
        self.sold_out = market.sold(cluster.sold_out)
        self.free = cluster.free(resources)  # [slot, resource], before this plan.
        self._room = [market.room(resource) for resource in resources]
        self._facets: dict[tuple[str, int], Facet] = {}
        self._roomy: dict[Size, int] = {}
        self._holding: dict[Size, int] = {}

    def member_at(self, site: int) -> Member:
        return self.cluster.member_at(site - self.first_node)

    def value_at(self, key: str, site: int) -> str | None:
        if site < self.first_node:
            return self.market.value_at(key, site)
        return self.member_at(site).labels.get(key)

    def taints_at(self, site: int) -> tuple[Taint, ...]:
        is_offer = site < self.first_node
        return self.market.pool_of(site).taints if is_offer else self.member_at(site).node.taints

    def where(self, requirement: Requirement) -> int:
        return self.market.where(requirement) | self.cluster.where(requirement) << self.first_node

    def meeting(self, term: Iterable[Requirement]) -> int:
        return reduce(and_, map(self.where, term), self.every)

    def choosing(self, choices: Iterable[NodeChoice]) -> int:
        return reduce(and_, (reduce(or_, map(self.meeting, c), 0) for c in choices), self.every)

    def values(self, key: str) -> dict[str, int]:
        found = dict(self.market.values(key))
        for value, bits in self.cluster.values(key).items():
            found[value] = found.get(value, 0) | bits << self.first_node
        return found

    def tolerated(self, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> int:
        nodes = sum(
            bits
            for taints, bits in self.cluster.by_taints.items()
            if not untolerated(taints, tolerations, soft=soft)
        )
        return self.market.tolerated(tolerations, soft=soft) | nodes << self.first_node

    def facet(self, key: str, scope: int) -> Facet:
        if (key, scope) not in self._facets:
            self._facets[key, scope] = Facet(self, key, scope)
        return self._facets[key, scope]

    def holding(self, load: Size) -> int:
        """The offers with room for this load beside their DaemonSets."""
        bits = self._holding.get(load)
        if bits is None:
            bits = self.market.workable
            for room, amount in zip(self._room, load, strict=True):
                if amount:
                    bits &= room.at_least(amount)
            self._holding[load] = bits
        return bits

    def roomy(self, size: Size) -> int:
        """The existing nodes that have room for a pod before this plan."""
        if size not in self._roomy:
            self._roomy[size] = self.nodes_holding(size, self.free)
        return self._roomy[size]

    def nodes_holding(self, size: Size, free: Ints) -> int:
        if not self.nodes:
            return 0
        return (
            from_flags(np.logical_and.reduce(free >= size, axis=1)) << self.first_node & self.nodes
        )

    def offer_room(self) -> Ints:
        """[offer, resource]"""
        return np.stack([room.amounts for room in self._room], axis=1)
