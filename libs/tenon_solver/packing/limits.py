"""Packs when limits leave too little for every pod, or for the cheapest fleet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import Ints
from tenon_solver.packing.assign import Assigner
from tenon_solver.packing.cover import Cover
from tenon_solver.packing.lp_rounding import cheapen, pack_by_rounding
from tenon_solver.packing.pack import Work, pack
from tenon_solver.packing.problem import Bin, Problem, distinct_rows, entries, places_all

_PRICE_OF_SQUEEZING = 1.005


class ServingOrder(NamedTuple):
    """When an item is admitted, lowest first, and whether its pods have other pools to go to."""

    rank: int
    has_other_pools: bool


def pack_within_limits(problem: Problem, turns: Sequence[ServingOrder], work: Work) -> list[Bin]:
    """Packs as many pods as the limits allow, admitting items in the order of `turns`."""
    queue = _Queue(problem, turns)
    bins = pack(replace(problem, count=queue.admitted(problem), swaps=[]), work)
    if places_all(problem, bins):
        return bins
    # The fleet was rounded, so it may fit fewer pods than were admitted, or more.
    best = queue.topped_up(bins)
    if all(turn.has_other_pools for turn in turns):
        return best
    assigner = Assigner(problem, np.array([each.column for each in bins], np.int64), queue.count)
    assigner.assign_best_fit(queue.items(queue.count))
    return max(best, queue.topped_up(assigner.bins()), key=queue.served)


class _Queue:
    """The order in which pods are admitted under the limits.

    If pods that are turned away will wait, the smallest go first, and items of one size alternate
    so that a spread grows in every domain. If they have other pools, an even mix goes first,
    because that packs well both here and there; pods with a cap on each node go last.
    """

    def __init__(self, problem: Problem, turns: Sequence[ServingOrder]) -> None:
        self._problem = problem
        self.count: Ints = problem.count * problem.reach.any(axis=1)
        rank = {turn: index for index, turn in enumerate(sorted(set(turns)))}
        self._turn = np.array([rank[turn] for turn in turns])
        self._has_other_pools = np.array([turn.has_other_pools for turn in turns])
        self._capped = np.array([bool(each) for each in problem.increments])
        _, self._shape = distinct_rows(problem.size)

    def _pods(self, count: Ints) -> Ints:
        """Returns the item of each pod, in the order of admission."""
        items = np.repeat(np.arange(len(count)), count)
        place = np.arange(len(items)) - np.repeat(np.cumsum(count) - count, count)
        # A golden-ratio offset for each item keeps single pods from all falling at one mark.
        evenly = (place + items * 0.618 % 1) / count[items] + self._capped[items]
        first = np.where(self._has_other_pools[items], evenly, self._problem.bulk[items])
        return items[np.lexsort((place, self._shape[items], first, self._turn[items]))]

    def items(self, count: Ints) -> list[int]:
        return list(dict.fromkeys(self._pods(count).tolist()))

    def admitted(self, problem: Problem) -> Ints:
        """Counts each item's pods in the longest start of the queue that fits the limits."""
        pods = self._pods(problem.count * problem.reach.any(axis=1))

        def counts(length: int) -> Ints:
            return np.bincount(pods[:length], minlength=len(problem.count))

        def fits(length: int) -> bool:
            cover = Cover(problem, counts(length))
            limited = cover.solve(cover.demand, problem.cost, problem.left)
            if (
                limited is None
                or length == len(pods)
                or not self._has_other_pools[pods[length - 1]]
            ):
                return limited is not None
            # Stop before pods that raise the cost here, since another pool can take them.
            free = cover.solve(cover.demand, problem.cost)
            return free is None or bool((limited - free * _PRICE_OF_SQUEEZING) @ problem.cost <= 0)

        low, high, length = 0, len(pods), len(pods)
        while high - low > low // 200:
            low, high = (length, high) if fits(length) else (low, length - 1)
            length = (low + high + 1) // 2
        return counts(low)

    def topped_up(self, bins: list[Bin]) -> list[Bin]:
        """Adds more pods to the bins' free room, and to any nodes that the limits still allow."""
        problem = self._problem
        assigner = Assigner.resuming(problem, bins, self.count)
        assigner.assign_best_fit(self.items(assigner.left))
        bins = assigner.bins()
        left = cheapen(problem, bins, problem.left)
        if not assigner.left.any() or not (problem.uses <= left).all(axis=1).any():
            return bins
        rest = replace(problem, count=assigner.left, left=left, swaps=[])
        return bins + pack_by_rounding(rest, self.admitted(rest), left)

    def served(self, bins: list[Bin]) -> list[float]:
        """Counts the placed pods of each turn."""
        _, items, counts = entries(bins)
        return list(np.bincount(self._turn[items], counts, self._turn.max() + 1).tolist())
