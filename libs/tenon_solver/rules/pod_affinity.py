"""Pod affinity: a pod must, or prefers to, share a domain with a pod that its terms select."""

from collections.abc import Iterator, Sequence

from tenon_model.pod import AffinityTerm, PodRules, PodSet
from tenon_solver.bits import BitSet
from tenon_solver.rules.counts import CountedPods, DomainCounts
from tenon_solver.rules.inter_pod_rule import REQUIRED, InterPodRule, RuleCompiler, describe_pods


class PodAffinity(InterPodRule):
    """One affinity term of the owner.

    As in kube-scheduler, an owner that matches its own terms may go anywhere while no pod does.
    """

    pods: PodSet
    all_terms: list[CountedPods]  # What this term counts, and the terms that go with it.
    reason = "PodAffinityNotMet"
    attracts = True

    def admits(self, counts: DomainCounts, domain: str | None) -> bool:
        if domain is None or domain in counts[self.counted]:
            return domain is not None
        return self.counts_owner and not any(counts[t] or t.daemon_offers for t in self.all_terms)

    def objection(self, counts: DomainCounts, domain: str | None) -> str:
        if domain is None:
            return f"the pod's affinity needs the node label {self.counted.topology.key}"
        place = self.describe_domain(domain)
        return f"the pod's affinity needs {describe_pods(self.pods)}, and none is {place}"

    def allowing_for_daemons(self, admitted: BitSet) -> BitSet:
        return admitted | self.counted.daemon_offers & self.counted.topology.scope


class PodAffinityCompiler(RuleCompiler):
    """Makes a rule for each required and each preferred affinity term."""

    def own_rules(self, spec: PodRules) -> Iterator[InterPodRule]:
        if spec.affinity:
            yield from self._together(spec.affinity, REQUIRED)
        for each in spec.preferences:
            if each.affinity:
                yield from self._together([each.affinity], each.weight)

    def _together(self, terms: Sequence[AffinityTerm], weight: int) -> Iterator[InterPodRule]:
        """A single pod must match all the terms, so each term counts only the pods that do."""
        sets = tuple(term.pods for term in terms)
        all_terms = [
            self.selected.counted(sets, self.candidates.topology(term.key), terminating=True)
            for term in terms
        ]
        for term, counted in zip(terms, all_terms, strict=True):
            yield PodAffinity(term.pods, all_terms, counted=counted, weight=weight)
