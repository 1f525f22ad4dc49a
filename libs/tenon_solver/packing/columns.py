"""Reduces thousands of offers to the few dozen columns that a cheapest fleet can need."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tenon_solver.bits import Bools, Floats, Ints
from tenon_solver.packing.problem import Problem, Swap, distinct_rows

_KINDS_SIFTED_TOGETHER = 12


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

        `uses` is [offer, limit], for all offers. `listed` restricts the offers that may become
        columns.
        """
        rows = np.arange(len(self.offers)) if listed is None else np.flatnonzero(listed)
        uses = uses[self.offers]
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
    """Keeps the cheapest offer, drops all that it dominates, and repeats.

    `table` has a column for each offer, cheapest first, with its room, its kind and its number.
    """
    kept = []
    while table.shape[1]:
        best = table[:, :1]
        kept.append(int(best[-1, 0]))
        covered = np.logical_and.reduce(table[:-2] <= best[:-2]) & covers[best[-2, 0]].take(
            table[-2]
        )
        table = table.compress(~covered, axis=1)
    return kept


def variety(room: Ints, values: Ints) -> Ints:
    """Counts, for each offer, the distinct values among the offers that have at least its room."""
    first, kind = distinct_rows(room)
    rooms = room[first]
    covered = np.ones((len(rooms), len(rooms)), bool)
    for amounts in rooms.T:
        covered &= amounts[:, None] <= amounts
    has = np.zeros((len(rooms), values.max(initial=0) + 1), np.float32)
    has[kind, values] = 1
    return np.asarray((covered.astype(np.float32) @ has[:, 1:] > 0).sum(axis=1)[kind])
