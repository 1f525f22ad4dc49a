"""Splits each item over the columns of a fleet as evenly as their room allows.

This is the split of greatest entropy that fits the room of each column. Its dual has one price for
each column and resource, which an interior-point method finds in about a dozen Newton steps.
"""

import numpy as np

from tenon_solver.bits import Bools, Floats

_STEPS = 30
_CLOSE_ENOUGH = 5e-4
_LAST_BARRIER = 2e-4
_RIDGE = 2e-5  # Keeps the prices finite when the pods cannot all fit.


def smooth_split(size: Floats, count: Floats, reach: Bools, room: Floats) -> Floats:
    """Returns the share of each item's pods for each group of nodes, as [item, group].

    `size` is [item, resource] and `room` is [group, resource], in units of about one pod.
    """
    groups, resources = room.shape
    needed = count @ size
    supply = (room[:, needed > 0] / needed[needed > 0]).min(axis=1)
    prior = np.where(reach, np.log(np.maximum(supply, 1e-9)), -1e4)
    limit, scale = room.ravel(), np.maximum(room.ravel(), 1)
    same_group = np.kron(np.eye(groups), np.ones((resources, resources)))

    def shares_at(prices: Floats) -> tuple[float, Floats]:
        scores = prior - size @ prices.reshape(groups, resources).T
        top = scores.max(axis=1, keepdims=True)
        shares = np.exp(scores - top)
        totals = shares.sum(axis=1, keepdims=True)
        rent = prices @ (limit + _RIDGE * scale * prices / 2)
        return float(count @ (np.log(totals) + top)[:, 0] + rent), shares / totals

    prices, barrier = np.full(len(limit), 0.2), 0.01
    slack = barrier * scale / prices
    value, shares = shares_at(prices)
    for _ in range(_STEPS if groups > 1 else 0):
        parts = (shares[:, :, None] * size[:, None, :]).reshape(len(size), -1)
        excess = count @ parts - limit - _RIDGE * scale * prices
        if barrier == _LAST_BARRIER and (excess <= _CLOSE_ENOUGH * scale).all():
            break
        barrier = max(barrier / 3, _LAST_BARRIER)
        push, weighted = barrier * scale, parts * count[:, None]
        curvature = np.tile(weighted.T @ size, groups) * same_group - weighted.T @ parts
        curvature += np.diag(_RIDGE * scale + slack / prices)
        step = np.linalg.solve(curvature, excess + push / prices)
        length = min(1.0, 0.95 / max((-step / prices).max(), 1e-9))
        for _ in range(8):
            trial = prices + length * step
            trial_value, trial_shares = shares_at(trial)
            if trial_value - value < push @ np.log(trial / prices):
                break
            length /= 3
        else:
            break
        slack = np.maximum((push - slack * step) / prices, slack / 20)
        prices, value, shares = trial, trial_value, trial_shares
    return np.round(shares, 9)
