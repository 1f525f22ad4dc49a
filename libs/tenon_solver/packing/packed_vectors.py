"""Packs a whole vector of resources and counters into one integer, for searches in plain Python.

Each field has a guard bit above it. A pod fits if subtracting it leaves every guard bit set.
"""

from bisect import bisect_left
from collections.abc import Sequence

from tenon_solver.bits import BitSet, from_flags
from tenon_solver.packing.problem import Problem

_HEADROOM_BITS = 8  # So that a field can also hold a sum over many nodes.


class PackedVectors:
    """The problem's sizes and rooms as packed integers. Columns must be in order of cost."""

    def __init__(self, problem: Problem, items: Sequence[int]) -> None:
        counters = sorted({counter for item in items for counter in problem.increments[item]})
        caps = [problem.caps[counter] for counter in counters]
        tops = [*problem.room.max(axis=0).tolist(), *caps]
        self._shifts, self.guard, shift = [], 0, 0
        for top in tops:
            self._shifts.append(shift)
            shift += top.bit_length() + _HEADROOM_BITS + 1
            self.guard |= 1 << (shift - 1)
        resources = problem.room.shape[1]
        self._resources = (1 << [*self._shifts, shift][resources]) - 1
        self.room = [self.guard | self._pack([*each, *caps]) for each in problem.room.tolist()]
        self.top = self.guard | self._pack(tops)
        self.size = {
            item: self._pack(
                [*problem.size[item].tolist(), *map(problem.increments[item].count, counters)]
            )
            for item in items
        }
        self.reach = {item: from_flags(problem.reach[item]) for item in items}
        self._thresholds = []
        for index, room in enumerate(problem.room.T):
            steps = sorted(set(room.tolist()))
            width = tops[index].bit_length() + _HEADROOM_BITS
            sets = [*(from_flags(room >= step) for step in steps), 0]
            self._thresholds.append((self._shifts[index], (1 << width) - 1, steps, sets))
        self._fitting: dict[int, int] = {}

    def _pack(self, fields: Sequence[int]) -> int:
        return sum(amount << shift for amount, shift in zip(fields, self._shifts, strict=True))

    def fitting(self, load: int) -> BitSet:
        """Returns the columns that have room for a load's resources."""
        load &= self._resources
        columns = self._fitting.get(load)
        if columns is None:
            columns = -1
            for shift, ones, steps, sets in self._thresholds:
                columns &= sets[bisect_left(steps, load >> shift & ones)]
            self._fitting[load] = columns
        return columns
