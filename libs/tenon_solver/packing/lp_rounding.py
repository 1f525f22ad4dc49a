"""Packs when many pods fit on a node: rounds the fractional fleet, and assigns the pods to it."""

import numpy as np

from tenon_solver.bits import Floats, Ints
from tenon_solver.packing.assign import Assigner
from tenon_solver.packing.cover import Cover
from tenon_solver.packing.problem import Bin, Problem, entries, loads_of

_SPARE_ROOM = 1.001
_PODS_FOR_SPARE_ROOM = 500
_MOST_ROUNDS = 40
_EVENNESS = (0.9, 0.5)
_PRICE_OF_MIXING = 1.002


def pack_by_rounding(
    problem: Problem, count: Ints, left: Ints, cover: Cover | None = None
) -> list[Bin]:
    """Places as many of the pods as the limits in `left` allow."""
    bins: list[Bin] = []
    for _ in range(_MOST_ROUNDS):
        if not count.any():
            break
        columns = _fleet(problem, count, left, cover or Cover(problem, count))
        cover = None
        if not len(columns):
            break
        assigner = Assigner(problem, columns, count)
        assigner.assign_evenly()
        fresh = assigner.bins()
        if not fresh:
            break
        count, left = assigner.left, cheapen(problem, fresh, left)
        bins += fresh
    return bins


def _fleet(problem: Problem, count: Ints, left: Ints, cover: Cover) -> Ints:
    """Returns the column of each node to buy. It rounds down, and solves again for the rest."""
    cost = problem.cost
    need, fleet = cover.demand.copy(), np.zeros(len(cost), np.int64)
    if count.sum() >= _PODS_FOR_SPARE_ROOM and not len(left):  # A limit may leave none to spare.
        need[: cover.measured] *= _SPARE_ROOM
    while need.any():
        nodes = cover.solve(need, cost, left - fleet @ problem.uses)
        if nodes is None:
            break
        if not fleet.any():
            nodes = _mixed(problem, count, cover, nodes, need, cost, left)
        whole = np.floor(nodes + 1e-6).astype(np.int64)
        if not whole.any():
            within = (problem.uses <= left - fleet @ problem.uses).all(axis=1)
            if not (nodes * within).any():
                break
            whole[(nodes * within * (cost + 1e-9)).argmax()] = 1
        fleet += whole
        need -= cover.supplied(whole)
        need[need <= cover.demand * 1e-9] = 0
    return np.repeat(np.arange(len(cost)), fleet)


def _mixed(
    problem: Problem,
    count: Ints,
    cover: Cover,
    nodes: Floats,
    need: Floats,
    cost: Floats,
    left: Ints,
) -> Floats:
    """Shares each instance type's nodes among its zones, if that costs almost nothing.

    The linear program is content with all its memory in one zone and its CPU in another, but a pod
    needs both on one node.
    """
    family = problem.family
    if family.max() + 1 == len(family) or nodes.sum() < 6:
        return nodes
    choices = problem.admitting_twins(problem.allowed)[:, family]
    pull = (count * problem.bulk) @ (problem.allowed / np.maximum(choices, 1)) + 1e-12
    share = pull / np.bincount(family, pull)[family]
    used = np.flatnonzero(np.bincount(family, nodes)[family])
    for evenness in _EVENNESS:
        rows = np.eye(len(family))[used] - (family[used, None] == family) * (
            evenness * share[used, None]
        )
        mixed = cover.solve(need, cost, left, at_least_zero=rows)
        if mixed is not None and mixed @ cost <= nodes @ cost * _PRICE_OF_MIXING:
            return mixed
    return nodes


def cheapen(problem: Problem, bins: list[Bin], left: Ints) -> Ints:
    """Moves each bin to the cheapest column that fits it. Returns what is left of the limits."""
    if not bins:
        return left
    owner, items, _ = entries(bins)
    starts = np.searchsorted(owner, np.arange(len(bins)))
    packed = np.bitwise_and.reduceat(np.packbits(problem.reach, axis=1)[items], starts)
    fits = np.unpackbits(packed, axis=1, count=len(problem.cost)).view(bool)
    for load, room in zip(loads_of(problem, bins).T, problem.room.T, strict=True):
        fits &= load[:, None] <= room
    columns = np.array([each.column for each in bins])
    for uses in problem.uses.T:
        fits &= uses <= uses[columns, None]
    columns = np.where(fits, problem.cost, np.inf).argmin(axis=1)
    for each, column in zip(bins, columns.tolist(), strict=True):
        each.column = column
    return np.asarray(left - problem.uses[columns].sum(axis=0))
