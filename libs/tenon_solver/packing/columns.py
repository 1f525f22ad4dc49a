"""Reduces thousands of offers to the few dozen columns that a cheapest fleet can need."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tenon_solver.bits import Bools, Floats, Ints
from tenon_solver.packing.problem import Problem, Swap, distinct_rows

_KINDS_SIFTED_TOGETHER = 12
_SIFTED_AT_ONCE = 64
_OFFERS_A_VALUE = 24


@dataclass(eq=False)
class ProblemBuilder:
    """Items and every offer that they could use, from which `Problem`s are made.

    The fields that have no comment are those of `Problem`, with an offer in place of each column.
    """

    size: Ints
    count: Ints
    increments: list[tuple[int, ...]]
    caps: Sequence[int]
    mask_of: list[int]  # [item]: its row of `admits`.
    offers: Ints  # [listed offer]: its number among all offers.
    admits: Bools  # [mask, listed offer]
    room: Ints
    cost: Floats
    swaps: list[Swap] = field(default_factory=list)

    def problem(self, uses: Ints, left: Ints, listed: Bools | None = None) -> tuple[Problem, Ints]:
        """Returns a problem under these limits, and the offer of each of its columns.

        `uses` is [listed offer, limit]. `listed` restricts the offers that may become columns.
        """
        rows = np.arange(len(self.offers)) if listed is None else np.flatnonzero(listed)
        merits = np.concatenate([self.room, -uses], axis=1)[rows]
        return self.with_columns(
            rows[undominated(merits, self.cost[rows], self.admits[:, rows])], uses, left
        )

    def with_columns(self, kept: Ints, uses: Ints, left: Ints) -> tuple[Problem, Ints]:
        problem = Problem(
            size=self.size,
            count=self.count,
            increments=self.increments,
            caps=self.caps,
            allowed=self.admits[:, kept][self.mask_of],
            room=self.room[kept],
            cost=self.cost[kept],
            uses=uses[kept],
            left=left,
            swaps=self.swaps,
        )
        return problem, self.offers[kept]


def in_units(size: Ints, room: Ints, count: Ints) -> tuple[Ints, Ints]:
    """Returns sizes and rooms in the largest whole units, with room capped at the pods' total."""
    unit = np.maximum(np.gcd.reduce(size, axis=0), 1)
    size, room = size // unit, np.maximum(room, 0) // unit
    total = np.minimum(count @ size.astype(float) * (1 + 1e-12), 2.0**61).astype(np.int64)
    return size, np.minimum(room, np.maximum(total, size.max(axis=0)))


def undominated(room: Ints, cost: Floats, admits: Bools) -> Ints:
    """Returns the offers for which no other is as cheap, as large and admits the same pods.

    They come cheapest first. `room` is [offer, anything of which more is better], and `admits` is
    [set of pods, offer].
    """
    order = np.lexsort((-admits.sum(axis=0), -np.log1p(np.abs(room)).sum(axis=1), cost))
    first, kind = distinct_rows(admits.T)
    kinds = admits.T[first].astype(np.float32)
    covers = (1 - kinds) @ kinds.T == 0  # [kind, kind]: the first admits all that the second does.
    table = np.concatenate([room.T, kind[None], np.arange(len(cost))[None]])[:, order]
    if len(first) > _KINDS_SIFTED_TOGETHER:
        by_kind = np.argsort(table[-2], kind="stable")
        parts = np.split(table[:, by_kind], np.flatnonzero(np.diff(table[-2, by_kind])) + 1, axis=1)
        survives = np.zeros(len(cost), bool)
        survives[[offer for part in parts for offer in _sift(part, covers)]] = True
        table = table[:, survives[table[-1]]]
    return np.array(_sift(table, covers), np.int64)


def _sift(table: Ints, covers: Bools) -> list[int]:
    """Keeps those of the cheapest few offers that none before them dominates, and repeats.

    `table` has a column for each offer, cheapest first, with its room, its kind and its number.
    """
    kept: list[int] = []
    while table.shape[1]:
        few, rest = np.split(table, [_SIFTED_AT_ONCE], axis=1)
        few = few.compress(~np.triu(_dominates(few, few, covers), 1).any(axis=0), axis=1)
        kept += few[-1].tolist()
        table = rest.compress(~_dominates(few, rest, covers).any(axis=0), axis=1)
    return kept


def _dominates(first: Ints, second: Ints, covers: Bools) -> Bools:
    """Compares two of `_sift`'s tables, price aside, as [offer of first, offer of second]."""
    admits_as_much: Bools = covers[first[-2]].take(second[-2], axis=1)
    return admits_as_much & _at_least(first[:-2], second[:-2])


def _at_least(first: Ints, second: Ints) -> Bools:
    """Compares two tables of [resource, room], as [room of first, room of second]."""
    larger = np.ones((first.shape[1], second.shape[1]), bool)
    for own, other in zip(first, second, strict=True):
        larger &= own[:, None] >= other
    return larger


def has_variety(room: Ints, values: Ints, least: int) -> Bools:
    """Says, for each offer, whether those with at least its room have `least` distinct values.

    A value of 0 is none. Most offers are far smaller than the largest, so those are asked first.
    """
    varied = np.zeros(len(room), bool)
    valued = np.flatnonzero(values)
    largest = valued[np.argsort(-np.log1p(room[valued]).sum(axis=1), kind="stable")]
    for others in (largest[: least * _OFFERS_A_VALUE], largest):
        if len(asking := np.flatnonzero(~varied)) and len(others):
            others = others[np.argsort(values[others], kind="stable")]
            starts = np.flatnonzero(np.diff(values[others], prepend=0))
            first, kind = distinct_rows(room[asking])
            larger = _at_least(np.ascontiguousarray(room[others].T), room[asking[first]].T.copy())
            varied[asking] = (np.logical_or.reduceat(larger, starts).sum(axis=0) >= least)[kind]
    return varied
