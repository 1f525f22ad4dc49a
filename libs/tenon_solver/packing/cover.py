"""The covering program: inequalities that every fleet must satisfy, and the cheapest that does.

Each row gives every pod a weight, and every column the most weight that one of its nodes can take.
Most rows pair a set of columns with a *measure*: a function of size under which the pods on a node
never add up to more than the node's room. CPU is one, and so is the lesser of CPU and memory.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from tenon_solver.bits import Bools, Floats, Ints
from tenon_solver.packing.lp import INFINITY, Program
from tenon_solver.packing.problem import Problem, distinct_rows, fit_counts

_MOST_SETS = 40
_MOST_RATIOS = 14
_MOST_UNITS = 16
_MOST_COUNTERS = 64
_ROWS_A_ROUND = 16
_TOLERANCE = 1e-6


class Cover:
    """The covering program for `count` pods of each item. `demand` is the weight in each row.

    The first `measured` rows come from measures, and the rest from counters.
    """

    def __init__(self, problem: Problem, count: Ints) -> None:
        self._problem = problem
        items = np.flatnonzero(count)
        pods, reach = count[items], problem.reach[items]
        self._sets, self._within = _column_sets(reach, pods * problem.bulk[items])
        self._weights, capacity = _measures(problem, items, pods)
        demand = (self._within * pods) @ self._weights  # [set, measure]
        capped_capacity, capped_demand = _counter_rows(problem, items, pods)
        self._set_of, self._measure_of = np.nonzero(demand)
        self.measured = len(self._set_of)
        self._capacity = np.concatenate([capacity, capped_capacity])  # [measure, column]
        self._set_of = np.concatenate([self._set_of, np.zeros(len(capped_demand), np.int64)])
        self._measure_of = np.append(
            self._measure_of, np.arange(len(capacity), len(self._capacity))
        )
        self.demand: Floats = np.concatenate([demand[demand > 0], capped_demand])  # [row]
        self._items = items
        self._active = np.zeros(0, np.int64)
        self.duals: Floats = np.zeros(0)  # For each active row, from the last solve.
        self.limit_duals: Floats = np.zeros(0)  # Likewise, for each limit.

    def supply(self, rows: Ints | slice, columns: Ints | slice = slice(None)) -> Floats:
        """Returns what one node of each column gives each row, as [row, column]."""
        sets, capacity = self._sets[:, columns], self._capacity[:, columns]
        return np.asarray(sets[self._set_of[rows]] * capacity[self._measure_of[rows]])

    def supplied(self, nodes: Floats | Ints, need: Floats | None = None) -> Floats:
        """Returns what a fleet gives each row. A node counts for at most the row's `need`."""
        used = np.flatnonzero(nodes)
        supply = self.supply(slice(None), used)
        return np.asarray(
            (supply if need is None else np.minimum(supply, need[:, None])) @ nodes[used]
        )

    def solve(
        self,
        need: Floats,
        cost: Floats,
        left: Ints | None = None,
        at_least_zero: Floats | None = None,
    ) -> Floats | None:
        """Returns the cheapest fractional fleet, or None if the limits rule every fleet out.

        A row joins the program only once a solution breaks it, and few ever do. `at_least_zero` has
        extra rows over the columns, whose sums may not be negative.
        """
        program, uses = Program(), self._problem.uses
        program.add_columns(cost, np.zeros((len(cost), 0)))
        limits = 0 if left is None else len(left)
        units = np.maximum(np.abs(uses[:, :limits]).max(axis=0, initial=0), 1)
        if left is not None and limits:
            program.add_rows(np.full(limits, -INFINITY), left / units, (uses / units).T)
        if at_least_zero is not None:
            limits += (extra := len(at_least_zero))
            program.add_rows(np.zeros(extra), np.full(extra, INFINITY), at_least_zero)
        rows = self._active[need[self._active] > 0]
        if not len(rows):
            cheapest = int(self._problem.reach[self._items].sum(axis=0).argmax())
            rows = _most_broken(np.where(need > 0, 2.0, 0) - self._share(cheapest, need))
        self._active, scales = np.zeros(0, np.int64), np.zeros(0)
        while len(rows):
            supply = np.minimum(self.supply(rows), need[rows, None])
            scale = np.maximum(supply.max(axis=1), 1e-300)
            program.add_rows(
                need[rows] / scale, np.full(len(rows), INFINITY), supply / scale[:, None]
            )
            self._active, scales = np.append(self._active, rows), np.append(scales, scale)
            if not program.solve():
                return None
            nodes = np.where(program.values > 1e-9, program.values, 0)
            broken = np.where(
                need > 0, 1 - self.supplied(nodes, need) / np.maximum(need, 1e-300), 0
            )
            broken[self._active] = 0
            rows = _most_broken(broken)
        self.duals = np.maximum(program.duals[limits:], 0) / scales
        self.limit_duals = np.maximum(-program.duals[: len(units)], 0) / units
        binding = self.duals > 0
        self._active, self.duals = self._active[binding], self.duals[binding]
        return nodes

    def bound(self, need: Floats, price: Floats) -> float:
        """Returns a lower bound on price from the last duals, without trusting the LP solver.

        If prices for the rows value no column above its price, they value the need at no more than
        any fleet that meets it costs. The duals are scaled until that is so.
        """
        supply = np.minimum(self.supply(self._active), need[self._active, None])
        duals = np.where((supply[:, price <= 0] > 0).any(axis=1), 0, self.duals)
        worth = duals @ supply
        excess = (worth[price > 0] / price[price > 0]).max(initial=0)
        return float(duals @ need[self._active] / excess) if excess > 0 else 0.0

    def tightest(self, need: Floats, nodes: Floats, count: int) -> tuple[Floats, Floats]:
        """Returns supply and need for the rows that a fleet meets most narrowly.

        One more row is their sum, weighted by the last solve's duals.
        """
        rows = np.flatnonzero(need > 0)
        surplus = self.supplied(nodes, need)[rows] / need[rows]
        rows = np.concatenate([self._active, rows[np.argsort(surplus, kind="stable")[:count]]])
        supply = np.minimum(self.supply(rows), need[rows, None])
        weights = np.pad(self.duals, (0, len(rows) - len(self.duals)))
        return np.vstack([supply, weights @ supply]), np.append(need[rows], weights @ need[rows])

    def worth(self) -> Floats:
        """Returns, by column, what the last solve's duals would pay for one node."""
        return self.duals @ np.minimum(self.supply(self._active), self.demand[self._active, None])

    def pod_prices(self) -> Floats:
        """Returns, by item, what the last solve's duals charge one pod for its size."""
        prices = np.zeros(len(self._problem.count))
        for row, dual in zip(self._active.tolist(), self.duals.tolist(), strict=True):
            if row < self.measured:
                weights = self._weights[:, self._measure_of[row]]
                prices[self._items] += dual * weights * self._within[self._set_of[row]]
        return prices

    def _share(self, column: int, need: Floats) -> Floats:
        supply = self.supply(slice(None), np.array([column]))[:, 0]
        return np.minimum(supply / np.maximum(need, 1e-300), 1)


class RoughFleet(NamedTuple):
    """The cheapest fractional fleet, as `nodes` of each column: all zeros if there is none."""

    problem: Problem
    cover: Cover | None  # Solved for that fleet, if there is one.
    nodes: Floats

    @classmethod
    def of(cls, problem: Problem) -> Self:
        count = problem.count * problem.reach.any(axis=1)
        cover = Cover(problem, count) if count.any() else None
        nodes = cover.solve(cover.demand, problem.cost, problem.left) if cover else None
        if nodes is None:
            return cls(problem, None, np.zeros(len(problem.cost)))
        return cls(problem, cover, nodes)


def _most_broken(broken: Floats) -> Ints:
    rows = np.flatnonzero(broken > _TOLERANCE)
    rows = rows[np.argsort(-broken[rows], kind="stable")]
    # Neighbours in this order are often near duplicates, so the picks are spread out.
    picks = {int(len(rows) ** (step / _ROWS_A_ROUND)) - 1 for step in range(_ROWS_A_ROUND + 1)}
    return rows[sorted(picks)] if len(rows) else rows


def _column_sets(reach: Bools, bulk: Floats) -> tuple[Bools, Bools]:
    """Returns sets of columns as [set, column], and the items confined to each as [set, item]."""
    first, kind = distinct_rows(reach)
    kinds = reach[first]
    outside = kinds.astype(np.float32) @ (~kinds).T.astype(np.float32)  # [kind, set]
    inside = outside == 0
    chosen = np.arange(len(kinds))
    if len(kinds) > _MOST_SETS:
        # The sets that confine the most bulk to each column are the likeliest to matter.
        confined = np.bincount(kind, bulk) @ inside
        chosen = np.argsort(-confined / kinds.sum(axis=1), kind="stable")[:_MOST_SETS]
    sets = np.concatenate([kinds.any(axis=0, keepdims=True), kinds[chosen]])
    within = np.concatenate([np.ones((1, len(kinds)), bool), inside[:, chosen].T])
    return sets, within[:, kind]


def _measures(problem: Problem, items: Ints, pods: Ints) -> tuple[Floats, Floats]:
    """Returns the measures of items as [item, measure], and of columns as [measure, column]."""
    size, room = problem.size[items], problem.room
    both = np.concatenate([size, room]) / np.maximum(room.max(axis=0), 1)
    parts = [both]
    for a, b in combinations(np.flatnonzero(size.any(axis=0))[:4].tolist(), 2):
        # The lesser of two resources, so that one node's CPU is not paired with another's memory.
        ratios = _telling_ratios(both[: len(items), [a, b]], pods, both[len(items) :, [a, b]])
        parts.append(np.minimum(both[:, a, None] * ratios, both[:, b, None]))
    # How many whole pods of a common size fit, so that room too small for one is seen as lost.
    first, kind = distinct_rows(size)
    common = np.argsort(-np.bincount(kind, pods * problem.bulk[items]), kind="stable")
    units = size[first[common[:_MOST_UNITS]]]
    parts.append(fit_counts(units, np.concatenate([size, room])).T.astype(float))
    measures = np.concatenate(parts, axis=1)
    return measures[: len(items)], measures[len(items) :].T


def _telling_ratios(size: Floats, pods: Ints, room: Floats) -> Floats:
    """Picks ratios of two resources from among the pods' own, where a row is tightest."""
    room = room[(room > 0).all(axis=1)]
    asks = (size > 0).all(axis=1)
    if not len(room) or not asks.any():
        return np.zeros(0)
    offered = room[:, 1] / room[:, 0]
    ratios, weight = size[asks, 1] / size[asks, 0], np.sqrt(size[asks].prod(axis=1)) * pods[asks]
    order = np.flatnonzero((ratios > offered.min()) & (ratios < offered.max()))
    order = order[np.argsort(ratios[order], kind="stable")]
    marks = (np.arange(_MOST_RATIOS) + 0.5) / _MOST_RATIOS * weight[order].sum()
    picked = order[np.searchsorted(np.cumsum(weight[order]), marks)] if len(order) else order
    return np.array(sorted(set(ratios[picked].tolist())))


def _counter_rows(problem: Problem, items: Ints, pods: Ints) -> tuple[Floats, Floats]:
    """Returns the rows for pods that are capped on each node: [row, column], and each demand."""
    count = dict(zip(items.tolist(), pods.tolist(), strict=True))
    capacity, demands = [], []
    joint = np.zeros(problem.room.shape)
    joint_demand = np.zeros(problem.room.shape[1])
    counted: set[int] = set()
    for rank, (counter, takers) in enumerate(tightest_counters(problem, count), 1):
        for group in [takers, *([each] for each in takers[:3] if len(takers) > 1)]:
            most = problem.most[group]
            capacity.append(np.minimum(most.sum(axis=0), problem.caps[counter]))
            demands.append(sum(count[each] for each in group))
        fresh = [each for each in dict.fromkeys(takers) if each not in counted]
        if fresh:
            counted.update(fresh)
            size, most = problem.size[fresh], problem.most[fresh]
            largest = (size[:, None, :] * (most > 0)[:, :, None]).max(axis=0)
            joint += largest * np.minimum(most.sum(axis=0), problem.caps[counter])[:, None]
            joint_demand += np.array([count[each] for each in fresh], float) @ size
        if rank.bit_count() == 1:
            # Small nodes meet each counter's own row, yet cannot fit a pod of every counter.
            capacity.extend(np.minimum(joint, problem.room).T[joint_demand > 0])
            demands.extend(joint_demand[joint_demand > 0])
    return np.array(capacity, float).reshape(-1, len(problem.cost)), np.array(demands, float)


def tightest_counters(problem: Problem, count: dict[int, int]) -> list[tuple[int, list[int]]]:
    """Returns the counters that need the most nodes, each with the items that add to it."""
    takers: dict[int, list[int]] = defaultdict(list)
    for item in count:
        for counter in problem.increments[item]:
            takers[counter].append(item)
    nodes = {c: sum(count[i] for i in each) / max(problem.caps[c], 1) for c, each in takers.items()}
    tight = sorted((c for c in takers if nodes[c] > 1), key=lambda counter: -nodes[counter])
    return [(counter, takers[counter]) for counter in tight[:_MOST_COUNTERS]]
