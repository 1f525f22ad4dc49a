"""Pod anti-affinity: a pod may not share a domain with a pod that its terms select.

It applies both ways. A term keeps the pod that has it away from the pods that it selects, and keeps
those pods away from the pod that has it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tenon_model.pod import AffinityTerm, PodRules, PodSet, PodShape
from tenon_model.selectors import SelectorIndex, picks
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules.counts import CountedPods, DomainCounts, SelectedPods
from tenon_solver.rules.inter_pod_rule import (
    REQUIRED,
    Exclusion,
    InterPodRule,
    RuleCompiler,
    describe_pods,
)


class PodAntiAffinity(Exclusion):
    """One anti-affinity term of the owner. It counts the pods that the term selects."""

    pods: PodSet
    with_term: CountedPods  # The pods that have this term.
    reason = "OwnAntiAffinityConflict"

    @property
    def exclusive_pods(self) -> CountedPods:
        return self.with_term

    def objection(self, counts: DomainCounts, domain: str | None) -> str:
        place = self.describe_domain(domain)
        return f"the pod's anti-affinity avoids {describe_pods(self.pods)}, and one is {place}"


class ExistingAntiAffinity(Exclusion):
    """A term of other pods that selects the owner. It counts the pods that have the term."""

    pods: PodSet
    reason = "ExistingPodAntiAffinityConflict"
    imposed = True

    def objection(self, counts: DomainCounts, domain: str | None) -> str:
        place = self.describe_domain(domain)
        return f"a pod {place} has anti-affinity to {describe_pods(self.pods)}"


class _WeightedTerm(NamedTuple):
    term: AffinityTerm
    weight: int


class PodAntiAffinityCompiler(RuleCompiler):
    """Makes two rules of each term: one for the pods that have it, one for those it selects."""

    def __init__(self, candidates: Candidates, selected: SelectedPods) -> None:
        super().__init__(candidates, selected)
        self._pod_index = candidates.cluster.pod_index
        self._namespaces = candidates.cluster.setup.namespaces
        self._planned: SelectorIndex[_WeightedTerm] = SelectorIndex()
        self._imposed: dict[_WeightedTerm, ExistingAntiAffinity] = {}

    def own_rules(self, spec: PodRules) -> Iterator[InterPodRule]:
        for each in _terms_of(spec):
            term, weight = each
            self._planned.add(term.pods, each)
            topology = self.candidates.topology(term.key)
            counted = self.selected.counted((term.pods,), topology, terminating=True)
            with_term = self._imposed_by(each).counted
            yield PodAntiAffinity(term.pods, with_term, counted=counted, weight=weight)

    def expect_daemon(self, spec: PodRules) -> None:
        for each in _terms_of(spec):
            self._planned.add(each.term.pods, each)

    def imposed_on(self, shape: PodShape) -> Sequence[InterPodRule]:
        terms = self._planned.candidates(shape)
        if self._pod_index.anti_affinity:
            terms += (_WeightedTerm(t, REQUIRED) for t in self._pod_index.terms_against(shape))
        if not terms:
            return ()
        spaces = self._namespaces
        return [
            self._imposed_by(t) for t in dict.fromkeys(terms) if picks(t.term.pods, shape, spaces)
        ]

    def counted_in(self, spec: PodRules) -> list[CountedPods]:
        return [self._imposed_by(each).counted for each in _terms_of(spec)]

    def _imposed_by(self, weighted: _WeightedTerm) -> ExistingAntiAffinity:
        if weighted not in self._imposed:
            term, weight = weighted
            running = self._pod_index.anti_affinity.get(term, {}) if weight == REQUIRED else {}
            counted = CountedPods(self.candidates.topology(term.key), running, exclusive=True)
            self._imposed[weighted] = ExistingAntiAffinity(
                term.pods, counted=counted, weight=weight
            )
        return self._imposed[weighted]


def _terms_of(spec: PodRules) -> Iterator[_WeightedTerm]:
    for term in spec.anti_affinity:
        yield _WeightedTerm(term, REQUIRED)
    for each in spec.preferences:
        if each.anti_affinity:
            yield _WeightedTerm(each.anti_affinity, each.weight)
