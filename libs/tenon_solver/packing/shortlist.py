"""Keeps the columns that a cheap fleet is likeliest to use, when there is no time to try all.

Spot prices and DaemonSets with selectors leave a thousand columns of which none dominates another,
though most are far too dear or the wrong size for the pods.
"""

import numpy as np

from tenon_solver.bits import Floats, Ints
from tenon_solver.packing.cover import Cover
from tenon_solver.packing.problem import Problem, distinct_rows


def shortlist(problem: Problem, cover: Cover, fleet: Floats, wanted: int) -> Ints:
    """Returns about so many columns, by what the duals of the cover's last solve make them worth.

    Columns that admit the same items compete only with each other, so every zone keeps some. The
    fleet's own columns stay, and so does the cheapest for one pod of each item.
    """
    cost = problem.cost + problem.uses @ cover.limit_duals + 1e-9
    _, kind = distinct_rows(problem.allowed.T)
    order = np.lexsort((-cover.worth() / cost, kind))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    kept = (rank < -(-wanted // (kind.max() + 1))) | (fleet > 0)
    kept[np.where(problem.reach, cost, np.inf).argmin(axis=1)] = True
    return np.flatnonzero(kept)
