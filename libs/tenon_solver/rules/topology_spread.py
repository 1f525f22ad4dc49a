"""Topology spread: no domain may get too many more of the selected pods than the emptiest has."""

from collections.abc import Hashable, Iterator, Sequence

from tenon_model.pod import PodRules, PodSet, Spread
from tenon_model.requirement import Requirement
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates, TopologyDomains
from tenon_solver.rules.counts import NEW_NODE, DomainCounts, SelectedPods
from tenon_solver.rules.inter_pod_rule import REQUIRED, InterPodRule, RuleCompiler


class TopologySpread(InterPodRule):
    """One topology spread constraint of the owner."""

    skew: int
    domains: list[str]  # Empty if the emptiest domain always counts as having no pods.
    reason = "TopologySpreadNotMet"
    balances = True

    @property
    def max_skew(self) -> int:
        return self.skew

    @property
    def balanced_domains(self) -> Sequence[str]:
        return self.domains

    def admits(self, counts: DomainCounts, domain: str | None) -> bool:
        if domain is None:
            return False
        by_domain = counts[self.counted]
        excess = by_domain.get(domain, 0) + self.counts_owner - self.skew
        return excess <= 0 or (
            0 < len(self.domains) <= len(by_domain) and excess <= min(by_domain.values())
        )

    def open_offers(self, counts: DomainCounts, hostname: str) -> BitSet:
        offers = super().open_offers(counts, hostname)
        if hostname == NEW_NODE and self.counted.daemons + self.counts_owner > self.skew:
            return offers & ~self.counted.daemon_offers
        return offers

    def objection(self, counts: DomainCounts, domain: str | None) -> str:
        key, per_host = self.counted.topology.key, self.counted.per_host
        if domain is None:
            return f"the pod's topology spread needs the node label {key}"
        by_domain = counts[self.counted]
        emptiest = min(self.domains, key=lambda each: by_domain.get(each, 0), default=None)
        if emptiest:
            least = f"{emptiest} has {by_domain.get(emptiest, 0)}"
        elif self.domains or per_host:
            least = "the emptiest counts as 0"
        else:
            least = "there are fewer domains than minDomains"
        place = "that node" if per_host else f"{key}={domain}"
        return (
            f"the pod's topology spread over {key} allows a skew of {self.skew}, "
            f"but {place} has {by_domain.get(domain, 0)} and {least}"
        )


class TopologySpreadCompiler(RuleCompiler):
    """Makes a rule for each constraint. A `ScheduleAnyway` constraint is a preference."""

    def __init__(self, candidates: Candidates, selected: SelectedPods) -> None:
        super().__init__(candidates, selected)
        self._topologies: dict[Hashable, TopologyDomains] = {}

    def own_rules(self, spec: PodRules) -> Iterator[InterPodRule]:
        for spread in spec.spreads:
            # A required spread sees only the nodes that have the keys of all the pod's others.
            keys = tuple(each.key for each in spec.spreads)
            yield self._rule(spread, REQUIRED, self._topology(spread, spec, keys))
        for each in spec.preferences:
            if each.spread:
                yield self._rule(each.spread, each.weight, self._topology(each.spread, spec, ()))

    def _rule(self, spread: Spread, weight: int, topology: TopologyDomains) -> TopologySpread:
        # Unlike affinity, kube-scheduler's spread counts nothing under an empty selector.
        pods = spread.pods if spread.pods.selector else PodSet(None)
        counted = self.selected.counted((pods,), topology, terminating=False)
        # A per-host key has no list of domains, which is right while an empty node can be added.
        domains = list(topology.domains)
        if topology.per_host and not topology.scope & self.candidates.offers:
            hostnames = self.candidates.values(topology.key)
            domains = [name for name, nodes in hostnames.items() if nodes & topology.scope]
        if len(domains) < spread.min_domains:
            domains = []
        return TopologySpread(spread.max_skew, domains, counted=counted, weight=weight)

    def _topology(self, spread: Spread, spec: PodRules, keys: tuple[str, ...]) -> TopologyDomains:
        """Returns the domains of the nodes that have `keys` and pass the spread's node policies."""
        choices = spec.node_choices if spread.honors_node_affinity else ()
        tolerations = spec.tolerations if spread.honors_taints else None
        identity = spread.key, keys, choices, tolerations
        if identity not in self._topologies:
            candidates = self.candidates
            scope = candidates.choosing(choices)
            scope &= candidates.meeting(Requirement.of(key, "Exists") for key in keys)
            if tolerations is not None:
                scope &= candidates.tolerated(tolerations)
            self._topologies[identity] = candidates.topology(spread.key, scope)
        return self._topologies[identity]
