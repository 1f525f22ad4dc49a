"""The rules that depend on other pods: host ports, pod affinity, anti-affinity and spread.

A tally counts some set of pods in each domain, and a rule reads one tally on behalf of its owner.
Each rule both decides and explains, so the two cannot drift apart.
"""

from abc import ABC, abstractmethod
from functools import reduce
from operator import or_

from tenon_model.pod import HostPort, PodSet, Spread
from tenon_solver.cluster.candidates import Facet, Sites

FRESH = "\0"
"""The domain, under a per-host key, of a node that the plan has not opened yet."""


class Tally:
    __slots__ = ("base", "counts", "daemon_offers", "daemons", "exclusive", "facet", "readers")

    def __init__(self, facet: Facet, base: dict[str, int], *, exclusive: bool = False) -> None:
        self.facet = facet
        self.base = base  # Before the plan.
        self.counts = dict(base)
        self.exclusive = exclusive  # Whether those that it counts and its readers keep apart.
        self.daemon_offers = 0  # Offers that come with a DaemonSet pod that it counts.
        self.daemons = 0  # The most such pods on one node.
        self.readers = 0  # Pods that read it and are not bound yet.

    def add(self, domain: str | None, count: int = 1) -> None:
        if domain is not None:
            if total := self.counts.get(domain, 0) + count:
                self.counts[domain] = total
            else:
                self.counts.pop(domain, None)


class Rule(ABC):
    __slots__ = ("tally",)
    tally: Tally
    reason: str

    @abstractmethod
    def admits(self, domain: str | None) -> bool:
        """Whether the owner may be bound now in this domain. None is a node without the key."""

    @abstractmethod
    def objection(self, domain: str | None) -> str: ...

    def open_sites(self, sites: Sites) -> int:
        """The existing nodes that admit the owner now, and the offers that would as new nodes."""
        tally, facet = self.tally, self.tally.facet
        if not facet.per_host:
            admitted = (
                facet.sites_in(each) for each in (*facet.domains, None) if self.admits(each)
            )
            return self._beside_daemons(reduce(or_, admitted, 0))
        if not sites.nodes:
            return self.open_offers(FRESH) & sites.offers
        usual = self.admits(FRESH)
        hosts = (each for each in tally.counts if not each.startswith(FRESH))
        unusual = (facet.sites_in(each) for each in hosts if self.admits(each) != usual)
        nodes = (facet.scope if usual else 0) ^ (reduce(or_, unusual, 0) & facet.scope)
        nodes |= facet.sites_in(None) if self.admits(None) else 0
        return nodes & sites.nodes | self.open_offers(FRESH) & sites.offers

    def open_offers(self, host: str) -> int:
        """For a per-host rule: the offers that this new node may be, if it is to take the owner."""
        return self._beside_daemons(self.tally.facet.scope if self.admits(host) else 0)

    def _beside_daemons(self, admitted: int) -> int:
        return admitted


class Apart(Rule):
    """No counted pod may be in the owner's domain."""

    __slots__ = ("mirror",)
    mirror: Tally  # The exclusive tally that stands for this rule when nodes are packed.

    def admits(self, domain: str | None) -> bool:
        return domain not in self.tally.counts

    def _beside_daemons(self, admitted: int) -> int:
        daemons, facet = self.tally.daemon_offers, self.tally.facet
        if not daemons:
            return admitted
        shared = (bits for bits in facet.domains.values() if bits & daemons)
        return admitted & ~reduce(or_, shared, daemons)


class PortFree(Apart):
    __slots__ = ("port",)
    reason = "HostPortTaken"

    def __init__(self, tally: Tally, port: HostPort) -> None:
        self.tally, self.mirror, self.port = tally, tally, port

    def objection(self, domain: str | None) -> str:
        return f"host port {self.port.number}/{self.port.protocol} is taken"


class Avoids(Apart):
    __slots__ = ("pods",)
    reason = "OwnAntiAffinityConflict"

    def __init__(self, tally: Tally, mirror: Tally, pods: PodSet) -> None:
        self.tally, self.mirror, self.pods = tally, mirror, pods

    def objection(self, domain: str | None) -> str:
        place = _place(self.tally, domain)
        return f"the pod's anti-affinity avoids {_describe(self.pods)}, and one is {place}"


class Repelled(Apart):
    __slots__ = ("pods",)
    reason = "ExistingPodAntiAffinityConflict"

    def __init__(self, tally: Tally, pods: PodSet) -> None:
        self.tally, self.mirror, self.pods = tally, tally, pods

    def objection(self, domain: str | None) -> str:
        return f"a pod {_place(self.tally, domain)} has anti-affinity to {_describe(self.pods)}"


class Near(Rule):
    """A counted pod must be in the owner's domain, unless the owner is the first of them."""

    __slots__ = ("matches_self", "pods", "siblings")
    reason = "PodAffinityNotMet"

    def __init__(self, tally: Tally, siblings: list[Tally], pods: PodSet, counted: bool) -> None:
        self.tally, self.siblings, self.pods, self.matches_self = tally, siblings, pods, counted

    def admits(self, domain: str | None) -> bool:
        if domain is None or domain in self.tally.counts:
            return domain is not None
        return self.matches_self and not any(t.counts or t.daemon_offers for t in self.siblings)

    def objection(self, domain: str | None) -> str:
        if domain is None:
            return f"the pod's affinity needs the node label {self.tally.facet.key}"
        place = _place(self.tally, domain)
        return f"the pod's affinity needs {_describe(self.pods)}, and none is {place}"

    def _beside_daemons(self, admitted: int) -> int:
        return admitted | self.tally.daemon_offers & self.tally.facet.scope


class Skew(Rule):
    """With the owner, its domain may hold at most `max_skew` more than the emptiest."""

    __slots__ = ("domains", "max_skew", "own")
    reason = "TopologySpreadNotMet"

    def __init__(self, tally: Tally, spread: Spread, counted: bool, sites: Sites) -> None:
        self.tally, self.max_skew, self.own = tally, spread.max_skew, int(counted)
        facet = tally.facet
        domains = list(facet.domains)
        if facet.per_host and not facet.scope & sites.offers:
            domains = [host for host, bits in sites.values(facet.key).items() if bits & facet.scope]
        # With too few domains, or a host that can always be added, the emptiest holds none.
        self.domains = domains if len(domains) >= spread.min_domains else []

    def least(self) -> int:
        counts = self.tally.counts
        return min(counts.values()) if 0 < len(self.domains) <= len(counts) else 0

    def admits(self, domain: str | None) -> bool:
        if domain is None:
            return False
        counts = self.tally.counts
        excess = counts.get(domain, 0) + self.own - self.max_skew
        return excess <= 0 or (
            0 < len(self.domains) <= len(counts) and excess <= min(counts.values())
        )

    def open_offers(self, host: str) -> int:
        crowded = host == FRESH and self.tally.daemons + self.own > self.max_skew
        return super().open_offers(host) & ~(self.tally.daemon_offers if crowded else 0)

    def objection(self, domain: str | None) -> str:
        key, counts = self.tally.facet.key, self.tally.counts
        if domain is None:
            return f"the pod's topology spread needs the node label {key}"
        emptiest = min(self.domains, key=lambda each: counts.get(each, 0), default=None)
        floor = f"{emptiest} has {self.least()}" if emptiest else "the emptiest counts as 0"
        if not self.domains and not self.tally.facet.per_host:
            floor = "there are fewer domains than minDomains"
        place = "that node" if self.tally.facet.per_host else f"{key}={domain}"
        return (
            f"the pod's topology spread over {key} allows a skew of {self.max_skew}, "
            f"but {place} has {counts.get(domain, 0)} and {floor}"
        )


def _place(tally: Tally, domain: str | None) -> str:
    return "on that node" if tally.facet.per_host else f"in {tally.facet.key}={domain}"


def _describe(pods: PodSet) -> str:
    if not pods.selector:
        return "any pod" if pods.selector is not None else "pods that no selector names"
    return f"pods with {' and '.join(map(str, pods.selector))}"
