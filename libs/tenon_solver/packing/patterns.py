"""Packs when few pods fit on a node: buys whole nodes of the best patterns, and fills them."""

import math

import numpy as np

from tenon_solver.bits import Floats, Ints
from tenon_solver.packing.assign import Assigner
from tenon_solver.packing.free_room import first_come
from tenon_solver.packing.master import Master
from tenon_solver.packing.problem import Bin, Problem
from tenon_solver.packing.shapes import Shapes

_MOST_ROWS = 600
_PRICE_OF_ZONES = 1.002  # If the zones add no more than this, their patterns are left as they are.


def pack_patterns(
    problem: Problem, count: Ints, nodes: float, pod_prices: Floats, rounds: int
) -> tuple[list[Bin], Ints]:
    """Returns bins, and how many pods of each item are left over from rounding down.

    `nodes` and `pod_prices` are the size and the duals of the cheapest fractional fleet.
    """
    shapes = Shapes(problem, count, nodes)
    if len(shapes.row_shape) > _MOST_ROWS:
        return [], count
    master = Master(shapes, count, problem.left)
    if problem.family.max() + 1 == len(problem.family):
        master.seed(shapes.mean(pod_prices, count))
        bought = master.optimise(rounds)
    else:
        # Zones multiply rows and columns alike, so the patterns are found with zones set aside.
        merged = shapes.without_twins(problem)
        rough = Master(merged, count, problem.left)
        rough.seed(merged.mean(pod_prices, count))
        if (bought := rough.optimise(rounds)) is not None:
            used = np.flatnonzero(bought > 1e-9)
            pattern, column = np.nonzero(rough.columns[used, None] == problem.family)
            master.adopt(rough.places[used[pattern]], column)
            enough = float(bought @ merged.cost[rough.columns]) * _PRICE_OF_ZONES
            bought = master.optimise(rounds // 4, enough)
    if bought is None:
        return [], count
    variables = np.repeat(np.arange(len(bought)), np.floor(bought + 1e-6).astype(np.int64))
    if not len(variables):
        return [], count
    assigner = Assigner(problem, master.columns[variables], count)
    _fill_places(
        assigner, shapes, master.places[variables].T.astype(np.int64, order="C"), master.loans()
    )
    assigner.assign_best_fit(assigner.largest_first())
    return assigner.bins(), assigner.left


def _fill_places(
    assigner: Assigner, shapes: Shapes, places: Ints, loans: list[tuple[int, int, float]]
) -> None:
    """Assigns items to the patterns' places, which are [shape, node].

    Larger shapes go first, and within a shape the items that have the fewest columns.
    """
    problem = assigner.problem
    choices = shapes.row_reach.sum(axis=1)[shapes.row_of]
    counters = [-len(problem.increments[item]) for item in shapes.items.tolist()]
    order = np.lexsort((counters, choices))
    for shape in np.lexsort(-shapes.size.T).tolist():
        nodes = places[shape].nonzero()[0]
        free = places[shape][nodes]
        for item in shapes.items[order[shapes.shape_of[order] == shape]].tolist():
            fits = np.minimum(assigner.fits(item, nodes), free)
            chosen, counts = first_come(fits, _fullest_first(fits, free), assigner.left[item])
            free[chosen] -= counts
            assigner.put(item, nodes[chosen], counts)
        for _, borrower, amount in (each for each in loans if each[0] == shape):
            chosen, counts = first_come(free, free.nonzero()[0], math.ceil(amount))
            free[chosen] -= counts
            places[borrower, nodes[chosen]] += counts


def _fullest_first(fits: Ints, free: Ints) -> Ints:
    """Orders nodes by their free places, since many are hard to fill with capped pods."""
    nodes = fits.nonzero()[0]
    return nodes[np.argsort(-free[nodes], kind="stable")]
