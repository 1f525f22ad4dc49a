"""Tracks the free room of many nodes, so that an item can be assigned to all of them at once."""

from collections.abc import Sequence

import numpy as np

from tenon_solver.bits import Bools, Floats, Ints

EVERY_NODE = slice(None)
_ALIKE = 2.5


class FreeRoom:
    """The free resources and the counters of some nodes, as arrays."""

    def __init__(self, room: Ints, caps: Sequence[int]) -> None:
        self.free: Ints = np.array(room.T, order="C")  # [resource, node]
        self.taken: dict[int, Ints] = {}  # By counter: [node]. A missing one is all zeros.
        self._caps = caps

    def __len__(self) -> int:
        return int(self.free.shape[1])

    def extend(self, room: Ints) -> None:
        self.free = np.concatenate([self.free, room.T], axis=1)
        self.taken = {key: np.pad(each, (0, len(room))) for key, each in self.taken.items()}

    def counter(self, counter: int) -> Ints:
        if counter not in self.taken:
            self.taken[counter] = np.zeros(len(self), np.int64)
        return self.taken[counter]

    def fits(
        self,
        size: Ints,
        increments: Sequence[int],
        must_be_zero: Sequence[int] = (),
        among: Ints | slice = EVERY_NODE,
    ) -> Ints:
        """Returns how many more such pods fit on each node."""
        free, asked = self.free[:, among], size.tolist()
        # Dividing floats is several times quicker, and as exact for amounts under 2**53.
        if all(asked):
            shares = np.minimum.reduce(free / size[:, None])
        else:
            shares = np.minimum.reduce([free[n] / x for n, x in enumerate(asked) if x])
        fits: Ints = shares.astype(np.int64)
        for counter in increments:
            taken, cap = self.taken.get(counter), self._caps[counter]
            left = cap if taken is None else np.maximum(cap - taken[among], 0)
            times = increments.count(counter)
            np.minimum(fits, left // times if times > 1 else left, out=fits)
        for counter in must_be_zero:
            if counter in self.taken:
                fits[self.taken[counter][among] > 0] = 0
        return fits

    def suits(self, size: Ints) -> Bools:
        """Flags the nodes whose first two resources are free in about this pod's ratio."""
        first, second = (self.free[0] * float(size[1])), (self.free[1] * float(size[0]))
        return np.asarray((first <= second * _ALIKE) & (second <= first * _ALIKE))

    def put(self, size: Ints, increments: Sequence[int], nodes: Ints, counts: Ints) -> None:
        """Adds `counts` such pods to these nodes."""
        for free, amount in zip(self.free, size.tolist(), strict=True):
            free[nodes] -= counts * amount
        for counter in increments:
            self.counter(counter)[nodes] += counts


def first_come(fits: Ints, order: Ints, count: int) -> tuple[Ints, Ints]:
    """Fills the nodes in this order until the pods run out. Returns nodes, and their counts."""
    order = order[:count]
    counts = np.minimum(fits[order], count)
    totals = np.cumsum(counts)
    last = int(np.searchsorted(totals, count))
    if last < len(order):
        counts[last] -= totals[last] - count
    return order[: last + 1], counts[: last + 1]


def nearest_counts(wanted: Floats, fits: Ints, total: int) -> tuple[Ints, Ints]:
    """Shares `total` pods among nodes, within `fits` and as close to `wanted` as possible.

    It returns the nodes that get pods, and their counts.
    """
    nodes = fits.nonzero()[0]
    wanted = wanted[nodes]
    if total < len(nodes):
        least = wanted.max() if total == 1 else np.partition(wanted, -total)[-total]
        leading = (wanted >= least).nonzero()[0][:total]
        nodes, wanted = nodes[leading], wanted[leading]
        if total == 1 or wanted.max() < least + 1:
            return nodes, np.ones(total, np.int64)
    fits = np.minimum(fits[nodes], total)
    if fits.sum() <= total:
        return nodes, fits
    # Raise a level until the counts under it reach the total; the last step is shared by rank.
    low, high = -wanted.max(), (fits - wanted).max() + 1
    level = min(max((total - wanted.sum()) / len(nodes), low), high)
    while True:
        taken = np.minimum(np.maximum(wanted + level, 0).astype(np.int64), fits)
        short = total - int(taken.sum())
        if short >= 0:
            gap = wanted + level - taken
            gap[taken == fits] = -np.inf
            near = (gap >= 0).nonzero()[0]
            if short <= len(near):
                taken[near[np.argsort(-gap[near], kind="stable")[:short]]] += 1
                return nodes[taken > 0], taken[taken > 0]
            low = level
        else:
            high = level
        guess = level + short / len(nodes) + (1 if short > 0 else -0.5)
        level = guess if low < guess < high and high - low < 4 else (low + high) / 2
