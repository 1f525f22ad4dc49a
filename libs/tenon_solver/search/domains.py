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
from tenon_solver.cluster.candidates import Facet, Size
from tenon_solver.draft.plan_draft import Run
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.inter_pod import Apart, Near, Repelled, Rule, Skew, Tally
from tenon_solver.search.host_counters import UNCAPPED, Counters, Lot, Quota, is_anchored

_MOST_PODS_FOR_QUOTAS = 800  # A quota keeps lots from merging, and pays only in a small batch.

Domains = dict[Facet, str | None]
_Outlook = tuple[int, int, tuple[float, ...] | None]  # A cell's `reachable`, `free` and `rank`.


@dataclass(eq=False, slots=True)
class _Cell:
    """One domain for each facet that a class depends on."""

    domains: Domains
    lot: Lot
    reachable: int
    missed: list[bool]  # For each wish; a rule's entry is filled in at each step.
    free: int  # How many more of these pods the existing nodes here can hold.
    rank: tuple[float, ...] | None  # Of the best offer, if there is one.


@dataclass(eq=False, slots=True)
class _Walker:
    pods: PodClass
    left: int
    cells: list[_Cell]
    rules: list[Rule]
    counted: list[Tally]
    alone: Skew | None = None  # Its only shared rule, if no other class has a part in it.
    wishes: list[tuple[int, Rule]] = field(default_factory=list)


def is_live(tally: Tally, demand: Demand) -> bool:
    """Whether it matters in which shared domain this plan's pods are counted."""
    owners = demand.owners.get(tally)
    if tally.facet.per_host or not owners:
        return False
    rule = demand.first_reader(tally)
    if isinstance(rule, Skew):
        return True
    if all(isinstance(each, Near) for _, each in owners):
        return not (isinstance(rule, Near) and is_anchored(rule, demand))
    return bool(demand.members.get(tally))


def needs_pins(profile: Profile, demand: Demand, live: set[Tally]) -> bool:
    """A pod that a spread merely counts needs no pin: it is bound after the spread's owners."""
    return any(each in live for each in profile.read) or any(
        each in live and not demand.is_spread(each) for each in profile.counted
    )


class Walk:
    def __init__(self, demand: Demand, counters: Counters, live: set[Tally], crowded: bool) -> None:
        self.lots: list[Lot] = []
        self.loosened: list[Lot] = []  # To be bound after the walk.
        self._demand, self._counters, self._live, self._crowded = demand, counters, live, crowded
        self._steps: list[Lot] = []
        self._loners: list[_Walker] = []
        self._partitions: dict[tuple[Facet, ...], list[tuple[Domains, int]]] = {}
        self._outlooks: dict[tuple[Size, int, int], _Outlook] = {}
        self._followers: dict[Tally, list[_Walker]] = defaultdict(list)

    def pin(self, counts: dict[PodClass, int]) -> None:
        walkers = [self._walker(pods, count) for pods, count in counts.items()]
        walkers.sort(key=lambda each: (-each.pods.priority, len(each.cells)))
        for walker in walkers:
            for rule in (*walker.rules, *(rule for _, rule in walker.wishes)):
                if isinstance(rule, Near):
                    self._followers[rule.tally].append(walker)
        # A pod that only prefers company would settle before its company does.
        walkers.sort(key=lambda each: any(isinstance(rule, Near) for _, rule in each.wishes))
        stuck: dict[Tally, list[_Walker]] = defaultdict(list)
        for walker in walkers:
            if walker.alone:
                self._pin_alone(walker, walker.alone)
            else:
                self._pin_together(walker, stuck)
            self.lots += [cell.lot for cell in walker.cells]
        for walker in walkers:
            self._loosen(walker)

    def runs(self) -> Iterator[Run]:
        """The pinned pods that the packer has placed, in the order of the walk."""
        for walker in self._loners:
            assert walker.alone
            base, facet = walker.alone.tally.base, walker.alone.tally.facet
            starts = [base.get(cell.domains[facet] or "", 0) for cell in walker.cells]
            queues = (
                [None] * (start - min(starts)) + cell.lot.hosts
                for start, cell in zip(starts, walker.cells, strict=True)
            )
            yield Run(walker.pods, list(filter(None, chain.from_iterable(zip_longest(*queues)))))
        for lot in self._steps:
            if lot.hosts:
                yield Run(lot.pods, [lot.hosts.pop()])

    def _loosen(self, walker: _Walker) -> None:
        """Frees pods that were pinned only for the sake of other pods' affinity or anti-affinity.

        One in each domain stays for its followers. The rest may go wherever nothing repels them.
        """
        profile = walker.pods.profile
        if not all(
            isinstance(rule, Repelled) for rule in (*walker.rules, *(r for _, r in walker.wishes))
        ):
            return
        if any(map(self._demand.is_spread, walker.counted)):
            return
        sites = EVERYTHING
        for rule in (*walker.rules, *(rule for _, rule in walker.wishes)):
            narrower = sites & rule.open_sites(self._demand.sites)
            if rule in walker.rules or self._counters.reachable(
                walker.pods, narrower & profile.sites
            ):
                sites = narrower
        staying = any(tally in self._followers for tally in walker.counted)
        lot = Lot(walker.pods, self._counters.wants(walker.pods, sites))
        for cell in walker.cells:
            freed = max(cell.lot.count - staying, 0)
            cell.lot.count -= freed
            lot.count += freed
        self.loosened.append(lot)

    def _pin_together(self, walker: _Walker, stuck: dict[Tally, list[_Walker]]) -> None:
        """Each pod may unblock a class that is stuck, which then goes first."""
        stack = [walker]
        while stack:
            current = stack[-1]
            if current.left and (cell := self._best_cell(current)):
                self._take(current, cell, 1)
                self._steps.append(cell.lot)
                for tally in current.counted:
                    stack += [each for each in stuck.pop(tally, ()) if each not in stack]
                continue
            stack.pop()
            for rule in current.rules if current.left else ():
                if not isinstance(rule, Apart) and current not in stuck[rule.tally]:
                    stuck[rule.tally].append(current)

    def _pin_alone(self, walker: _Walker, rule: Skew) -> None:
        """Fills every domain to a level at once, and steps only through what is left over."""
        self._loners.append(walker)
        tally, cells = rule.tally, walker.cells
        domains = [cell.domains[tally.facet] or "" for cell in cells]
        complete = 0 < len(cells) == len(rule.domains) and all(cell.rank for cell in cells)
        if complete and not any(any(cell.missed) for cell in cells):
            counts = [tally.counts.get(domain, 0) for domain in domains]
            level = _water_level(counts, walker.left) - (rule.max_skew - 1)
            for cell, count in zip(cells, counts, strict=True):
                self._take(walker, cell, max(level - count, 0))
        while walker.left and (best := self._best_cell(walker)):
            self._take(walker, best, 1)
        if complete and self._demand.pods <= _MOST_PODS_FOR_QUOTAS:
            quota = Quota({each: tally.counts.get(each, 0) for each in domains}, rule.max_skew)
            for cell, domain in zip(cells, domains, strict=True):
                if cell.missed == cells[0].missed:
                    cell.lot.quota, cell.lot.domain = quota, domain

    def _take(self, walker: _Walker, cell: _Cell, count: int) -> None:
        walker.left -= count
        cell.lot.count += count
        cell.free -= count
        for tally in walker.counted:
            tally.add(cell.domains[tally.facet], count)

    def _best_cell(self, walker: _Walker) -> _Cell | None:
        best, best_rank = None, None
        for cell in walker.cells:
            if cell.rank is None and cell.free <= 0:
                continue
            for rule in walker.rules:
                if not rule.admits(cell.domains[rule.tally.facet]):
                    break
            else:
                rank = self._rank(walker, cell)
                if best_rank is None or rank < best_rank:
                    best, best_rank = cell, rank
        return best

    def _rank(self, walker: _Walker, cell: _Cell) -> tuple[float, ...]:
        missed = cell.missed
        if walker.wishes:
            missed = list(missed)
            for index, rule in walker.wishes:
                missed[index] = not rule.admits(cell.domains[rule.tally.facet])
        tier, *price = cell.rank or (0.0, 0.0)
        imbalance = stranded = sprawl = 0
        for tally in walker.counted if not walker.alone or any(missed) else ():
            domain = cell.domains[tally.facet]
            count = tally.counts.get(domain or "", 0)
            if self._demand.is_spread(tally):
                imbalance += count
            elif tally in self._followers:
                stranded += self._stranded(tally, domain, walker)
            else:
                sprawl += not count
        for index, rule in walker.wishes:
            if missed[index] and isinstance(rule, Apart):
                imbalance += rule.tally.counts.get(cell.domains[rule.tally.facet] or "", 0)
        if self._crowded:
            return stranded, sprawl, imbalance, *missed, cell.free <= 0, tier, *price
        return stranded, *missed, cell.free <= 0, tier, imbalance, sprawl, *price

    def _stranded(self, tally: Tally, domain: str | None, walker: _Walker) -> int:
        """How many followers would still have no place, were this domain chosen."""
        if tally.counts and (
            self._demand.pods > _MOST_PODS_FOR_QUOTAS or tally in walker.pods.profile.read
        ):
            return 0
        stranded = 0
        for follower in self._followers[tally]:
            met = [c for c in follower.cells if c.domains[tally.facet] in (domain, *tally.counts)]
            room = sum(follower.left if each.rank else max(each.free, 0) for each in met)
            if any(
                isinstance(r, Skew) and r.tally.facet.key == tally.facet.key for r in follower.rules
            ):
                room = min(room, follower.left * len(met) // max(len(follower.cells), 1))
            stranded += max(follower.left - room, 0)
        return stranded

    def _walker(self, pods: PodClass, count: int) -> _Walker:
        profile, live = pods.profile, self._live
        rules = [rule for rule in profile.rules if rule.tally in live]
        wishes = [
            (n, w.rule) for n, w in enumerate(profile.wishes) if w.rule and w.rule.tally in live
        ]
        counted = [tally for tally in profile.counted if tally in live]
        read = [*rules, *(rule for _, rule in wishes)]
        facets = tuple(dict.fromkeys(t.facet for t in (*counted, *(rule.tally for rule in read))))
        cells = [
            self._cell(pods, *part) for part in self._partition(facets) if part[1] & profile.sites
        ]
        walker = _Walker(pods, count, [each for each in cells if each.reachable], rules, counted)
        walker.wishes = wishes
        if not rules and all(self._only_wished(tally) for tally in counted):
            unpinned = self._counters.wants(pods, EVERYTHING)
            for cell in walker.cells:
                cell.lot.wants += unpinned
        if len(read) == 1 and isinstance(rule := read[0], Skew) and counted == [rule.tally]:
            owners = self._demand.owners[rule.tally]
            others = (each for each in self._demand.members[rule.tally] if each is not profile)
            shared = any(needs_pins(each, self._demand, live) for each in others)
            if len(owners) == 1 and len(profile.classes) == 1 and not shared:
                walker.alone = rule
        return walker

    def _only_wished(self, tally: Tally) -> bool:
        return not any(rule in owner.rules for owner, rule in self._demand.owners[tally])

    def _partition(self, facets: tuple[Facet, ...]) -> list[tuple[Domains, int]]:
        if facets not in self._partitions:
            parts: list[tuple[Domains, int]] = [({}, self._demand.sites.every)]
            for facet in facets:
                parts = [
                    (domains | {facet: domain}, inside)
                    for domains, sites in parts
                    for domain in (*facet.domains, None)
                    if (inside := sites & facet.sites_in(domain))
                ]
            self._partitions[facets] = parts
        return self._partitions[facets]

    def _cell(self, pods: PodClass, domains: Domains, inside: int) -> _Cell:
        lot = Lot(pods, self._counters.wants(pods, inside))
        wants = lot.wants[0]
        cap = min(map(self._counters.caps.__getitem__, wants.takes), default=UNCAPPED)
        if (key := (pods.size, wants.sites, cap)) not in self._outlooks:
            self._outlooks[key] = self._outlook(pods, wants.sites, cap)
        reachable, free, rank = self._outlooks[key]
        missed = [bool(reachable & ~wish.sites) for wish in pods.profile.wishes]
        return _Cell(domains, lot, reachable, missed, free, rank)

    def _outlook(self, pods: PodClass, allowed: int, cap: int) -> _Outlook:
        sites = self._demand.sites
        reachable, rank, free = self._counters.reachable(pods, allowed), None, 0
        if offers := reachable & sites.offers:
            weight, tier = next(each for each in sites.market.tiers.items() if each[1] & offers)
            offers &= tier
            rank = -weight, not offers & sites.market.reserved, sites.market.prices[lowest(offers)]
        if nodes := reachable >> sites.first_node:
            room = sites.free[to_flags(nodes, len(sites.free))]
            fits = np.min([room[:, n] // x for n, x in enumerate(pods.size) if x], axis=0)
            free = int(np.minimum(fits, cap).sum())
        return reachable, free, rank


def _water_level(counts: list[int], pods: int) -> int:
    """The highest count to which the pods can raise every domain that is below it."""
    ordered = sorted(counts)
    for filled in range(len(ordered), 1, -1):
        level = (pods + sum(ordered[:filled])) // filled
        if level >= ordered[filled - 1]:
            return level
    return ordered[0] + pods
