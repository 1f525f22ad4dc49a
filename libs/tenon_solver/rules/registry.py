"""Lists every scheduling rule, and applies them all to a pod.

Both lists are in the order in which an explanation tries the rules.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tenon_model.pod import PodRules, PodShape
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules import node_affinity, node_status, taints, volumes
from tenon_solver.rules.counts import CountedPods, SelectedPods
from tenon_solver.rules.host_ports import HostPortCompiler
from tenon_solver.rules.inter_pod_rule import InterPodRule, RuleCompiler
from tenon_solver.rules.node_rule import Filter, NodeRule
from tenon_solver.rules.pod_affinity import PodAffinityCompiler
from tenon_solver.rules.pod_anti_affinity import PodAntiAffinityCompiler
from tenon_solver.rules.topology_spread import TopologySpreadCompiler

NODE_RULES: list[NodeRule[Any]] = [node_status.RULE, node_affinity.RULE, taints.RULE, volumes.RULE]

COMPILERS: list[type[RuleCompiler]] = [
    HostPortCompiler,
    PodAffinityCompiler,
    PodAntiAffinityCompiler,
    TopologySpreadCompiler,
]


class NodeRules:
    """Applies the node rules, once for all the pods that they cannot tell apart."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._passing: dict[Hashable, BitSet] = {}

    def filters(self, spec: PodRules) -> Iterator[Filter]:
        for rule in NODE_RULES:
            yield from rule.filters(self._candidates, rule.reads(spec))

    def passing(self, spec: PodRules) -> BitSet:
        """Returns the candidates that pass every filter."""
        key = tuple([rule.reads(spec) for rule in NODE_RULES])
        if (passing := self._passing.get(key)) is None:
            passing = self._candidates.every
            for each in self.filters(spec):
                passing &= each.passing
            self._passing[key] = passing
        return passing


class SelectedBy(NamedTuple):
    """All that a pod's namespace and labels mean to the inter-pod rules."""

    counted_in: tuple[CountedPods, ...]
    imposed: tuple[tuple[InterPodRule, ...], ...]  # By compiler.


class InterPodRules:
    """The inter-pod rules of all the pending pods.

    It takes every spec at once, because any pod's rules may select any other pod.
    """

    def __init__(self, candidates: Candidates, specs: Iterable[PodRules]) -> None:
        self._selected = SelectedPods(candidates)
        self._compilers = [each(candidates, self._selected) for each in COMPILERS]
        self._own: dict[PodRules, Sequence[tuple[InterPodRule, ...]]] = {
            spec: [tuple(each.own_rules(spec)) for each in self._compilers] for spec in specs
        }
        for shape, offers in candidates.offer_index.daemons:
            self._count_daemon(shape, offers)

    def selected_by(self, shape: PodShape) -> SelectedBy:
        imposed = tuple([tuple(each.imposed_on(shape)) for each in self._compilers])
        return SelectedBy(self._selected.selecting(shape), imposed)

    def counted_in(self, spec: PodRules, selecting: Iterable[CountedPods]) -> list[CountedPods]:
        """Returns all the counts that include a pod, given those that select it by its labels."""
        found = list(selecting)
        for each in self._compilers:
            found += each.counted_in(spec)
        return list(dict.fromkeys(found))

    def rules_for(self, spec: PodRules, selected_by: SelectedBy) -> list[InterPodRule]:
        """Returns the required and preferred rules that a pod owns."""
        return [
            replace(rule, counts_owner=True) if rule.counted in selected_by.counted_in else rule
            for own, imposed in zip(self._own[spec], selected_by.imposed, strict=True)
            for rule in own + imposed
        ]

    def _count_daemon(self, shape: PodShape, offers: BitSet) -> None:
        spec = replace(shape.rules, preferences=())
        for each in self._compilers:
            each.expect_daemon(spec)
        for counted in self.counted_in(spec, self._selected.selecting(shape)):
            if running := offers & counted.topology.scope:
                counted.daemon_offers |= running
                counted.daemons += 1
