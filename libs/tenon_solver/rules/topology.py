"""Builds the tallies that the waiting pods' rules read, counted from the running cluster."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tenon_model import labels
from tenon_model.pod import AffinityTerm, HostPort, PodRules, PodSet, PodShape, Spread
from tenon_model.requirement import Requirement
from tenon_model.selectors import SelectorIndex, picks
from tenon_solver.cluster.candidates import Facet, Sites
from tenon_solver.cluster.pod_index import BySlot
from tenon_solver.rules.inter_pod import Avoids, Near, PortFree, Repelled, Rule, Skew, Tally

REQUIRED = 1000
"""The weight of a rule that never gives way. Preferences weigh 100 at most."""


class Weighted(NamedTuple):
    weight: int
    rule: Rule


class _Watch(NamedTuple):
    sets: tuple[PodSet, ...]
    tally: Tally


class _Repeller(NamedTuple):
    term: AffinityTerm
    weight: int


class Standing(NamedTuple):
    """What a pod's namespace and labels make it to other pods' rules."""

    counted: tuple[Tally, ...]
    repelled_by: tuple[_Repeller, ...]


class Topology:
    """Every spec must be named up front, so that each pod's standing is complete."""

    def __init__(self, sites: Sites, specs: Mapping[PodRules, int]) -> None:
        """`specs` has the least weight of preference that counts for each."""
        self._sites, self._lightest = sites, specs
        self._residents = sites.cluster.residents
        self._namespaces = sites.cluster.setup.namespaces
        self._watched: dict[tuple[tuple[PodSet, ...], Facet, bool], Tally] = {}
        self._watches: SelectorIndex[_Watch] = SelectorIndex()
        self._repelling: dict[_Repeller, Tally] = {}
        self._repellers: SelectorIndex[_Repeller] = SelectorIndex()
        self._ports: dict[HostPort, Tally] = {}
        self._facets: dict[object, Facet] = {}
        self._read = {spec: self._tallies_for(spec) for spec in specs}
        for shape, offers in sites.market.daemons:
            self._count_daemon(shape, offers)

    def standing(self, shape: PodShape) -> Standing:
        spaces = self._namespaces
        counted = []
        for sets, tally in self._watches.candidates(shape):
            if picks(sets[0], shape, spaces) and all(picks(x, shape, spaces) for x in sets[1:]):
                counted.append(tally)
        repellers = self._repellers.candidates(shape)
        if self._residents.repellers:
            repellers += (
                _Repeller(term, REQUIRED) for term in self._residents.terms_against(shape)
            )
        against = (
            each for each in dict.fromkeys(repellers) if picks(each.term.pods, shape, spaces)
        )
        return Standing(tuple(counted), tuple(against) if repellers else ())

    def counted_in(self, spec: PodRules, standing: Standing) -> list[Tally]:
        if not (spec.ports or spec.anti_affinity or spec.preferences):
            return list(standing.counted)
        clashing = (t for port, t in self._ports.items() if any(map(port.clashes, spec.ports)))
        repelling = (self._repeller(each) for each in self._anti_affinity(spec))
        return list(dict.fromkeys((*standing.counted, *clashing, *repelling)))

    def rules_for(self, spec: PodRules, standing: Standing) -> list[Weighted]:
        """In the order in which a refusal names them."""
        near, avoided, spreads = self._read[spec]
        counted = standing.counted
        rules = [Weighted(REQUIRED, PortFree(self._ports[port], port)) for port in spec.ports]
        for weight, terms, tallies in near:
            for term, tally in zip(terms, tallies, strict=True):
                rules.append(Weighted(weight, Near(tally, tallies, term.pods, tally in counted)))
        for each, tally in avoided:
            rules.append(Weighted(each.weight, Avoids(tally, self._repeller(each), each.term.pods)))
        for each in standing.repelled_by:
            rules.append(Weighted(each.weight, Repelled(self._repeller(each), each.term.pods)))
        for weight, spread, tally in spreads:
            rules.append(Weighted(weight, Skew(tally, spread, tally in counted, self._sites)))
        return rules

    def _tallies_for(
        self, spec: PodRules
    ) -> tuple[
        list[tuple[int, tuple[AffinityTerm, ...], list[Tally]]],
        list[tuple[_Repeller, Tally]],
        list[tuple[int, Spread, Tally]],
    ]:
        wishes = [each for each in spec.preferences if each.weight >= self._lightest[spec]]
        for port in spec.ports:
            self._port(port)
        groups = [(REQUIRED, spec.affinity)] if spec.affinity else []
        groups += [(each.weight, (each.affinity,)) for each in wishes if each.affinity]
        near = [
            # One pod must match every term, so each tally counts only such pods.
            (weight, terms, [self._watch(tuple(t.pods for t in terms), term.key) for term in terms])
            for weight, terms in groups
        ]
        avoided = []
        for each in self._anti_affinity(spec):
            self._repellers.add(each.term.pods, each)
            avoided.append((each, self._watch((each.term.pods,), each.term.key)))
        keys = tuple(each.key for each in spec.spreads)
        spreads = [(REQUIRED, each, self._spread(each, spec, keys)) for each in spec.spreads]
        for wish in wishes:
            if wish.spread:
                spreads.append((wish.weight, wish.spread, self._spread(wish.spread, spec, ())))
        return near, avoided, spreads

    def _anti_affinity(self, spec: PodRules) -> Iterator[_Repeller]:
        for term in spec.anti_affinity:
            yield _Repeller(term, REQUIRED)
        for each in spec.preferences:
            if each.anti_affinity and each.weight >= self._lightest[spec]:
                yield _Repeller(each.anti_affinity, each.weight)

    def _spread(self, spread: Spread, spec: PodRules, keys: tuple[str, ...]) -> Tally:
        """A spread sees only nodes that have the keys of all the pod's required spreads."""
        choices = spec.node_choices if spread.honors_node_affinity else ()
        tolerations = spec.tolerations if spread.honors_taints else None
        identity = spread.key, keys, choices, tolerations
        if identity not in self._facets:
            sites = self._sites
            scope = sites.choosing(choices) & sites.meeting(
                Requirement.of(k, "Exists") for k in keys
            )
            if tolerations is not None:
                scope &= sites.tolerated(tolerations)
            self._facets[identity] = sites.facet(spread.key, scope)
        # Unlike affinity, kube-scheduler's spread counts nothing under an empty selector.
        pods = spread.pods if spread.pods.selector else PodSet(None)
        return self._tally((pods,), self._facets[identity], terminating=False)

    def _watch(self, sets: tuple[PodSet, ...], key: str) -> Tally:
        return self._tally(sets, self._sites.facet(key, self._sites.every), terminating=True)

    def _tally(self, sets: tuple[PodSet, ...], facet: Facet, *, terminating: bool) -> Tally:
        identity = sets, facet, terminating
        if identity not in self._watched:
            running = self._residents.matching(sets, self._namespaces, terminating=terminating)
            tally = self._watched[identity] = Tally(facet, self._by_domain(facet, running))
            self._watches.add(sets[0], _Watch(sets, tally))
        return self._watched[identity]

    def _repeller(self, repeller: _Repeller) -> Tally:
        if repeller not in self._repelling:
            term, weight = repeller
            facet = self._sites.facet(term.key, self._sites.every)
            running = self._residents.repellers.get(term, {}) if weight == REQUIRED else {}
            self._repelling[repeller] = Tally(
                facet, self._by_domain(facet, running), exclusive=True
            )
        return self._repelling[repeller]

    def _port(self, port: HostPort) -> None:
        if port not in self._ports:
            facet = self._sites.facet(labels.NODE_NAME, self._sites.every)
            held = (slots for other, slots in self._residents.ports.items() if port.clashes(other))
            running = {slot: 1 for slots in held for slot in slots}
            self._ports[port] = Tally(facet, self._by_domain(facet, running), exclusive=True)

    def _count_daemon(self, shape: PodShape, offers: int) -> None:
        for term in shape.rules.anti_affinity:
            self._repellers.add(term.pods, _Repeller(term, REQUIRED))
        spec = PodRules(ports=shape.rules.ports, anti_affinity=shape.rules.anti_affinity)
        for tally in self.counted_in(spec, self.standing(shape)):
            if offers & tally.facet.scope:
                tally.daemon_offers |= offers & tally.facet.scope
                tally.daemons += 1

    def _by_domain(self, facet: Facet, running: BySlot) -> dict[str, int]:
        counts: dict[str, int] = {}
        for slot, count in running.items():
            if (domain := facet.domain_at(slot + self._sites.first_node)) is not None:
                counts[domain] = counts.get(domain, 0) + count
        return counts
