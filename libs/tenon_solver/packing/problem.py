"""A packing problem in plain arrays: items to place, and columns to buy nodes from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import Bools, Floats, Ints


class Swap(NamedTuple):
    """Items that are one class in each domain of its spread, so that pods may move between them."""

    items: list[int | None]  # For each domain; None where this problem cannot add a pod.
    counts: list[int]  # All counted pods in each domain.
    max_skew: int


@dataclass(eq=False)
class Problem:
    """Place `count` pods of each item on nodes bought from the columns, for the least cost.

    `allowed` says which columns an item may use, and the nodes together may use no more of each
    limit than is `left`. Derived from these are `most`, how many of an item fit on one node of a
    column, and `reach`, whether any does.
    """

    size: Ints  # [item, resource]
    count: Ints  # [item]
    increments: list[tuple[int, ...]]  # [item]: counters that a pod adds one to, once a listing.
    caps: Sequence[int]  # [counter]
    allowed: Bools  # [item, column]
    room: Ints  # [column, resource]
    cost: Floats  # [column]
    uses: Ints  # [column, limit]
    left: Ints  # [limit]
    swaps: list[Swap] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.most: Ints = fit_counts(self.size, self.room) * self.allowed  # [item, column]
        for item, increments in enumerate(self.increments):
            if increments:
                row = self.most[item]
                np.minimum(
                    row, min(self.caps[x] // increments.count(x) for x in increments), out=row
                )
        self.reach: Bools = self.most > 0
        self.bulk: Floats = self.size @ self.rates()  # [item]: roughly what one pod costs.

    @cached_property
    def family(self) -> Ints:
        """For each column, a number that it shares with its twins and with no other column."""
        traits = np.concatenate([self.cost.view(np.int64)[:, None], self.room, self.uses], axis=1)
        first, family = distinct_rows(traits)
        return np.argsort(np.argsort(first))[family]

    def with_only(self, columns: Ints) -> "Problem":
        return replace(
            self,
            allowed=self.allowed[:, columns],
            room=self.room[columns],
            cost=self.cost[columns],
            uses=self.uses[columns],
        )

    def admitting_twins(self, flags: Bools) -> Floats:
        """Counts the flags of [item, column] by family, giving [item, family]."""
        return np.asarray(flags @ np.eye(self.family.max() + 1)[self.family])

    def rates(self) -> Floats:
        """Returns the lowest cost of a unit of each resource, were a node bought for it alone."""
        cost = self.cost + 1e-9
        rates: Floats = np.where(self.room > 0, cost[:, None] / np.maximum(self.room, 1), np.inf)
        return np.asarray(np.nan_to_num(rates.min(axis=0, initial=np.inf), posinf=0.0))


@dataclass(eq=False, slots=True)
class Bin:
    """One new node and its pods."""

    column: int
    items: dict[int, int]  # Item to number of pods.


def fit_counts(size: Ints | Floats, room: Ints | Floats) -> Ints:
    """Returns how many pods of each size fit in each room, as [size, room]."""
    fits = np.full((len(size), len(room)), np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        for amounts, supplies in zip(size.T, room.T, strict=True):
            # A quotient of integers under 2**53 never rounds up to a whole number.
            np.fmin(fits, supplies / amounts[:, None], out=fits)
    return fits.astype(np.int64)


def distinct_rows(table: Ints | Bools) -> tuple[Ints, Ints]:
    """Numbers the distinct rows. Returns where each first occurs, and every row's number."""
    packed = np.ascontiguousarray(np.packbits(table, axis=1) if table.dtype == bool else table)
    rows = packed.view(np.dtype((np.void, packed.dtype.itemsize * packed.shape[1]))).ravel()
    _, first, kind = np.unique(rows, return_index=True, return_inverse=True)
    return first, kind


def cost_of(problem: Problem, bins: Sequence[Bin]) -> float:
    return float(problem.cost[[each.column for each in bins]].sum())


def places_all(problem: Problem, bins: Sequence[Bin]) -> bool:
    """Returns whether every pod that fits some column is in a bin."""
    pods = sum(sum(each.items.values()) for each in bins)
    return pods == int(problem.count[problem.reach.any(axis=1)].sum())


def movable(problem: Problem, bins: Sequence[Bin]) -> tuple[list[int], list[Swap]]:
    """Returns the items that these bins' pods are or can become, and copies of their swaps."""
    present = {item for each in bins for item in each.items}
    swaps = [swap for swap in problem.swaps if present.intersection(swap.items)]
    items = present.union(*({n for n in swap.items if n is not None} for swap in swaps))
    return sorted(items), [swap._replace(counts=list(swap.counts)) for swap in swaps]


def recounted(swaps: Sequence[Swap], before: Sequence[Bin], after: Sequence[Bin]) -> list[Swap]:
    """Returns the swaps as they are once the same pods have moved from some bins to others."""
    gained: Counter[int | None] = Counter()
    for each in after:
        gained.update(each.items)
    for each in before:
        gained.subtract(each.items)
    return [
        swap._replace(counts=[n + gained[x] for x, n in zip(swap.items, swap.counts, strict=True)])
        for swap in swaps
    ]


def entries(bins: Sequence[Bin]) -> tuple[Ints, Ints, Ints]:
    """Flattens bins into three arrays: the bin, the item and the count of each entry."""
    owner = np.repeat(np.arange(len(bins)), [len(each.items) for each in bins])
    items = np.array([item for each in bins for item in each.items], np.int64)
    counts = np.array([count for each in bins for count in each.items.values()], np.int64)
    return owner, items, counts


def loads_of(problem: Problem, bins: Sequence[Bin]) -> Ints:
    """Returns the total size of each bin's pods, as [bin, resource]."""
    owner, items, counts = entries(bins)
    loads = np.zeros((problem.size.shape[1], len(bins)), np.int64)
    for load, amounts in zip(loads, problem.size.T, strict=True):
        np.add.at(load, owner, amounts[items] * counts)
    return loads.T
