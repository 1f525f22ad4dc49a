"""Pins pods to a zone, or another domain of many nodes, before any node is chosen.

It places one pod at a time on counts alone, so the order of its steps is an order in which those
pods can be bound. A *follower* is a pod that has an affinity to the pods in question.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct

from tenon_solver.bits import EVERYTHING, BitSet, lowest
from tenon_solver.cluster.candidates import Size, TopologyDomains
from tenon_solver.draft.plan_draft import BindingRun, PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.counts import CountedPods, DomainCounts
from tenon_solver.rules.inter_pod_rule import REQUIRED, InterPodRule
from tenon_solver.search.bundles import Bundle
from tenon_solver.search.host_counters import Counters, PodBatch, SpreadCounts, is_anchored

_MOST_PODS_TO_REBALANCE = 800  # Batches that can be rebalanced do not merge, which slows packing.

Domains = dict[TopologyDomains, str | None]


class _OfferRank(NamedTuple):
    """How good the best offer in a cell is. Lower is better, and earlier fields matter more."""

    pool_order: int  # The pool's weight, negated.
    is_unreserved: bool
    cost: float
    price: float  # Tells reservations apart, since they all cost the same.


_NO_OFFER_NEEDED = _OfferRank(0, False, -inf, -inf)


class _CellRoom(NamedTuple):
    """What a cell has for pods of one size."""

    reachable: BitSet
    free: int  # How many of the pods fit on its existing nodes.
    offer: _OfferRank | None


class _ForCost(Struct, order=True, gc=False):
    """How good a cell is for a pod. Lower is better, and earlier fields matter more."""

    stranded: int  # Followers that would be left with no place.
    missed: list[bool]  # For each preference, heaviest first, whether it is not met.
    needs_new_node: bool
    pool_order: int
    imbalance: int  # Pods that spreads and unmet anti-affinities already count in the cell.
    sprawl: int  # Anti-affinities to which the pod would close one more domain.
    offer: _OfferRank


class _ForMostPods(Struct, order=True, gc=False):
    """The terms of `_ForCost`, with those first that keep domains open to later pods."""

    stranded: int
    sprawl: int
    imbalance: int
    missed: list[bool]
    needs_new_node: bool
    offer: _OfferRank


@dataclass(eq=False, slots=True)
class _Cell:
    """One domain for each topology key that matters to a class, and the pods pinned there."""

    domains: Domains
    batch: PodBatch
    reachable: BitSet
    missed: list[bool]  # For each preference, whether the cell fails it whatever the counts.
    free: int  # How many more of the pods fit on its existing nodes.
    offer: _OfferRank | None


@dataclass(eq=False, slots=True)
class _PendingClass:
    """A class that is being pinned, with those of its rules and counts for which domains matter."""

    pods: PodClass
    left: int
    cells: list[_Cell]
    rules: list[InterPodRule]
    counted_in: list[CountedPods]
    preferences: list[tuple[int, InterPodRule]] = field(default_factory=list)  # With their indices.
    own_spread: InterPodRule | None = None  # Its only such rule, if that involves no other class.

    def all_rules(self) -> list[InterPodRule]:
        return [*self.rules, *(rule for _, rule in self.preferences)]


def domains_matter(counted: CountedPods, demand: Demand) -> bool:
    """Returns whether a rule depends on which zones, or the like, these pending pods go to."""
    if counted.per_host or not (owners := demand.owners.get(counted)):
        return False
    _, rule = owners[0]
    if rule.balances:
        return True
    if all(each.attracts for _, each in owners):
        return not is_anchored(rule, demand)
    return bool(demand.counted_profiles.get(counted))


def needs_domain(profile: Profile, demand: Demand, live: set[CountedPods]) -> bool:
    """Returns whether a pod must be pinned, given the counts for which domains matter.

    A pod that a spread only counts need not be, because it is bound after the spread's owners.
    """
    return any(each in live for each in profile.reads) or any(
        each in live and not demand.is_balanced(each) for each in profile.counted_in
    )


class DomainAssigner:
    """Divides classes into batches that are each pinned to one cell. It leaves the draft alone.

    `live` is the counts for which domains matter.
    """

    def __init__(
        self, draft: PlanDraft, counters: Counters, live: set[CountedPods], *, maximize_pods: bool
    ) -> None:
        self.batches: list[PodBatch] = []
        self.unpinned: list[PodBatch] = []  # To be bound after all the pinned pods.
        self._demand, self._candidates = draft.demand, draft.candidates
        self._offer_index, self._costs = draft.offer_index, draft.selector.costs
        self._counters, self._live, self._maximize_pods = counters, live, maximize_pods
        self._counts = DomainCounts()
        self._steps: list[PodBatch] = []
        self._bundled: set[CountedPods] = set()  # The counts that include a pod of some bundle.
        self._with_own_spread: list[_PendingClass] = []
        self._partitions: dict[tuple[TopologyDomains, ...], list[tuple[Domains, BitSet]]] = {}
        self._cell_rooms: dict[tuple[Size, BitSet, int], _CellRoom] = {}
        self._followers: dict[CountedPods, list[_PendingClass]] = defaultdict(list)

    def pin(self, to_pin: dict[PodClass, int]) -> None:
        """Fills `batches` and `unpinned` with this many pods of each class, where rules allow."""
        bundles = (each.profile for each in to_pin if isinstance(each, Bundle))
        self._bundled = {counted for each in bundles for counted in each.counted_in}
        classes = [self._pending_class(pods, count) for pods, count in to_pin.items()]
        classes.sort(key=lambda each: (-each.pods.priority, len(each.cells)))
        for pending in classes:
            for rule in pending.all_rules():
                if rule.attracts:
                    self._followers[rule.counted].append(pending)
        # A preferred affinity never makes its pod wait, so the pods that it selects must go first.
        classes.sort(key=lambda each: any(rule.attracts for _, rule in each.preferences))
        blocked: dict[CountedPods, list[_PendingClass]] = defaultdict(list)
        for pending in classes:
            if pending.own_spread:
                self._pin_alone(pending, pending.own_spread)
            else:
                self._pin_together(pending, blocked)
            self.batches += [cell.batch for cell in pending.cells]
        for pending in classes:
            self._unpin(pending)

    def runs(self) -> Iterator[BindingRun]:
        """Yields the pinned pods that were packed, in an order that passes their rules."""
        for pending in self._with_own_spread:
            assert pending.own_spread
            counted = pending.own_spread.counted
            starts = [
                counted.running.get(cell.domains[counted.topology] or "", 0)
                for cell in pending.cells
            ]
            # Domains take turns, and one that starts ahead misses its first turns.
            queues = (
                [None] * (start - min(starts)) + cell.batch.nodes
                for start, cell in zip(starts, pending.cells, strict=True)
            )
            in_turn = chain.from_iterable(zip_longest(*queues))
            yield BindingRun(pending.pods, list(filter(None, in_turn)))
        for batch in self._steps:
            if batch.nodes:
                yield BindingRun(batch.pods, [batch.nodes.pop()])

    def _unpin(self, pending: _PendingClass) -> None:
        """Frees pods that were pinned only because of other pods' affinity or anti-affinity.

        One pod stays in each cell for its followers. The rest may go wherever nothing repels them.
        """
        pods, rules = pending.pods, pending.all_rules()
        if not all(rule.imposed for rule in rules):
            return
        if any(map(self._demand.is_balanced, pending.counted_in)):
            return
        allowed = EVERYTHING
        for rule in rules:
            narrower = allowed & rule.open_candidates(self._counts, self._candidates)
            is_required = rule.weight == REQUIRED
            if is_required or self._counters.reachable(
                pods.size, narrower & pods.profile.candidates
            ):
                allowed = narrower
        staying = any(counted in self._followers for counted in pending.counted_in)
        batch = PodBatch(pods, self._counters.constraints(pods, allowed))
        for cell in pending.cells:
            freed = max(cell.batch.count - staying, 0)
            cell.batch.count -= freed
            batch.count += freed
        self.unpinned.append(batch)

    def _pin_together(
        self, pending: _PendingClass, blocked: dict[CountedPods, list[_PendingClass]]
    ) -> None:
        """Pins a class pod by pod. After each, classes blocked by its counts try again."""
        stack = [pending]
        while stack:
            current = stack[-1]
            if not current.left:
                stack.pop()
            elif cell := self._best_cell(current):
                self._take(current, cell, 1)
                self._steps.append(cell.batch)
                for counted in current.counted_in:
                    stack += [each for each in blocked.pop(counted, ()) if each not in stack]
            else:
                stack.pop()
                for rule in current.rules:
                    if not rule.repels and current not in blocked[rule.counted]:
                        blocked[rule.counted].append(current)

    def _pin_alone(self, pending: _PendingClass, spread: InterPodRule) -> None:
        """Pins a class with a spread of its own: most pods at once, and the last few one by one."""
        self._with_own_spread.append(pending)
        cells, by_domain = pending.cells, self._counts[spread.counted]
        domains = [cell.domains[spread.counted.topology] or "" for cell in cells]
        has_every_domain = 0 < len(cells) == len(spread.balanced_domains)
        can_grow_anywhere = has_every_domain and all(cell.offer for cell in cells)
        if can_grow_anywhere and not any(any(cell.missed) for cell in cells):
            present = [by_domain.get(domain, 0) for domain in domains]
            level = _water_level(present, pending.left) - (spread.max_skew - 1)
            for cell, count in zip(cells, present, strict=True):
                self._take(pending, cell, max(level - count, 0))
        while pending.left and (best := self._best_cell(pending)):
            self._take(pending, best, 1)
        if can_grow_anywhere and self._demand.pods <= _MOST_PODS_TO_REBALANCE:
            totals = SpreadCounts({x: by_domain.get(x, 0) for x in domains}, spread.max_skew)
            for cell, domain in zip(cells, domains, strict=True):
                if cell.missed == cells[0].missed:
                    cell.batch.spread, cell.batch.domain = totals, domain

    def _take(self, pending: _PendingClass, cell: _Cell, count: int) -> None:
        pending.left -= count
        cell.batch.count += count
        cell.free -= count
        for counted in pending.counted_in:
            self._counts.add(counted, cell.domains[counted.topology], count)

    def _best_cell(self, pending: _PendingClass) -> _Cell | None:
        best, best_rank, counts = None, None, self._counts
        for cell in pending.cells:
            if cell.offer is None and cell.free <= 0:
                continue
            for rule in pending.rules:
                if not rule.admits(counts, cell.domains[rule.counted.topology]):
                    break
            else:
                rank = self._rank(pending, cell)
                if best_rank is None or rank < best_rank:
                    best, best_rank = cell, rank
        return best

    def _rank(self, pending: _PendingClass, cell: _Cell) -> Any:
        """Returns a `_ForCost` or a `_ForMostPods`: structs, being quicker than named tuples."""
        counts, missed = self._counts, cell.missed
        imbalance = stranded = sprawl = 0
        if pending.preferences:
            missed = list(missed)
            for index, rule in pending.preferences:
                domain = cell.domains[rule.counted.topology]
                missed[index] = not rule.admits(counts, domain)
                if missed[index] and rule.repels:
                    imbalance += counts[rule.counted].get(domain or "", 0)
        if not pending.own_spread or any(missed):
            for counted in pending.counted_in:
                domain = cell.domains[counted.topology]
                count = counts[counted].get(domain or "", 0)
                if self._demand.is_balanced(counted):
                    imbalance += count
                elif counted in self._followers:
                    stranded += self._stranded(counted, domain, pending)
                else:
                    sprawl += not count
        offer, is_full = cell.offer or _NO_OFFER_NEEDED, cell.free <= 0
        if self._maximize_pods:
            return _ForMostPods(stranded, sprawl, imbalance, missed, is_full, offer)
        return _ForCost(stranded, missed, is_full, offer.pool_order, imbalance, sprawl, offer)

    def _stranded(self, counted: CountedPods, domain: str | None, pending: _PendingClass) -> int:
        """Estimates how many followers would have no place if the pod went to this domain."""
        occupied, topology = self._counts[counted], counted.topology
        if occupied and (
            self._demand.pods > _MOST_PODS_TO_REBALANCE or counted in pending.pods.profile.reads
        ):
            return 0
        stranded = 0
        for follower in self._followers[counted]:
            met = [c for c in follower.cells if c.domains[topology] in (domain, *occupied)]
            room = sum(follower.left if each.offer else max(each.free, 0) for each in met)
            if any(r.balances and r.counted.topology.key == topology.key for r in follower.rules):
                room = min(room, follower.left * len(met) // max(len(follower.cells), 1))
            stranded += max(follower.left - room, 0)
        return stranded

    def _pending_class(self, pods: PodClass, count: int) -> _PendingClass:
        profile, live = pods.profile, self._live
        rules = [rule for rule in profile.rules if rule.counted in live]
        preferences = [
            (index, rule)
            for index, (_, _, rule) in enumerate(profile.preferences)
            if rule and rule.counted in live
        ]
        counted_in = [each for each in profile.counted_in if each in live]
        pending = _PendingClass(pods, count, [], rules, counted_in, preferences)
        all_rules = pending.all_rules()
        relevant = (*counted_in, *(rule.counted for rule in all_rules))
        parts = self._partition(tuple(dict.fromkeys(each.topology for each in relevant)))
        cells = (self._cell(pods, *part) for part in parts if part[1] & profile.candidates)
        pending.cells = [cell for cell in cells if cell.reachable]
        if not rules and all(map(self._only_preferred, counted_in)):
            # Only preferences pin these pods, so the packer may fall back on any domain.
            anywhere = self._counters.constraints(pods, EVERYTHING)
            for cell in pending.cells:
                cell.batch.constraints += anywhere
        if len(all_rules) == 1 and self._is_own_spread(all_rules[0], pending):
            pending.own_spread = all_rules[0]
        return pending

    def _is_own_spread(self, rule: InterPodRule, pending: _PendingClass) -> bool:
        """Returns whether a rule is a spread that no other pinned class reads or is counted in."""
        demand, profile = self._demand, pending.pods.profile
        if not rule.balances or pending.counted_in != [rule.counted]:
            return False
        if rule.counted in self._bundled:
            return False
        if len(demand.owners[rule.counted]) > 1 or len(profile.classes) > 1:
            return False
        others = (each for each in demand.counted_profiles[rule.counted] if each is not profile)
        return not any(needs_domain(each, demand, self._live) for each in others)

    def _only_preferred(self, counted: CountedPods) -> bool:
        return all(rule.weight != REQUIRED for _, rule in self._demand.owners[counted])

    def _partition(self, topologies: tuple[TopologyDomains, ...]) -> list[tuple[Domains, BitSet]]:
        """Returns each combination of domains that has candidates, with those candidates."""
        if topologies not in self._partitions:
            parts: list[tuple[Domains, BitSet]] = [({}, self._candidates.every)]
            for topology in topologies:
                parts = [
                    (domains | {topology: domain}, inside)
                    for domains, candidates in parts
                    for domain in (*topology.domains, None)
                    if (inside := candidates & topology.candidates_in(domain))
                ]
            self._partitions[topologies] = parts
        return self._partitions[topologies]

    def _cell(self, pods: PodClass, domains: Domains, inside: BitSet) -> _Cell:
        batch = PodBatch(pods, self._counters.constraints(pods, inside))
        strictest = batch.constraints[0]
        cap = self._counters.most_on_a_node(strictest.increments)
        if (key := (pods.size, strictest.candidates, cap)) not in self._cell_rooms:
            self._cell_rooms[key] = self._cell_room(pods, strictest.candidates, cap)
        reachable, free, offer = self._cell_rooms[key]
        missed = [bool(reachable & ~each.candidates) for each in pods.profile.preferences]
        return _Cell(domains, batch, reachable, missed, free, offer)

    def _cell_room(self, pods: PodClass, allowed: BitSet, cap: int) -> _CellRoom:
        """`cap` is the most of these pods that one node may have."""
        index = self._offer_index
        reachable, rank = self._counters.reachable(pods.size, allowed), None
        if offers := index.best_tier(reachable):
            best = self._costs.cheapest(offers)
            rank = _OfferRank(
                pool_order=-index.pool_of(best).weight,
                is_unreserved=not offers & index.reserved,
                cost=self._costs.of(best),
                price=index.prices[lowest(offers)],
            )
        return _CellRoom(reachable, self._counters.free_places(pods.size, reachable, cap), rank)


def _water_level(counts: list[int], pods: int) -> int:
    """Returns the highest count to which the pods can raise every domain that is below it."""
    ordered = sorted(counts)
    for filled in range(len(ordered), 1, -1):
        level = (pods + sum(ordered[:filled])) // filled
        if level >= ordered[filled - 1]:
            return level
    return ordered[0] + pods
