"""Packs lots in the order of a plan's aims: free room, the heavier pool, reservations, price."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from tenon_solver.bits import Bools, Ints, members, to_flags
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.packing.free_room import FreeRoom, first_come, nearest_counts
from tenon_solver.rules.topology import REQUIRED
from tenon_solver.search.host_counters import Counters, PodBatch
from tenon_solver.search.items import Item, by_spread, items_of
from tenon_solver.search.purchase import TierPurchase

_ITEMS_THAT_VIE = 8


class TieredPacker:
    """Packs for price, or with `maximize_pods` for the most pods by priority."""

    def __init__(self, draft: PlanDraft, counters: Counters, *, maximize_pods: bool) -> None:
        self._draft, self._counters, self._maximize_pods = draft, counters, maximize_pods
        self._candidates = candidates = draft.candidates
        self._selector = draft.selector
        self._left = np.array(draft.selector.limits.left, np.int64)
        self._room = candidates.offer_room()
        self._free_room = FreeRoom(candidates.free, counters.caps)
        self._candidate_of = np.arange(
            candidates.first_node, candidates.count
        )  # For each node on the shelf.
        self._nodes: dict[int, DraftNode] = {}
        self._bought: list[tuple[DraftNode, dict[Item, int]]] = []
        self._late = to_flags(candidates.cluster.starting, len(candidates.free))
        self._count_running()

    def pack(self, batches: Sequence[PodBatch]) -> None:
        """Gives each lot its hosts. What cannot be placed gives up a preference and goes again."""
        while batches:
            items = items_of(batches)
            self._fill(items)
            self._shift_to_free_room(items)
            tiers = [
                bits & self._selector.available
                for bits in self._candidates.offer_index.tiers.values()
            ]
            for index, tier in enumerate(tiers):
                self._reserve(items, tier & self._candidates.offer_index.reserved)
                self._buy(
                    items, tier & ~self._candidates.offer_index.reserved, sum(tiers[index + 1 :])
                )
            batches = [
                batch
                for item in items
                for batch in item.hand_back()
                if batch.count and batch.constraints[1:]
            ]
            for batch in batches:
                batch.constraints, batch.spread = batch.constraints[1:], None

    def _count_running(self) -> None:
        values = self._candidates.cluster.values
        for counter, counts in enumerate(self._counters.running):
            for node, count in counts.base.items() if counts else ():
                assert counts
                for row in members(values(counts.topology.key)[node]):
                    self._free_room.counter(counter)[row] = count
            if counts and counts.daemons:
                self._free_room.counter(counter)[:] -= (
                    counts.daemons
                )  # The cap allows for them already.

    def _in_turn(self, items: Sequence[Item]) -> list[Item]:
        """Those that no new node can take come first, then the ones that cost most to house."""
        waiting = [item for item in items if item.count]
        scale = np.maximum(
            np.concatenate([self._room, self._candidates.free]).max(axis=0, initial=1), 1
        )
        bulk = np.array([item.size for item in waiting]).reshape(-1, len(scale)) @ (1 / scale)
        buyable = self._selector.available & self._selector.limits.within(self._left.tolist())

        def rank(pair: tuple[Item, float]) -> tuple[float, ...]:
            item, weight = pair
            has_offers = bool(item.candidates & buyable & self._candidates.fitting(item.size))
            choices = 0 if has_offers else item.candidates.bit_count()
            claim = -item.weight or -REQUIRED  # A requirement, then the heavier preference.
            if self._maximize_pods:
                return -item.priority, has_offers, claim, weight, choices
            return (
                has_offers,
                claim if choices else 0,
                choices,
                -item.weight,
                not item.increments,
                -weight,
            )

        return [item for item, _ in sorted(zip(waiting, bulk.tolist(), strict=True), key=rank)]

    def _fill(self, items: Sequence[Item], first: int = 0) -> None:
        """Uses the free room of nodes from `first` on: ready ones first, and then the fullest."""
        if not any(item.count for item in items):
            return
        self._add_bought_nodes()
        if first >= len(self._free_room):
            return
        late = np.pad(self._late, (0, len(self._free_room) - len(self._late)), constant_values=True)
        allowed: dict[int, Bools] = {}
        waiting = self._in_turn(items)
        # When pods vie for the room, each first takes the nodes whose room has its own shape.
        vying = (
            not self._maximize_pods
            and len(waiting) >= _ITEMS_THAT_VIE
            and self._free_room.free.shape[0] > 2
        )
        for item, choosy in [(each, way) for way in (True, False)[not vying :] for each in waiting]:
            if not item.count:
                continue
            if item.candidates not in allowed:
                allowed[item.candidates] = to_flags(item.candidates, self._candidates.count)[
                    self._candidate_of
                ]
                allowed[item.candidates][:first] = False
            size = np.array(item.size)
            fits = (
                self._free_room.fits(size, item.increments, item.must_be_zero)
                * allowed[item.candidates]
            )
            if choosy and item.candidates & self._candidates.offers:
                fits *= self._free_room.suits(size)
            if len(rows := fits.nonzero()[0]):
                if item.evenly:
                    rows, counts = nearest_counts(np.zeros(len(fits)), fits, item.count)
                else:
                    order = rows[np.lexsort((fits[rows], late[rows]))]
                    rows, counts = first_come(fits, order, item.count)
                self._free_room.put(size, item.increments, rows, counts)
                for row, count in zip(rows.tolist(), counts.tolist(), strict=True):
                    _assign(item, self._node(row), count)

    def _shift_to_free_room(self, items: Sequence[Item]) -> None:
        """Moves a waiting pod to another domain of its spread, if that domain has room for it."""
        for siblings in by_spread(items).values() if len(self._free_room) else ():
            for source, target in permutations(siblings, 2):
                while source.count and not target.count and source.may_give(target):
                    source.give(target)
                    self._fill([target])
                    if target.count:
                        target.give(source)
                        break

    def _node(self, row: int) -> DraftNode:
        if row not in self._nodes:
            candidate = int(self._candidate_of[row])
            is_new = candidate < self._candidates.first_node
            draft = self._draft
            self._nodes[row] = (
                draft.new_node(candidate, self._tier_of(candidate))
                if is_new
                else draft.node_at(candidate)
            )
        return self._nodes[row]

    def _tier_of(self, offer: int) -> int:
        return self._candidates.offer_index.tiers[
            self._candidates.offer_index.pool_of(offer).weight
        ]

    def _reserve(self, items: Sequence[Item], offers: int) -> None:
        """Reservations are free room: one instance at a time goes on the shelf and is filled."""
        uses = self._selector.limits.uses
        for offer in sorted(members(offers), key=lambda each: tuple(self._room[each])):
            while (uses[offer] <= self._left).all():
                takers = [item for item in items if item.count and self._fits(item, offer)]
                if not takers:
                    break
                self._add_bought_nodes()
                row = len(self._free_room)
                self._add_rows([offer])
                self._fill(takers, first=row)
                if row not in self._nodes:
                    self._free_room.free[:, row] = 0
                    break
                self._left -= uses[offer]

    def _fits(self, item: Item, offer: int) -> bool:
        return bool((item.candidates & self._candidates.fitting(item.size)) >> offer & 1)

    def _buy(self, items: Sequence[Item], offers: int, lighter: int) -> None:
        offers &= self._selector.limits.within(self._left.tolist())
        wanting = [
            item
            for item in items
            if (item.count or item.spread)
            and item.candidates & offers & self._candidates.fitting(item.size)
        ]
        for turn, group in enumerate(_sharing(wanting)):
            if turn:
                self._fill(group)
            order = TierPurchase(
                self._candidates,
                self._selector,
                self._counters.caps,
                group,
                offers,
                maximize_pods=self._maximize_pods,
            )
            for offer, contents in order.place(self._left, lighter, self._draft.demand.options):
                node = self._draft.new_node(offer, self._tier_of(offer))
                self._left -= self._selector.limits.uses[offer]
                self._bought.append((node, contents))
                for item, count in contents.items():
                    _assign(item, node, count)

    def _add_rows(self, offers: list[int]) -> None:
        self._free_room.extend(self._room[offers])
        self._candidate_of = np.append(self._candidate_of, offers)

    def _add_bought_nodes(self) -> None:
        """Offers the free room of bought nodes to the pods that still wait."""
        if not self._bought:
            return
        start = len(self._free_room)
        self._add_rows([node.candidate for node, _ in self._bought])
        for row, (node, contents) in enumerate(self._bought, start):
            self._nodes[row] = node
            sizes: Ints = np.array([item.size for item in contents])
            self._free_room.free[:, row] -= np.array(list(contents.values())) @ sizes
            for item, count in contents.items():
                for counter in item.increments:
                    self._free_room.counter(counter)[row] += count
        self._bought.clear()


def _assign(item: Item, node: DraftNode, count: int) -> None:
    node.mask &= item.candidates
    item.count -= count
    item.nodes += [node] * count


def _sharing(items: list[Item]) -> Iterator[list[Item]]:
    """Groups in which no item shuns another. The last holds every item that shuns nothing."""
    groups: list[list[Item]] = [[item for item in items if not item.must_be_zero]]
    taken: dict[int, set[int]] = defaultdict(set)
    for item in sorted((each for each in items if each.must_be_zero), key=lambda each: -each.count):
        index = next(n for n in range(len(groups) + 1) if taken[n].isdisjoint(item.must_be_zero))
        if index == len(groups):
            groups.append([])
        groups[index].append(item)
        taken[index].update(item.increments)
    return (group for group in reversed(groups) if group)
