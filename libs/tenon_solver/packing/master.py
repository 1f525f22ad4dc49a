"""The master program of column generation: how many nodes to buy of each known pattern.

Its duals say what each pod is worth, and `pricing.py` then looks for patterns that are worth more
than their node costs. That search is not exhaustive, so the program's value is not a lower bound.
"""

from random import Random

import numpy as np

from tenon_solver.bits import Floats, Ints
from tenon_solver.packing.lp import INFINITY, Program
from tenon_solver.packing.pricing import Swapper, fill_greedily
from tenon_solver.packing.problem import fit_counts
from tenon_solver.packing.shapes import Shapes

_PATTERNS_SWAPPED = 8
_STARTS = 200
_COLUMNS_A_ROW = 6
_GOOD_ENOUGH = 5e-4
_MEMORY = 0.5  # The duals swing from round to round, so pricing sees a running mean.


class Master:
    """A linear program with a row for each row of the `Shapes`, and a variable for each pattern.

    A pattern is one node of some column, with a number of places for pods of each shape.
    """

    def __init__(self, shapes: Shapes, count: Ints, left: Ints) -> None:
        self._shapes, self._random = shapes, Random(0)
        demand = shapes.demand(count)
        self._rows, self._supply = len(demand), np.add.reduceat(demand, shapes.row_starts)
        self._scale = np.maximum(shapes.uses.max(axis=0, initial=1), 1)
        self._fits = np.minimum(fit_counts(shapes.size, shapes.room), self._supply[:, None])
        self._program = Program(primal=True)
        lower = np.append(demand, np.full(len(left), -INFINITY))
        upper = np.append(np.full(len(demand), INFINITY), left / self._scale)
        self._program.add_rows(lower, upper, np.zeros((len(lower), 0)))
        self._stand_ins = self._add_stand_ins()
        self._known: set[bytes] = set()
        self._prices: Floats | None = None
        self.places = np.zeros((0, len(shapes.size)))  # [variable, shape]
        self.columns = np.zeros(0, np.int64)  # [variable]

    def _add_stand_ins(self) -> int:
        """Adds variables that leave a pod out at a high cost, or lend its place to a smaller pod.

        The smaller pod must be allowed wherever the larger one is. Returns the number of variables.
        """
        shapes, unit = self._shapes, np.eye(self._rows + len(self._scale))
        reach = shapes.row_reach.astype(np.float32)
        size = shapes.size[shapes.row_shape]
        serves = (reach @ (1 - reach).T == 0) & (size[:, None] >= size).all(axis=2)
        np.fill_diagonal(serves, False)
        indirectly = serves.astype(np.float32) @ serves.astype(np.float32) > 0
        giver, taker = np.nonzero(serves & ~indirectly)
        self._lenders, self._borrowers = shapes.row_shape[giver], shapes.row_shape[taker]
        entries = np.concatenate([unit[: self._rows], unit[taker] - unit[giver]])
        cost = np.zeros(len(entries))
        cost[: self._rows] = 4 * shapes.cost.max()
        self._program.add_columns(cost, entries)
        return len(entries)

    def seed(self, prices: Floats) -> None:
        """Adds the first patterns, each mostly of one row, from a guess at each row's worth."""
        self._prices = prices + 1e-12
        value, best_row = self._values(self._prices)
        rows, columns = self._suited(self._shapes.cost, np.zeros(self._rows, np.int64), 3)
        start = self._starts(rows, self._fits[self._shapes.row_shape[rows], columns])
        served = best_row[columns]
        served[np.arange(len(rows)), self._shapes.row_shape[rows]] = rows
        if self._add(self._filled(value, columns, start), columns, served):
            self._price(self._prices, self._prices, self._shapes.cost * 0.9 + 1e-9)

    def adopt(self, patterns: Floats, columns: Ints) -> None:
        """Adds patterns from another program. A place serves the row that has the fewest columns.

        The stand-ins can lend it from there to the other rows of its shape.
        """
        value, best_row = self._values(1 / self._shapes.row_reach.sum(axis=1).clip(1))
        self._add(patterns * (value[columns] > 0), columns, best_row[columns])

    def optimise(self, rounds: int, enough: float = 0.0) -> Floats | None:
        """Solves and adds patterns in turn. Returns the nodes to buy of each pattern, if any."""
        program, history = self._program, []
        while len(self.columns) and program.solve():
            history.append(program.objective)
            stalled = len(history) > 3 and history[-4] - history[-1] < _GOOD_ENOUGH * history[-1]
            if stalled or len(history) > rounds or history[-1] <= enough:
                return program.values[self._stand_ins :]
            charges = np.maximum(-program.duals[self._rows :] / self._scale, 0)
            cost = self._shapes.cost + self._shapes.uses @ charges + 1e-9
            duals = np.maximum(program.duals[: self._rows], 0)
            before = duals if self._prices is None else self._prices
            self._prices = _MEMORY * before + (1 - _MEMORY) * duals
            if not self._price(self._prices, duals, cost) and not self._price(duals, duals, cost):
                return program.values[self._stand_ins :]
        return None

    def loans(self) -> list[tuple[int, int, float]]:
        """Returns the lender's shape, the borrower's and the number of places, for each loan."""
        amounts = self._program.values[self._rows : self._stand_ins]
        lent = (amounts > 1e-6) & (self._lenders != self._borrowers)
        parts = self._lenders[lent].tolist(), self._borrowers[lent].tolist(), amounts[lent].tolist()
        return list(zip(*parts, strict=True))

    def _values(self, prices: Floats) -> tuple[Floats, Ints]:
        """Returns a place's highest worth and the row that pays it, both as [column, shape]."""
        shapes = self._shapes
        worth = np.where(shapes.row_reach, prices[:, None], -1)
        value = np.maximum.reduceat(worth, shapes.row_starts)
        rows = np.where(worth == value[shapes.row_shape], np.arange(len(worth))[:, None], 0)
        return np.maximum(value.T, 0), np.maximum.reduceat(rows, shapes.row_starts).T

    def _suited(self, cost: Floats, first: Ints, count: int) -> tuple[Ints, Ints]:
        """Pairs each row with `count` columns, ranked by cost for each pod, from `first` on."""
        shapes = self._shapes
        each = cost / np.maximum(self._fits[shapes.row_shape], 1e-9)
        ranked = np.argsort(np.where(shapes.row_reach, each, np.inf), axis=1, kind="stable")
        rows = np.repeat(np.arange(self._rows), count)
        places = (first[:, None] + np.arange(count)).ravel()
        usable = places < shapes.row_reach.sum(axis=1)[rows]
        return rows[usable], ranked[rows[usable], places[usable]]

    def _starts(self, rows: Ints, counts: Floats) -> Floats:
        start = np.zeros((len(rows), len(self._shapes.size)))
        start[np.arange(len(rows)), self._shapes.row_shape[rows]] = counts
        return start

    def _filled(self, value: Floats, columns: Ints, start: Floats) -> Floats:
        shapes = self._shapes
        return fill_greedily(shapes.size, self._supply, value[columns], shapes.room[columns], start)

    def _price(self, prices: Floats, duals: Floats, cost: Floats) -> bool:
        """Searches for patterns by `prices`, and adds those that lower the cost by `duals`."""
        value, _ = self._values(prices)
        start, columns = self._starting_points(value, cost)
        found = self._filled(value, columns, start)
        ratio = (found * value[columns]).sum(axis=1) / cost[columns]
        swapped, swapped_columns = self._swap(found, columns, ratio, value)
        found, columns = np.concatenate([found, swapped]), np.append(columns, swapped_columns)
        value, best_row = self._values(duals)
        ratio = (found * value[columns]).sum(axis=1) / cost[columns]
        good = np.flatnonzero(ratio > 1 + 1e-5)
        good = good[np.argsort(-ratio[good], kind="stable")][: max(2 * self._rows, 80)]
        return self._add(found[good], columns[good], best_row[columns[good]])

    def _starting_points(self, value: Floats, cost: Floats) -> tuple[Floats, Ints]:
        """Returns partial patterns to complete, and their columns.

        Each column starts empty and from its best known pattern, and each row starts in a few
        columns.
        """
        shapes, every = self._shapes, np.arange(len(cost))
        known = self.places @ value.T
        for load, room in zip((self.places @ shapes.size).T, shapes.room.T, strict=True):
            known *= load[:, None] <= room
        kept = self.places[known.argmax(axis=0)] * (value > 0) * (known.max(axis=0)[:, None] > 0)
        count = min(max(_STARTS // self._rows, 1), _COLUMNS_A_ROW)
        first = self._draws(self._rows) ** 2 * 2 * _COLUMNS_A_ROW
        rows, columns = self._suited(cost, first.astype(np.int64), count)
        counts = np.ceil(self._draws(len(rows)) * self._fits[shapes.row_shape[rows], columns])
        start = np.concatenate([np.zeros_like(kept), kept, self._starts(rows, counts)])
        return start, np.concatenate([every, every, columns])

    def _draws(self, count: int) -> Floats:
        return np.array([self._random.random() for _ in range(count)])

    def _swap(
        self, found: Floats, columns: Ints, ratio: Floats, value: Floats
    ) -> tuple[Floats, Ints]:
        """Improves the best pattern of each of the most promising columns."""
        shapes = self._shapes
        swappers: dict[bytes, Swapper] = {}
        patterns, pattern_columns, tried = [], [], set()
        for index in np.argsort(-ratio, kind="stable").tolist():
            column, pattern = columns[index], found[index]
            if (key := shapes.room[column].tobytes()) in tried:
                continue
            tried.add(key)
            if (worth := value[column].tobytes()) not in swappers:
                density = value[column] / (shapes.size / shapes.room[column].clip(1)).sum(axis=1)
                order = np.argsort(-density, kind="stable")[: np.count_nonzero(density)]
                swappers[worth] = Swapper(shapes.size, self._supply, value[column], order)
            for _ in range(2):
                better = list(swappers[worth].better(pattern, shapes.room[column], 3))
                patterns += better
                pattern_columns += [column] * len(better)
                if not better:
                    break
                pattern = better[0]
            if len(tried) >= _PATTERNS_SWAPPED:
                break
        return np.array(patterns).reshape(-1, len(shapes.size)), np.array(pattern_columns, np.int64)

    def _add(self, patterns: Floats, columns: Ints, rows: Ints) -> bool:
        """Adds the new patterns. `rows` is [pattern, shape]: the row that a place serves."""
        entries = np.zeros((len(patterns), self._rows))
        np.put_along_axis(entries, rows, patterns, axis=1)
        fresh = []
        for index, (entry, column) in enumerate(zip(entries, columns, strict=True)):
            if (key := entry.tobytes() + column.tobytes()) not in self._known:
                self._known.add(key)
                fresh.append(index)
        if fresh:
            uses = self._shapes.uses[columns[fresh]] / self._scale
            cost = self._shapes.cost[columns[fresh]]
            self._program.add_columns(cost, np.concatenate([entries[fresh], uses], axis=1))
            self.places = np.concatenate([self.places, patterns[fresh]])
            self.columns = np.append(self.columns, columns[fresh])
        return bool(fresh)
