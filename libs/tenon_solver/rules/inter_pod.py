"""The rules that depend on other pods: host ports, pod affinity, anti-affinity and spread.

A tally counts some set of pods in each domain, and a rule reads one tally on behalf of its owner.
Each rule both decides and explains, so the two cannot drift apart.
"""

from abc import ABC, abstractmethod
from functools import reduce
from operator import or_

from tenon_model.pod import HostPort, PodSet, Spread
from tenon_solver.cluster.candidates import Candidates, TopologyDomains

NEW_NODE = "\0"
"""The domain, under a per-host key, of a node that the plan has not opened yet."""


class DomainCounts:
    __slots__ = (
        "base",
        "by_domain",
        "daemon_offers",
        "daemons",
        "exclusive",
        "readers",
        "topology",
    )

    def __init__(
        self, topology: TopologyDomains, base: dict[str, int], *, exclusive: bool = False
    ) -> None:
        self.topology = topology
        self.base = base  # Before the plan.
        self.by_domain = dict(base)
        self.exclusive = exclusive  # Whether those that it counts and its readers keep apart.
        self.daemon_offers = 0  # Offers that come with a DaemonSet pod that it counts.
        self.daemons = 0  # The most such pods on one node.
        self.readers = 0  # Pods that read it and are not bound yet.

    def add(self, domain: str | None, count: int = 1) -> None:
        if domain is not None:
            if total := self.by_domain.get(domain, 0) + count:
                self.by_domain[domain] = total
            else:
                self.by_domain.pop(domain, None)


class InterPodRule(ABC):
    __slots__ = ("counts",)
    counts: DomainCounts
    reason: str

    @abstractmethod
    def admits(self, domain: str | None) -> bool:
        """Whether the owner may be bound now in this domain. None is a node without the key."""

    @abstractmethod
    def objection(self, domain: str | None) -> str: ...

    def open_candidates(self, candidates: Candidates) -> int:
        """The existing nodes that admit the owner now, and the offers that would as new nodes."""
        counts, topology = self.counts, self.counts.topology
        if not topology.per_host:
            admitted = (
                topology.candidates_in(each)
                for each in (*topology.domains, None)
                if self.admits(each)
            )
            return self._beside_daemons(reduce(or_, admitted, 0))
        if not candidates.nodes:
            return self.open_offers(NEW_NODE) & candidates.offers
        usual = self.admits(NEW_NODE)
        hostnames = (each for each in counts.by_domain if not each.startswith(NEW_NODE))
        unusual = (topology.candidates_in(each) for each in hostnames if self.admits(each) != usual)
        nodes = (topology.scope if usual else 0) ^ (reduce(or_, unusual, 0) & topology.scope)
        nodes |= topology.candidates_in(None) if self.admits(None) else 0
        return nodes & candidates.nodes | self.open_offers(NEW_NODE) & candidates.offers

    def open_offers(self, hostname: str) -> int:
        """For a per-host rule: the offers that this new node may be, if it is to take the owner."""
        return self._beside_daemons(self.counts.topology.scope if self.admits(hostname) else 0)

    def _beside_daemons(self, admitted: int) -> int:
        return admitted


class Exclusion(InterPodRule):
    """No counted pod may be in the owner's domain."""

    __slots__ = ("mirror",)
    mirror: DomainCounts  # The exclusive tally that stands for this rule when nodes are packed.

    def admits(self, domain: str | None) -> bool:
        return domain not in self.counts.by_domain

    def _beside_daemons(self, admitted: int) -> int:
        daemons, topology = self.counts.daemon_offers, self.counts.topology
        if not daemons:
            return admitted
        shared = (bits for bits in topology.domains.values() if bits & daemons)
        return admitted & ~reduce(or_, shared, daemons)


class HostPortRule(Exclusion):
    __slots__ = ("port",)
    reason = "HostPortTaken"

    def __init__(self, counts: DomainCounts, port: HostPort) -> None:
        self.counts, self.mirror, self.port = counts, counts, port

    def objection(self, domain: str | None) -> str:
        return f"host port {self.port.number}/{self.port.protocol} is taken"


class PodAntiAffinity(Exclusion):
    __slots__ = ("pods",)
    reason = "OwnAntiAffinityConflict"

    def __init__(self, counts: DomainCounts, mirror: DomainCounts, pods: PodSet) -> None:
        self.counts, self.mirror, self.pods = counts, mirror, pods

    def objection(self, domain: str | None) -> str:
        place = _place(self.counts, domain)
        return f"the pod's anti-affinity avoids {_describe(self.pods)}, and one is {place}"


class ExistingAntiAffinity(Exclusion):
    __slots__ = ("pods",)
    reason = "ExistingPodAntiAffinityConflict"

    def __init__(self, counts: DomainCounts, pods: PodSet) -> None:
        self.counts, self.mirror, self.pods = counts, counts, pods

    def objection(self, domain: str | None) -> str:
        return f"a pod {_place(self.counts, domain)} has anti-affinity to {_describe(self.pods)}"


class PodAffinity(InterPodRule):
    """A counted pod must be in the owner's domain, unless the owner is the first of them."""

    __slots__ = ("matches_self", "pods", "siblings")
    reason = "PodAffinityNotMet"

    def __init__(
        self, counts: DomainCounts, siblings: list[DomainCounts], pods: PodSet, counted: bool
    ) -> None:
        self.counts, self.siblings, self.pods, self.matches_self = counts, siblings, pods, counted

    def admits(self, domain: str | None) -> bool:
        if domain is None or domain in self.counts.by_domain:
            return domain is not None
        return self.matches_self and not any(t.by_domain or t.daemon_offers for t in self.siblings)

    def objection(self, domain: str | None) -> str:
        if domain is None:
            return f"the pod's affinity needs the node label {self.counts.topology.key}"
        place = _place(self.counts, domain)
        return f"the pod's affinity needs {_describe(self.pods)}, and none is {place}"

    def _beside_daemons(self, admitted: int) -> int:
        return admitted | self.counts.daemon_offers & self.counts.topology.scope


class TopologySpread(InterPodRule):
    """With the owner, its domain may hold at most `max_skew` more than the emptiest."""

    __slots__ = ("domains", "max_skew", "own")
    reason = "TopologySpreadNotMet"

    def __init__(
        self, counts: DomainCounts, spread: Spread, counted: bool, candidates: Candidates
    ) -> None:
        self.counts, self.max_skew, self.own = counts, spread.max_skew, int(counted)
        topology = counts.topology
        domains = list(topology.domains)
        if topology.per_host and not topology.scope & candidates.offers:
            domains = [
                hostname
                for hostname, bits in candidates.values(topology.key).items()
                if bits & topology.scope
            ]
        # With too few domains, or a host that can always be added, the emptiest holds none.
        self.domains = domains if len(domains) >= spread.min_domains else []

    def least(self) -> int:
        by_domain = self.counts.by_domain
        return min(by_domain.values()) if 0 < len(self.domains) <= len(by_domain) else 0

    def admits(self, domain: str | None) -> bool:
        if domain is None:
            return False
        by_domain = self.counts.by_domain
        excess = by_domain.get(domain, 0) + self.own - self.max_skew
        return excess <= 0 or (
            0 < len(self.domains) <= len(by_domain) and excess <= min(by_domain.values())
        )

    def open_offers(self, hostname: str) -> int:
        crowded = hostname == NEW_NODE and self.counts.daemons + self.own > self.max_skew
        return super().open_offers(hostname) & ~(self.counts.daemon_offers if crowded else 0)

    def objection(self, domain: str | None) -> str:
        key, by_domain = self.counts.topology.key, self.counts.by_domain
        if domain is None:
            return f"the pod's topology spread needs the node label {key}"
        emptiest = min(self.domains, key=lambda each: by_domain.get(each, 0), default=None)
        floor = f"{emptiest} has {self.least()}" if emptiest else "the emptiest counts as 0"
        if not self.domains and not self.counts.topology.per_host:
            floor = "there are fewer domains than minDomains"
        place = "that node" if self.counts.topology.per_host else f"{key}={domain}"
        return (
            f"the pod's topology spread over {key} allows a skew of {self.max_skew}, "
            f"but {place} has {by_domain.get(domain, 0)} and {floor}"
        )


def _place(counts: DomainCounts, domain: str | None) -> str:
    return "on that node" if counts.topology.per_host else f"in {counts.topology.key}={domain}"


def _describe(pods: PodSet) -> str:
    if not pods.selector:
        return "any pod" if pods.selector is not None else "pods that no selector names"
    return f"pods with {' and '.join(map(str, pods.selector))}"
