"""Raises the lower bound of a small plan, using the fact that nodes are bought whole.

It builds every fleet that could cost less than a ceiling, one column at a time. When there are too
many, it drops those with the highest bounds and lowers the ceiling to match, so the result is still
a proof.
"""

import numpy as np

from tenon_solver.bits import Floats

_FLEETS_KEPT = 400
_MOST_OF_A_COLUMN = 200  # In a larger plan, whole nodes add next to nothing to the bound.


def whole_node_bound(supply: Floats, need: Floats, price: Floats, ceiling: float) -> float:
    """Returns a lower bound on the price of whole nodes that supply every row's `need`.

    `supply` is [row, column], and `ceiling` is the price of a fleet that is known to be enough.
    """
    columns = np.flatnonzero(price < ceiling)
    if not len(columns):
        return ceiling
    if ceiling > _MOST_OF_A_COLUMN * price[columns].min():
        return 0.0
    columns = columns[np.argsort(-price[columns], kind="stable")]
    shares, price = (supply[:, columns] / need[:, None]).T, price[columns]  # [column, row]
    # The least that a whole row can cost, from each column on; after the last, nothing can be had.
    rates = np.minimum.accumulate((price[:, None] / np.maximum(shares, 1e-12))[::-1])[::-1]
    rates = np.concatenate([rates[1:], np.full((1, len(need)), 1e12)])
    cost, unmet = np.zeros(1), np.ones((1, len(need)))
    for share, each, rate in zip(shares, price.tolist(), rates, strict=True):
        counts = np.arange(int(ceiling / each) + 1)
        costs = cost[:, None] + counts * each
        fleet, count = np.nonzero(costs < ceiling)
        cost, unmet = costs[fleet, count], unmet[fleet] - count[:, None] * share
        rest = ((unmet - 1e-9) * rate).max(axis=1, initial=0)
        ceiling = min(ceiling, float(cost[rest == 0].min(initial=ceiling)))
        bounds = cost + rest
        if np.count_nonzero(bounds < ceiling) > _FLEETS_KEPT:
            ceiling = float(np.partition(bounds, _FLEETS_KEPT)[_FLEETS_KEPT])
        cost, unmet = cost[bounds < ceiling], unmet[bounds < ceiling]
        if not len(cost):
            break
    return ceiling
