"""Topology spread: no domain may get too many more of the selected pods than the emptiest has."""

from collections.abc import Iterator, Sequence

from tenon_model.pod import PodRules, PodSet, Spread
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates, TopologyDomains
from tenon_solver.rules.counts import NEW_NODE, DomainCounts, SelectedPods
from tenon_solver.rules.inter_pod_rule import REQUIRED, InterPodRule, RuleCompiler
from tenon_solver.spread_scope import SpreadScope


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
        self._topologies: dict[SpreadScope, TopologyDomains] = {}

    def own_rules(self, spec: PodRules) -> Iterator[InterPodRule]:
        for spread in spec.spreads:
            yield self._rule(spread, REQUIRED, SpreadScope.of(spread, spec, required=True))
        for each in spec.preferences:
            if soft := each.spread:
                yield self._rule(soft, each.weight, SpreadScope.of(soft, spec, required=False))

    def _rule(self, spread: Spread, weight: int, scope: SpreadScope) -> TopologySpread:
        if scope not in self._topologies:
            self._topologies[scope] = self.candidates.topology(
                scope.key, scope.within(self.candidates)
            )
        topology = self._topologies[scope]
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
