"""Builds the tallies that the waiting pods' rules read, counted from the running cluster."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tenon_model import labels
from tenon_model.pod import AffinityTerm, HostPort, PodRules, PodSet, PodShape, Spread
from tenon_model.requirement import Requirement
from tenon_model.selectors import SelectorIndex, picks
from tenon_solver.cluster.candidates import Candidates, TopologyDomains
from tenon_solver.cluster.pod_index import ByRow
from tenon_solver.rules.inter_pod import (
    DomainCounts,
    ExistingAntiAffinity,
    HostPortRule,
    InterPodRule,
    PodAffinity,
    PodAntiAffinity,
    TopologySpread,
)

REQUIRED = 1000
"""The weight of a rule that never gives way. Preferences weigh 100 at most."""


class Weighted(NamedTuple):
    weight: int
    rule: InterPodRule


class _Watch(NamedTuple):
    sets: tuple[PodSet, ...]
    counts: DomainCounts


class _WeightedTerm(NamedTuple):
    term: AffinityTerm
    weight: int


class SelectedBy(NamedTuple):
    """What a pod's namespace and labels make it to other pods' rules."""

    counted: tuple[DomainCounts, ...]
    avoided_by: tuple[_WeightedTerm, ...]


class InterPodRules:
    """Every spec must be named up front, so that each pod's standing is complete."""

    def __init__(self, candidates: Candidates, specs: Mapping[PodRules, int]) -> None:
        """`specs` has the least weight of preference that counts for each."""
        self._candidates, self._lightest = candidates, specs
        self._pod_index = candidates.cluster.pod_index
        self._namespaces = candidates.cluster.setup.namespaces
        self._watched: dict[tuple[tuple[PodSet, ...], TopologyDomains, bool], DomainCounts] = {}
        self._watches: SelectorIndex[_Watch] = SelectorIndex()
        self._term_owners: dict[_WeightedTerm, DomainCounts] = {}
        self._terms: SelectorIndex[_WeightedTerm] = SelectorIndex()
        self._ports: dict[HostPort, DomainCounts] = {}
        self._topologies: dict[object, TopologyDomains] = {}
        self._read = {spec: self._counts_for(spec) for spec in specs}
        for shape, offers in candidates.offer_index.daemons:
            self._count_daemon(shape, offers)

    def selected_by(self, shape: PodShape) -> SelectedBy:
        spaces = self._namespaces
        counted = []
        for sets, counts in self._watches.candidates(shape):
            if picks(sets[0], shape, spaces) and all(picks(x, shape, spaces) for x in sets[1:]):
                counted.append(counts)
        terms = self._terms.candidates(shape)
        if self._pod_index.anti_affinity:
            terms += (
                _WeightedTerm(term, REQUIRED) for term in self._pod_index.terms_against(shape)
            )
        against = (each for each in dict.fromkeys(terms) if picks(each.term.pods, shape, spaces))
        return SelectedBy(tuple(counted), tuple(against) if terms else ())

    def counted_in(self, spec: PodRules, selected_by: SelectedBy) -> list[DomainCounts]:
        if not (spec.ports or spec.anti_affinity or spec.preferences):
            return list(selected_by.counted)
        clashing = (t for port, t in self._ports.items() if any(map(port.clashes, spec.ports)))
        repelling = (self._owners_of(each) for each in self._anti_affinity(spec))
        return list(dict.fromkeys((*selected_by.counted, *clashing, *repelling)))

    def rules_for(self, spec: PodRules, selected_by: SelectedBy) -> list[Weighted]:
        """In the order in which a refusal names them."""
        affinities, avoided, spreads = self._read[spec]
        counted = selected_by.counted
        rules = [Weighted(REQUIRED, HostPortRule(self._ports[port], port)) for port in spec.ports]
        for weight, terms, all_counts in affinities:
            for term, counts in zip(terms, all_counts, strict=True):
                rules.append(
                    Weighted(weight, PodAffinity(counts, all_counts, term.pods, counts in counted))
                )
        for each, counts in avoided:
            rules.append(
                Weighted(
                    each.weight, PodAntiAffinity(counts, self._owners_of(each), each.term.pods)
                )
            )
        for each in selected_by.avoided_by:
            rules.append(
                Weighted(each.weight, ExistingAntiAffinity(self._owners_of(each), each.term.pods))
            )
        for weight, spread, counts in spreads:
            rules.append(
                Weighted(
                    weight, TopologySpread(counts, spread, counts in counted, self._candidates)
                )
            )
        return rules

    def _counts_for(
        self, spec: PodRules
    ) -> tuple[
        list[tuple[int, tuple[AffinityTerm, ...], list[DomainCounts]]],
        list[tuple[_WeightedTerm, DomainCounts]],
        list[tuple[int, Spread, DomainCounts]],
    ]:
        preferences = [each for each in spec.preferences if each.weight >= self._lightest[spec]]
        for port in spec.ports:
            self._port(port)
        groups = [(REQUIRED, spec.affinity)] if spec.affinity else []
        groups += [(each.weight, (each.affinity,)) for each in preferences if each.affinity]
        affinities = [
            # One pod must match every term, so each tally counts only such pods.
            (weight, terms, [self._watch(tuple(t.pods for t in terms), term.key) for term in terms])
            for weight, terms in groups
        ]
        avoided = []
        for each in self._anti_affinity(spec):
            self._terms.add(each.term.pods, each)
            avoided.append((each, self._watch((each.term.pods,), each.term.key)))
        keys = tuple(each.key for each in spec.spreads)
        spreads = [(REQUIRED, each, self._spread(each, spec, keys)) for each in spec.spreads]
        for preference in preferences:
            if preference.spread:
                spreads.append(
                    (
                        preference.weight,
                        preference.spread,
                        self._spread(preference.spread, spec, ()),
                    )
                )
        return affinities, avoided, spreads

    def _anti_affinity(self, spec: PodRules) -> Iterator[_WeightedTerm]:
        for term in spec.anti_affinity:
            yield _WeightedTerm(term, REQUIRED)
        for each in spec.preferences:
            if each.anti_affinity and each.weight >= self._lightest[spec]:
                yield _WeightedTerm(each.anti_affinity, each.weight)

    def _spread(self, spread: Spread, spec: PodRules, keys: tuple[str, ...]) -> DomainCounts:
        """A spread sees only nodes that have the keys of all the pod's required spreads."""
        choices = spec.node_choices if spread.honors_node_affinity else ()
        tolerations = spec.tolerations if spread.honors_taints else None
        identity = spread.key, keys, choices, tolerations
        if identity not in self._topologies:
            candidates = self._candidates
            scope = candidates.choosing(choices) & candidates.meeting(
                Requirement.of(k, "Exists") for k in keys
            )
            if tolerations is not None:
                scope &= candidates.tolerated(tolerations)
            self._topologies[identity] = candidates.topology(spread.key, scope)
        # Unlike affinity, kube-scheduler's spread counts nothing under an empty selector.
        pods = spread.pods if spread.pods.selector else PodSet(None)
        return self._counts((pods,), self._topologies[identity], terminating=False)

    def _watch(self, sets: tuple[PodSet, ...], key: str) -> DomainCounts:
        return self._counts(
            sets, self._candidates.topology(key, self._candidates.every), terminating=True
        )

    def _counts(
        self, sets: tuple[PodSet, ...], topology: TopologyDomains, *, terminating: bool
    ) -> DomainCounts:
        identity = sets, topology, terminating
        if identity not in self._watched:
            running = self._pod_index.matching(sets, self._namespaces, terminating=terminating)
            counts = self._watched[identity] = DomainCounts(
                topology, self._by_domain(topology, running)
            )
            self._watches.add(sets[0], _Watch(sets, counts))
        return self._watched[identity]

    def _owners_of(self, weighted: _WeightedTerm) -> DomainCounts:
        if weighted not in self._term_owners:
            term, weight = weighted
            topology = self._candidates.topology(term.key, self._candidates.every)
            running = self._pod_index.anti_affinity.get(term, {}) if weight == REQUIRED else {}
            self._term_owners[weighted] = DomainCounts(
                topology, self._by_domain(topology, running), exclusive=True
            )
        return self._term_owners[weighted]

    def _port(self, port: HostPort) -> None:
        if port not in self._ports:
            topology = self._candidates.topology(labels.NODE_NAME, self._candidates.every)
            taken = (rows for other, rows in self._pod_index.ports.items() if port.clashes(other))
            running = {row: 1 for rows in taken for row in rows}
            self._ports[port] = DomainCounts(
                topology, self._by_domain(topology, running), exclusive=True
            )

    def _count_daemon(self, shape: PodShape, offers: int) -> None:
        for term in shape.rules.anti_affinity:
            self._terms.add(term.pods, _WeightedTerm(term, REQUIRED))
        spec = PodRules(ports=shape.rules.ports, anti_affinity=shape.rules.anti_affinity)
        for counts in self.counted_in(spec, self.selected_by(shape)):
            if offers & counts.topology.scope:
                counts.daemon_offers |= offers & counts.topology.scope
                counts.daemons += 1

    def _by_domain(self, topology: TopologyDomains, running: ByRow) -> dict[str, int]:
        by_domain: dict[str, int] = {}
        for row, count in running.items():
            if (domain := topology.domain_at(row + self._candidates.first_node)) is not None:
                by_domain[domain] = by_domain.get(domain, 0) + count
        return by_domain
