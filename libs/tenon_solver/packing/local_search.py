"""Ruin and recreate: empties a few nodes, opens others that cost no more, and refills them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import BitSet
from tenon_solver.packing.packed_vectors import PackedVectors
from tenon_solver.packing.problem import Bin, Problem, Swap, movable

_HEAT = 0.05  # At the start, a loss of this share of an average node's cost is often accepted.
_WORK_A_ROUND = 60


class _PackedNode(NamedTuple):
    """A node during the search. `load` is a packed vector, and `pods` has each pod's item."""

    column: int
    load: int
    columns: BitSet  # Those that all its pods may use.
    pods: list[int]


def improve(
    problem: Problem, bins: list[Bin], left: Sequence[int], work: int, bound: float, seed: int = 0
) -> list[Bin]:
    """Returns bins for the same pods that cost no more, stopping early if they reach `bound`.

    `left` is what the limits allow for all of them.
    """
    search = _RuinAndRecreate(problem, bins, left, seed)
    best = search.run(work, bound)
    return [Bin(node.column, dict(Counter(node.pods))) for node in best]


class _RuinAndRecreate:
    """Simulated annealing, in which each step repacks the pods of up to three nodes."""

    def __init__(self, problem: Problem, bins: list[Bin], left: Sequence[int], seed: int) -> None:
        items, swaps = movable(problem, bins)
        self._space = space = PackedVectors(problem, items)
        self._random = Random(seed)
        self._cost: list[float] = problem.cost.tolist()
        self._nodes = [self._node(each) for each in bins]
        self._uses: list[list[int]] = problem.uses.T.tolist()
        self._limits = left
        self._swap_of = {n: (s, d) for s in swaps for d, n in enumerate(s.items) if n is not None}
        self._orders = _orders(problem, items)
        # A column stands for its twins in other zones, which cost the same and are as large.
        self._twins = [
            space.fitting(room & ~space.guard) & ((1 << bisect_right(self._cost, cost)) - 1)
            for room, cost in zip(space.room, self._cost, strict=True)
        ]
        first_twins = [n for n, each in enumerate(self._twins) if not each & ((1 << n) - 1)]
        self._distinct_columns = first_twins
        self._distinct_costs = [self._cost[column] for column in self._distinct_columns]
        self._work = 0

    def _node(self, source: Bin) -> _PackedNode:
        pods = [item for item, count in source.items.items() for _ in range(count)]
        columns = -1
        for item in source.items:
            columns &= self._space.reach[item]
        return _PackedNode(
            source.column, sum(map(self._space.size.__getitem__, pods)), columns, pods
        )

    @staticmethod
    def _used(uses: list[int], nodes: list[_PackedNode]) -> int:
        return sum(uses[node.column] for node in nodes)

    def run(self, work: int, bound: float) -> list[_PackedNode]:
        best, cost = self._nodes, sum(self._cost[node.column] for node in self._nodes)
        best_cost, heat = cost, _HEAT * cost / len(best)
        while self._work < work and best_cost > bound:
            self._work += _WORK_A_ROUND
            tolerance = -heat * (1 - self._work / work) * math.log(1 - self._random.random())
            moves: list[tuple[Swap, int, int]] = []
            nodes = self._step(tolerance, moves)
            if nodes is not None and self._within_limits(nodes):
                trial = sum([self._cost[node.column] for node in nodes])
                if trial <= cost + tolerance + 1e-9:
                    self._nodes, cost = nodes, trial
                    if cost < best_cost - 1e-9:
                        best, best_cost = nodes, cost
                    continue
            for swap, source, target in moves:
                swap.counts[source] += 1
                swap.counts[target] -= 1
        return best

    def _within_limits(self, nodes: list[_PackedNode]) -> bool:
        pairs = zip(self._uses, self._limits, strict=True)
        return all(self._used(uses, nodes) <= limit for uses, limit in pairs)

    def _step(
        self, tolerance: float, moves: list[tuple[Swap, int, int]]
    ) -> list[_PackedNode] | None:
        """Returns a repacking, or None if over budget. Notes changes of domain in `moves`."""
        random = self._random.random
        kept, ruined = list(self._nodes), []
        for _ in range(min(1 + int(random() * 3), len(kept))):
            ruined.append(kept.pop(int(random() * len(kept))))
        budget = sum([self._cost[node.column] for node in ruined]) + tolerance + 1e-9
        opened = self._choose_fleet(kept, ruined, budget)
        pods = [pod for node in ruined for pod in node.pods]
        pods.sort(key=self._orders[int(random() * len(self._orders))].__getitem__)
        return self._refill(kept, opened, pods, budget, moves)

    def _choose_fleet(
        self, kept: list[_PackedNode], ruined: list[_PackedNode], budget: float
    ) -> list[int]:
        """Picks random columns within the budget. `_overflow` places the pods that do not fit."""
        random, opened = self._random.random, []
        for node in ruined:
            if random() < 0.35:
                opened.append(node.column)
                budget -= self._cost[node.column]
        while random() < 0.55 and (affordable := bisect_right(self._distinct_costs, budget)):
            opened.append(self._distinct_columns[int(affordable * random() ** 0.5)])
            budget -= self._cost[opened[-1]]
        return opened

    def _refill(
        self,
        kept: list[_PackedNode],
        opened: list[int],
        pods: list[int],
        budget: float,
        moves: list[tuple[Swap, int, int]],
    ) -> list[_PackedNode] | None:
        """Puts each pod on the first node with room, then shrinks each node to its pods."""
        space = self._space
        size, reach, guard, room = space.size, space.reach, space.guard, space.room
        nodes = kept + [_PackedNode(column, 0, -1, []) for column in opened]
        free = [room[node.column] - node.load for node in nodes]
        twins = [self._twins[node.column] & node.columns for node in nodes]
        added: dict[int, list[int]] = {}
        over: list[int] = []
        previous, start, node_count = -1, 0, len(nodes)
        for pod in pods:
            amount, columns = size[pod], reach[pod]
            if pod != previous:
                previous, start = pod, 0
            for index in range(start, node_count):
                if (free[index] - amount) & guard == guard:
                    if not twins[index] & columns:
                        if (
                            pod not in self._swap_of
                            or (other := self._sibling(pod, twins[index], moves)) < 0
                        ):
                            continue
                        pod, columns = other, reach[other]
                    free[index] -= amount
                    twins[index] &= columns
                    added.setdefault(index, []).append(pod)
                    start = index
                    break
            else:
                start = node_count
                over.append(pod)
        self._work += len(pods) * (2 + node_count // 4) + node_count
        for index, extra in added.items():
            column, load, columns, before = nodes[index]
            for pod in set(extra):
                columns &= reach[pod]
            load = room[column] - free[index]
            roomy = space.fitting(load) & columns
            column = (roomy & -roomy).bit_length() - 1
            nodes[index] = _PackedNode(column, load, columns, before + extra)
            if index >= len(kept):
                budget -= self._cost[column]
        nodes = [node for node in nodes if node.pods]
        return self._overflow(nodes, len(kept), over, budget, moves) if over else nodes

    def _overflow(
        self,
        nodes: list[_PackedNode],
        first: int,
        pods: list[int],
        budget: float,
        moves: list[tuple[Swap, int, int]],
    ) -> list[_PackedNode] | None:
        """Places the pods that found no room by growing a node or opening one, whichever is
        cheaper.
        """
        space, cost = self._space, self._cost
        guard, top, fitting = space.guard, space.top, space.fitting
        settled = len(nodes)
        for pod in pods:
            amount, columns = space.size[pod], space.reach[pod]
            best, best_column = -1, (columns & -columns).bit_length() - 1
            # Growth is favoured: a node that grows has room for the pods that follow.
            least = cost[best_column] * (4 if len(nodes) > settled else 1)
            for index in range(first if len(pods) > 2 else 0, len(nodes)):
                column, load, allowed, _ = nodes[index]
                self._work += 2
                if (top - load - amount) & guard == guard and (
                    roomy := fitting(load + amount) & allowed & columns
                ):
                    grown = (roomy & -roomy).bit_length() - 1
                    if cost[grown] - cost[column] <= least:
                        best, best_column, least = index, grown, cost[grown] - cost[column]
            if best < 0:
                budget -= cost[best_column]
                nodes.append(_PackedNode(best_column, amount, columns, [pod]))
            else:
                budget -= least
                _, load, allowed, before = nodes[best]
                nodes[best] = _PackedNode(
                    best_column, load + amount, allowed & columns, [*before, pod]
                )
            self._work += 6
            if budget < 0:
                return None
        return nodes

    def _sibling(self, pod: int, columns: BitSet, moves: list[tuple[Swap, int, int]]) -> int:
        """Returns the pod's item in a domain of these columns, or -1 if its spread forbids that."""
        swap, source = self._swap_of[pod]
        counts = swap.counts
        for target, other in enumerate(swap.items):
            if other is not None and self._space.reach[other] & columns:
                counts[source] -= 1
                counts[target] += 1
                if max(counts) - min(counts) <= swap.max_skew:
                    moves.append((swap, source, target))
                    return other
                counts[source] += 1
                counts[target] -= 1
        return -1


def _orders(problem: Problem, items: Sequence[int]) -> list[dict[int, int]]:
    """Returns orders in which to put pods back: largest first, with various biases and noise."""
    random = Random(0).random
    size, bulk = problem.size[items].astype(float), problem.bulk[items] + 1e-12
    capped = np.array([bool(problem.increments[item]) for item in items])
    pinned = problem.allowed[items].sum(axis=1) < problem.allowed[items].sum(axis=1).max()
    ratio = np.log((size[:, 0] + 1) / (size[:, min(1, size.shape[1] - 1)] + 1))
    keys = []
    for turn in range(36):
        noise = np.array([random() for _ in items]) * (0.3, 1.5, 3.5)[turn % 3]
        lean = (0, 0, 2, -2)[turn // 3 % 4]
        keys.append(
            np.log(bulk)
            + lean * ratio
            + noise
            + capped * (4, 8, 0)[turn // 12]
            + pinned * 2 * (turn % 2)
        )
    return [dict(zip(items, np.argsort(np.argsort(-key)).tolist(), strict=True)) for key in keys]
