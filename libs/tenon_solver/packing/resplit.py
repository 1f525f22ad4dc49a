"""Finds tight fits in a small fleet, by dividing two nodes' pods between them in the best way.

Each step prices every division at once. The cheapest fleets are nearly full, and no path of valid
packings may lead to them, so a node may be overfull for a time. It then pays a fine, which rises
until every node fits again.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenon_solver.bits import Bools, Ints, lowest
from tenon_solver.packing.packed_vectors import PackedVectors
from tenon_solver.packing.problem import Bin, Problem, cost_of, distinct_rows, movable

_MOST_DIVISIONS = 600
_HEAT = 0.02  # At the start, the noise in a division's cost, as a share of an average node's.
_LEAST_FINE, _MOST_FINE = 1.0, 30.0  # As multiples of what the missing room would cost.
_FINE_RISE, _FINE_FALL = 1.1, 0.5
_CHANCE_OF_NEW_NODE = 0.1
_ROUNDING = 1.001

_Singles = NDArray[np.float32]  # Precise enough for estimates, and quicker.


class _Kind(NamedTuple):
    """The columns that admit some set of items, as those of one zone do. Cheapest first."""

    cost: _Singles  # [column]
    total_room: _Singles  # [column]
    room: _Singles  # [measure, column, 1]
    as_item: dict[int, int]  # What each item's pods are here: itself, a sibling, or absent.


@dataclass(eq=False, slots=True)
class _Node:
    kind: _Kind
    items: dict[int, int] = field(default_factory=dict)
    load: _Singles = field(default_factory=lambda: np.zeros(1, np.float32))  # [measure, 1]
    column: int = -1  # The cheapest that holds its pods, if any does.
    cost: float = 0.0  # That column's.
    is_overfull: bool = False  # It would rather pay a fine than that cost.


class _Transfer(NamedTuple):
    """Pods that can change nodes: the first node gains `least`, or one of the next counts."""

    ways: int  # How many counts there are to choose from.
    least: int
    in_first: int  # Their item on the first node.
    in_second: int


def resplit(problem: Problem, bins: list[Bin], left: Ints, steps: int, bound: float) -> list[Bin]:
    """Returns bins for the same pods that cost no more, stopping early if they reach `bound`.

    `left` is what the limits allow for all of them.
    """
    best, best_cost = bins, cost_of(problem, bins)
    if best_cost <= bound:
        return bins
    search, fine, heat = _Search(problem, bins), _LEAST_FINE, _HEAT * best_cost / len(bins)
    for step in range(steps):
        search.step(fine, heat * (1 - step / steps * 0.7))
        nodes = search.nodes
        fine *= _FINE_RISE if any(node.is_overfull for node in nodes) else _FINE_FALL
        fine = min(max(fine, _LEAST_FINE), _MOST_FINE)
        cost = sum([node.cost for node in nodes])
        if cost < best_cost - 1e-9:
            columns = [node.column for node in nodes]
            if (problem.uses[columns].sum(axis=0) <= left).all():
                best, best_cost = [Bin(node.column, dict(node.items)) for node in nodes], cost
            if best_cost <= bound:
                break
    return best


class _Search:
    """The fleet as the search has it now. Fines are estimates, but a node's column is exact."""

    def __init__(self, problem: Problem, bins: list[Bin]) -> None:
        items, swaps = movable(problem, bins)
        self._random = Random(0)
        self._space = PackedVectors(problem, items)
        self._cost: list[float] = problem.cost.tolist()
        self._most: list[int] = problem.most.max(axis=1).tolist()
        self._swap_of = {n: (s, d) for s in swaps for d, n in enumerate(s.items) if n is not None}
        self._size, room = _measures(problem, items)
        allowed = problem.allowed[items]
        first, kind_of = distinct_rows(allowed.T)
        self._kinds = []
        for admitted in allowed.T[first]:
            columns = np.flatnonzero(allowed[admitted].all(axis=0))
            cost, as_item = problem.cost[columns].astype(np.float32), self._as_item(items, admitted)
            by_measure = room[columns].T[:, :, None].copy()
            self._kinds.append(_Kind(cost, room[columns].sum(axis=1), by_measure, as_item))
        self.nodes = [_Node(self._kinds[kind_of[x.column]], dict(x.items)) for x in bins]
        for node in self.nodes:
            self._update(node)
        draws = [self._random.expovariate(1) + 1e-12 for _ in range(2 * _MOST_DIVISIONS)]
        self._noise = np.log(np.array(draws, np.float32))

    def _as_item(self, items: list[int], admitted: Bools) -> dict[int, int]:
        found: dict[int, int] = {}
        for item in np.array(items)[admitted].tolist():
            siblings = self._swap_of[item][0].items if item in self._swap_of else ()
            found |= {each: item for each in siblings if each is not None and each not in found}
            found[item] = item
        return found

    def step(self, fine: float, heat: float) -> None:
        """Divides the pods of two nodes again. `heat` lets a slightly dearer division win."""
        first, second = self._pair()
        if not (transfers := self._transfers(first, second)):
            return
        ways, least, items, _ = zip(*transfers, strict=True)
        gains = _divisions(ways) + np.array(least, np.float32)[:, None]
        moved = self._size.take(items, axis=0).T @ gains
        # A node that could cost more than both together is of no use.
        ceiling = first.cost + second.cost + self._cost[0] / 2
        first_costs = _costs(first.kind, first.load + moved, fine, ceiling)
        second_costs = _costs(second.kind, second.load - moved, fine, ceiling)
        start = int(self._random.random() * _MOST_DIVISIONS)
        best = (
            first_costs + second_costs + heat * self._noise[start : start + len(moved.T)]
        ).argmin()
        if any(chosen := gains[:, best].tolist()):
            for transfer, gain in zip(transfers, chosen, strict=True):
                if gain:
                    self._add(first, transfer.in_first, int(gain))
                    self._add(second, transfer.in_second, -int(gain))
            self._update(first)
            self._update(second)
        first.is_overfull = first.cost > first_costs.item(best) * _ROUNDING
        second.is_overfull = second.cost > second_costs.item(best) * _ROUNDING
        self.nodes = [x for x in dict.fromkeys((*self.nodes, second)) if x.items]

    def _pair(self) -> tuple[_Node, _Node]:
        """Picks two nodes, of which the first is often overfull and the second may be new."""
        random, choice = self._random.random, self._random.choice
        overfull = [node for node in self.nodes if node.is_overfull]
        first = choice(overfull if overfull and random() < 0.5 else self.nodes)
        others = [node for node in self.nodes if node is not first]
        if others and random() > _CHANCE_OF_NEW_NODE:
            second = choice(others)
        else:
            second = _Node(first.kind if random() < 0.5 else choice(self._kinds))
        for node in (first, second):  # A node whose pods are free to move may change its zone.
            kind = self._kinds[int(random() * len(self._kinds))]
            if (
                node.items
                and kind is not node.kind
                and all(kind.as_item.get(item) == item for item in node.items)
            ):
                node.kind = kind
        return first, second

    def _transfers(self, first: _Node, second: _Node) -> list[_Transfer]:
        """Lists what can change nodes, narrowed at random if there are too many divisions."""
        pairs: list[tuple[int | None, int | None]]
        pairs = [(item, second.kind.as_item.get(item)) for item in first.items]
        pairs += [(first.kind.as_item.get(item), item) for item in second.items]
        found, swaps_seen = [], set()
        for a, b in dict.fromkeys(pairs):
            if a is None or b is None:
                continue
            if a in self._swap_of:
                # Two transfers of one class could together break what each alone keeps.
                if (swap := id(self._swap_of[a][0])) in swaps_seen:
                    continue
                swaps_seen.add(swap)
            in_first, in_second = first.items.get(a, 0), second.items.get(b, 0)
            gain = self._may_move(b, a, min(in_second, self._most[a] - in_first))
            loss = self._may_move(a, b, min(in_first, self._most[b] - in_second))
            if gain or loss:
                found.append([loss, gain, a, b])
        divisions = math.prod([each[0] + each[1] + 1 for each in found])
        while divisions > _MOST_DIVISIONS:
            index, side = divmod(int(self._random.random() * 2 * len(found)), 2)
            if (moves := found[index])[side]:
                divisions -= divisions // (moves[0] + moves[1] + 1)
                moves[side] -= 1
        return sorted([_Transfer(x + y + 1, -x, a, b) for x, y, a, b in found if x or y])

    def _may_move(self, source: int, target: int, most: int) -> int:
        """Returns how many pods, up to `most`, a spread lets change from one item to the other."""
        if source == target or most <= 0:
            return max(most, 0)
        (swap, giver), (_, taker) = self._swap_of[source], self._swap_of[target]
        counts = swap.counts.copy()
        for moved in range(most):
            counts[giver] -= 1
            counts[taker] += 1
            if max(counts) - min(counts) > swap.max_skew:
                return moved
        return most

    def _add(self, node: _Node, item: int, count: int) -> None:
        if total := node.items.get(item, 0) + count:
            node.items[item] = total
        else:
            del node.items[item]
        if item in self._swap_of:
            swap, domain = self._swap_of[item]
            swap.counts[domain] += count

    def _update(self, node: _Node) -> None:
        """Works out a node's load and column from its pods."""
        counts = np.array(list(node.items.values()), np.float32)
        node.load = (counts @ self._size.take(list(node.items), axis=0))[:, None]
        space, load, columns = self._space, 0, -1
        for item, count in node.items.items():
            load += space.size[item] * count
            columns &= space.reach[item]
        columns &= space.fitting(load)
        if columns and (space.top - load) & space.guard == space.guard:
            node.column = lowest(columns)
            node.cost = self._cost[node.column] if node.items else 0.0
        else:
            node.column, node.cost = -1, math.inf


def _costs(kind: _Kind, loads: _Singles, fine: float, ceiling: float) -> _Singles:
    """Returns a node's least cost, fine included, for each load in [measure, division]."""
    columns = slice(max(int(kind.cost.searchsorted(np.float32(ceiling))), 1))
    # The missing room is the greater of load and room, less the room. This is [column, division].
    costs = np.add.reduce(np.maximum(loads[:-1, None], kind.room[:, columns]))
    costs += (kind.cost / fine - kind.total_room)[columns, None]
    least: _Singles = np.minimum.reduce(costs) * fine
    least *= loads[-1] > 0
    return least


def _measures(problem: Problem, items: list[int]) -> tuple[_Singles, _Singles]:
    """Returns sizes as [item, measure] and rooms as [column, measure], both by what they cost.

    The measures are the resources, and the counters that different items can add to on one node.
    Sizes have a last one more, which counts pods.
    """
    takers: dict[int, list[int]] = defaultdict(list)
    for item in items:
        for counter in dict.fromkeys(problem.increments[item]):
            takers[counter].append(item)
    shared = [x for x, each in takers.items() if problem.allowed[each].sum(axis=0).max() > 1]
    added = np.array([[each.count(x) for x in shared] for each in problem.increments])
    caps = np.tile([problem.caps[each] for each in shared], (len(problem.cost), 1))
    rates = np.append(problem.rates(), np.full(len(shared), problem.cost[0]))
    size = np.column_stack([np.hstack([problem.size, added]) * rates, np.ones(len(added))])
    room = np.hstack([problem.room, caps]) * rates
    return size.astype(np.float32), room.astype(np.float32)


@lru_cache(maxsize=512)
def _divisions(ways: tuple[int, ...]) -> _Singles:
    """Returns every combination of counts below `ways`, as [transfer, division]."""
    return np.indices(ways, np.float32).reshape(len(ways), -1)
