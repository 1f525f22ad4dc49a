"""Chooses the zone, or other shared domain, of each pod whose rules depend on it.

It walks over the tallies alone, with no nodes in sight. The order of the walk is an order in which
those pods can be bound.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, zip_longest

import numpy as np

from tenon_solver.bits import EVERYTHING, lowest, to_flags
from tenon_solver.cluster.candidates import Size, TopologyDomains
from tenon_solver.draft.plan_draft import BindingRun
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.inter_pod import (
    DomainCounts,
    Exclusion,
    ExistingAntiAffinity,
    InterPodRule,
    PodAffinity,
    TopologySpread,
)
from tenon_solver.search.host_counters import (
    UNCAPPED,
    Counters,
    PodBatch,
    SpreadCounts,
    is_anchored,
)

_MOST_PODS_TO_REBALANCE = 800  # A quota keeps lots from merging, and pays only in a small batch.

Domains = dict[TopologyDomains, str | None]
_CellRoom = tuple[int, int, tuple[float, ...] | None]  # A cell's `reachable`, `free` and `rank`.


@dataclass(eq=False, slots=True)
class _Cell:
    """One domain for each facet that a class depends on."""

    domains: Domains
    batch: PodBatch
    reachable: int
    missed: list[bool]  # For each wish; a rule's entry is filled in at each step.
    free: int  # How many more of these pods the existing nodes here can hold.
    rank: tuple[float, ...] | None  # Of the best offer, if there is one.


@dataclass(eq=False, slots=True)
class _PendingClass:
    pods: PodClass
    left: int
    cells: list[_Cell]
    rules: list[InterPodRule]
    counted: list[DomainCounts]
    alone: TopologySpread | None = None  # Its only shared rule, if no other class has a part in it.
    preferences: list[tuple[int, InterPodRule]] = field(default_factory=list)


def is_live(counts: DomainCounts, demand: Demand) -> bool:
    """Whether it matters in which shared domain this plan's pods are counted."""
    owners = demand.owners.get(counts)
    if counts.topology.per_host or not owners:
        return False
    rule = demand.first_reader(counts)
    if isinstance(rule, TopologySpread):
        return True
    if all(isinstance(each, PodAffinity) for _, each in owners):
        return not (isinstance(rule, PodAffinity) and is_anchored(rule, demand))
    return bool(demand.counted_profiles.get(counts))


def needs_pins(profile: Profile, demand: Demand, live: set[DomainCounts]) -> bool:
    """A pod that a spread merely counts needs no pin: it is bound after the spread's owners."""
    return any(each in live for each in profile.read) or any(
        each in live and not demand.is_spread(each) for each in profile.counted
    )


class DomainAssigner:
    def __init__(
        self, demand: Demand, counters: Counters, live: set[DomainCounts], maximize_pods: bool
    ) -> None:
        self.batches: list[PodBatch] = []
        self.loosened: list[PodBatch] = []  # To be bound after the walk.
        self._demand, self._counters, self._live, self._maximize_pods = (
            demand,
            counters,
            live,
            maximize_pods,
        )
        self._steps: list[PodBatch] = []
        self._loners: list[_PendingClass] = []
        self._partitions: dict[tuple[TopologyDomains, ...], list[tuple[Domains, int]]] = {}
        self._cell_rooms: dict[tuple[Size, int, int], _CellRoom] = {}
        self._followers: dict[DomainCounts, list[_PendingClass]] = defaultdict(list)

    def pin(self, per_domain: dict[PodClass, int]) -> None:
        classes = [self._pending_class(pods, count) for pods, count in per_domain.items()]
        classes.sort(key=lambda each: (-each.pods.priority, len(each.cells)))
        for pending in classes:
            for rule in (*pending.rules, *(rule for _, rule in pending.preferences)):
                if isinstance(rule, PodAffinity):
                    self._followers[rule.counts].append(pending)
        # A pod that only prefers company would settle before its company does.
        classes.sort(
            key=lambda each: any(isinstance(rule, PodAffinity) for _, rule in each.preferences)
        )
        stuck: dict[DomainCounts, list[_PendingClass]] = defaultdict(list)
        for pending in classes:
            if pending.alone:
                self._pin_alone(pending, pending.alone)
            else:
                self._pin_together(pending, stuck)
            self.batches += [cell.batch for cell in pending.cells]
        for pending in classes:
            self._loosen(pending)

    def runs(self) -> Iterator[BindingRun]:
        """The pinned pods that the packer has placed, in the order of the walk."""
        for pending in self._loners:
            assert pending.alone
            base, topology = pending.alone.counts.base, pending.alone.counts.topology
            starts = [base.get(cell.domains[topology] or "", 0) for cell in pending.cells]
            queues = (
                [None] * (start - min(starts)) + cell.batch.nodes
                for start, cell in zip(starts, pending.cells, strict=True)
            )
            yield BindingRun(
                pending.pods, list(filter(None, chain.from_iterable(zip_longest(*queues))))
            )
        for batch in self._steps:
            if batch.nodes:
                yield BindingRun(batch.pods, [batch.nodes.pop()])

    def _loosen(self, pending: _PendingClass) -> None:
        """Frees pods that were pinned only for the sake of other pods' affinity or anti-affinity.

        One in each domain stays for its followers. The rest may go wherever nothing repels them.
        """
        profile = pending.pods.profile
        if not all(
            isinstance(rule, ExistingAntiAffinity)
            for rule in (*pending.rules, *(r for _, r in pending.preferences))
        ):
            return
        if any(map(self._demand.is_spread, pending.counted)):
            return
        candidates = EVERYTHING
        for rule in (*pending.rules, *(rule for _, rule in pending.preferences)):
            narrower = candidates & rule.open_candidates(self._demand.candidates)
            if rule in pending.rules or self._counters.reachable(
                pending.pods, narrower & profile.candidates
            ):
                candidates = narrower
        staying = any(counts in self._followers for counts in pending.counted)
        batch = PodBatch(pending.pods, self._counters.constraints(pending.pods, candidates))
        for cell in pending.cells:
            freed = max(cell.batch.count - staying, 0)
            cell.batch.count -= freed
            batch.count += freed
        self.loosened.append(batch)

    def _pin_together(
        self, pending: _PendingClass, stuck: dict[DomainCounts, list[_PendingClass]]
    ) -> None:
        """Each pod may unblock a class that is stuck, which then goes first."""
        stack = [pending]
        while stack:
            current = stack[-1]
            if current.left and (cell := self._best_cell(current)):
                self._take(current, cell, 1)
                self._steps.append(cell.batch)
                for counts in current.counted:
                    stack += [each for each in stuck.pop(counts, ()) if each not in stack]
                continue
            stack.pop()
            for rule in current.rules if current.left else ():
                if not isinstance(rule, Exclusion) and current not in stuck[rule.counts]:
                    stuck[rule.counts].append(current)

    def _pin_alone(self, pending: _PendingClass, rule: TopologySpread) -> None:
        """Fills every domain to a level at once, and steps only through what is left over."""
        self._loners.append(pending)
        counts, cells = rule.counts, pending.cells
        domains = [cell.domains[counts.topology] or "" for cell in cells]
        complete = 0 < len(cells) == len(rule.domains) and all(cell.rank for cell in cells)
        if complete and not any(any(cell.missed) for cell in cells):
            per_domain = [counts.by_domain.get(domain, 0) for domain in domains]
            level = _water_level(per_domain, pending.left) - (rule.max_skew - 1)
            for cell, count in zip(cells, per_domain, strict=True):
                self._take(pending, cell, max(level - count, 0))
        while pending.left and (best := self._best_cell(pending)):
            self._take(pending, best, 1)
        if complete and self._demand.pods <= _MOST_PODS_TO_REBALANCE:
            spread = SpreadCounts(
                {each: counts.by_domain.get(each, 0) for each in domains}, rule.max_skew
            )
            for cell, domain in zip(cells, domains, strict=True):
                if cell.missed == cells[0].missed:
                    cell.batch.spread, cell.batch.domain = spread, domain

    def _take(self, pending: _PendingClass, cell: _Cell, count: int) -> None:
        pending.left -= count
        cell.batch.count += count
        cell.free -= count
        for counts in pending.counted:
            counts.add(cell.domains[counts.topology], count)

    def _best_cell(self, pending: _PendingClass) -> _Cell | None:
        best, best_rank = None, None
        for cell in pending.cells:
            if cell.rank is None and cell.free <= 0:
                continue
            for rule in pending.rules:
                if not rule.admits(cell.domains[rule.counts.topology]):
                    break
            else:
                rank = self._rank(pending, cell)
                if best_rank is None or rank < best_rank:
                    best, best_rank = cell, rank
        return best

    def _rank(self, pending: _PendingClass, cell: _Cell) -> tuple[float, ...]:
        missed = cell.missed
        if pending.preferences:
            missed = list(missed)
            for index, rule in pending.preferences:
                missed[index] = not rule.admits(cell.domains[rule.counts.topology])
        tier, *price = cell.rank or (0.0, 0.0)
        imbalance = stranded = sprawl = 0
        for counts in pending.counted if not pending.alone or any(missed) else ():
            domain = cell.domains[counts.topology]
            count = counts.by_domain.get(domain or "", 0)
            if self._demand.is_spread(counts):
                imbalance += count
            elif counts in self._followers:
                stranded += self._stranded(counts, domain, pending)
            else:
                sprawl += not count
        for index, rule in pending.preferences:
            if missed[index] and isinstance(rule, Exclusion):
                imbalance += rule.counts.by_domain.get(cell.domains[rule.counts.topology] or "", 0)
        if self._maximize_pods:
            return stranded, sprawl, imbalance, *missed, cell.free <= 0, tier, *price
        return stranded, *missed, cell.free <= 0, tier, imbalance, sprawl, *price

    def _stranded(self, counts: DomainCounts, domain: str | None, pending: _PendingClass) -> int:
        """How many followers would still have no place, were this domain chosen."""
        if counts.by_domain and (
            self._demand.pods > _MOST_PODS_TO_REBALANCE or counts in pending.pods.profile.read
        ):
            return 0
        stranded = 0
        for follower in self._followers[counts]:
            met = [
                c
                for c in follower.cells
                if c.domains[counts.topology] in (domain, *counts.by_domain)
            ]
            room = sum(follower.left if each.rank else max(each.free, 0) for each in met)
            if any(
                isinstance(r, TopologySpread) and r.counts.topology.key == counts.topology.key
                for r in follower.rules
            ):
                room = min(room, follower.left * len(met) // max(len(follower.cells), 1))
            stranded += max(follower.left - room, 0)
        return stranded

    def _pending_class(self, pods: PodClass, count: int) -> _PendingClass:
        profile, live = pods.profile, self._live
        rules = [rule for rule in profile.rules if rule.counts in live]
        preferences = [
            (n, w.rule)
            for n, w in enumerate(profile.preferences)
            if w.rule and w.rule.counts in live
        ]
        counted = [counts for counts in profile.counted if counts in live]
        read = [*rules, *(rule for _, rule in preferences)]
        topologies = tuple(
            dict.fromkeys(t.topology for t in (*counted, *(rule.counts for rule in read)))
        )
        cells = [
            self._cell(pods, *part)
            for part in self._partition(topologies)
            if part[1] & profile.candidates
        ]
        pending = _PendingClass(
            pods, count, [each for each in cells if each.reachable], rules, counted
        )
        pending.preferences = preferences
        if not rules and all(self._only_preferred(counts) for counts in counted):
            unpinned = self._counters.constraints(pods, EVERYTHING)
            for cell in pending.cells:
                cell.batch.constraints += unpinned
        if (
            len(read) == 1
            and isinstance(rule := read[0], TopologySpread)
            and counted == [rule.counts]
        ):
            owners = self._demand.owners[rule.counts]
            others = (
                each for each in self._demand.counted_profiles[rule.counts] if each is not profile
            )
            shared = any(needs_pins(each, self._demand, live) for each in others)
            if len(owners) == 1 and len(profile.classes) == 1 and not shared:
                pending.alone = rule
        return pending

    def _only_preferred(self, counts: DomainCounts) -> bool:
        return not any(rule in owner.rules for owner, rule in self._demand.owners[counts])

    def _partition(self, topologies: tuple[TopologyDomains, ...]) -> list[tuple[Domains, int]]:
        if topologies not in self._partitions:
            parts: list[tuple[Domains, int]] = [({}, self._demand.candidates.every)]
            for topology in topologies:
                parts = [
                    (domains | {topology: domain}, inside)
                    for domains, candidates in parts
                    for domain in (*topology.domains, None)
                    if (inside := candidates & topology.candidates_in(domain))
                ]
            self._partitions[topologies] = parts
        return self._partitions[topologies]

    def _cell(self, pods: PodClass, domains: Domains, inside: int) -> _Cell:
        batch = PodBatch(pods, self._counters.constraints(pods, inside))
        constraints = batch.constraints[0]
        cap = min(map(self._counters.caps.__getitem__, constraints.increments), default=UNCAPPED)
        if (key := (pods.size, constraints.candidates, cap)) not in self._cell_rooms:
            self._cell_rooms[key] = self._cell_room(pods, constraints.candidates, cap)
        reachable, free, rank = self._cell_rooms[key]
        missed = [
            bool(reachable & ~preference.candidates) for preference in pods.profile.preferences
        ]
        return _Cell(domains, batch, reachable, missed, free, rank)

    def _cell_room(self, pods: PodClass, allowed: int, cap: int) -> _CellRoom:
        candidates = self._demand.candidates
        reachable, rank, free = self._counters.reachable(pods, allowed), None, 0
        if offers := reachable & candidates.offers:
            weight, tier = next(
                each for each in candidates.offer_index.tiers.items() if each[1] & offers
            )
            offers &= tier
            rank = (
                -weight,
                not offers & candidates.offer_index.reserved,
                candidates.offer_index.prices[lowest(offers)],
            )
        if existing := reachable >> candidates.first_node:
            room = candidates.free[to_flags(existing, len(candidates.free))]
            fits = np.min([room[:, n] // x for n, x in enumerate(pods.size) if x], axis=0)
            free = int(np.minimum(fits, cap).sum())
        return reachable, free, rank


def _water_level(per_domain: list[int], pods: int) -> int:
    """The highest count to which the pods can raise every domain that is below it."""
    ordered = sorted(per_domain)
    for filled in range(len(ordered), 1, -1):
        level = (pods + sum(ordered[:filled])) // filled
        if level >= ordered[filled - 1]:
            return level
    return ordered[0] + pods
