"""No two pods on a node may use the same host port."""

from collections.abc import Iterable, Iterator

from tenon_model import labels
from tenon_model.pod import HostPort, PodRules
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules.counts import CountedPods, DomainCounts, SelectedPods
from tenon_solver.rules.inter_pod_rule import Exclusion, InterPodRule, RuleCompiler


class HostPortRule(Exclusion):
    """One host port of the owner. It counts the pods whose ports clash with that one."""

    port: HostPort
    reason = "HostPortTaken"

    def objection(self, counts: DomainCounts, domain: str | None) -> str:
        return f"host port {self.port.number}/{self.port.protocol} is taken"


class HostPortCompiler(RuleCompiler):
    """Makes a rule for each host port, and counts a pod under every port that it clashes with."""

    def __init__(self, candidates: Candidates, selected: SelectedPods) -> None:
        super().__init__(candidates, selected)
        self._clashing: dict[HostPort, CountedPods] = {}

    def own_rules(self, spec: PodRules) -> Iterator[InterPodRule]:
        for port in spec.ports:
            if port not in self._clashing:
                in_use = self.candidates.cluster.pod_index.ports.items()
                running = {row: 1 for other, rows in in_use if port.clashes(other) for row in rows}
                topology = self.candidates.topology(labels.NODE_NAME)
                self._clashing[port] = CountedPods(topology, running, exclusive=True)
            yield HostPortRule(port, counted=self._clashing[port])

    def counted_in(self, spec: PodRules) -> Iterable[CountedPods]:
        if not spec.ports:
            return ()
        return (each for port, each in self._clashing.items() if any(map(port.clashes, spec.ports)))
