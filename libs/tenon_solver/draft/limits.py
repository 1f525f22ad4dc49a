"""What a plan may still buy under pool limits, reservations' counts and the price cap."""

import math
from collections.abc import Iterator, Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from tenon_model.catalog import instances_left
from tenon_model.labels import POOL
from tenon_model.pool import NodePool
from tenon_model.quantity import NODES, format_quantity
from tenon_solver.bits import EVERYTHING, BitSet, Floats, Ints, ThresholdIndex, to_flags
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.cluster.pool_limits import headroom
from tenon_solver.offers.needs import LARGEST_AMOUNT

_MICRODOLLARS = 1_000_000

Usage = tuple[int, ...]
"""An amount for each of the active limits."""


class Limit(NamedTuple):
    """One amount that new nodes use up, and the explanation for a pod that it keeps waiting."""

    uses: ThresholdIndex  # How much of it each offer takes.
    room: int
    reason: str
    message: str


class Limits:
    """The limits before the plan. Only those that `most_nodes` new nodes could reach are `active`.

    `uses` is [offer, limit]. `limit_share` is, for each offer, the sum of its shares of all the
    limits.
    """

    def __init__(self, candidates: Candidates, price_budget: float | None, most_nodes: int) -> None:
        found = [*_reservations(candidates), *_price_cap(candidates, price_budget)]
        found += [
            each for pool in candidates.offer_index.pools for each in _pool_limits(candidates, pool)
        ]
        self.active = [each for each in found if each.uses.top * most_nodes > each.room]
        columns = [each.uses.amounts for each in self.active]
        self.uses: Ints = np.array(columns, np.int64).reshape(len(columns), candidates.first_node).T
        self.room = [each.room for each in self.active]
        self.nothing: Usage = (0,) * len(self.active)
        self.limit_share: Floats = self.uses @ (1 / np.maximum(np.array(self.room, float), 1))

    def usage_of(self, offer: int) -> Usage:
        return tuple(self.uses[offer].tolist()) if self.active else ()

    def within(self, allowance: Sequence[int]) -> BitSet:
        """Returns the offers that use no more than this much of each limit."""
        offers = EVERYTHING
        for limit, amount in zip(self.active, allowance, strict=True):
            if amount < limit.uses.top:
                offers &= ~limit.uses.at_least(max(amount, 0) + 1)
        return offers


class RemainingLimits:
    """What one draft's new nodes leave of the limits."""

    def __init__(self, limits: Limits) -> None:
        self.left = list(limits.room)
        self._limits = limits
        self._affordable: dict[Usage, BitSet] = {}

    def affordable(self, refund: Usage | None = None) -> BitSet:
        """Returns the offers that fit in what is left, once a replaced node is refunded."""
        refund = refund or self._limits.nothing
        if refund not in self._affordable:
            self._affordable[refund] = self._limits.within(list(map(add, self.left, refund)))
        return self._affordable[refund]

    def exchange(self, old: Usage, new: Usage) -> None:
        """Gives back one node's usage and takes another's."""
        if old != new:
            self._affordable.clear()
            self.left = [left + a - b for left, a, b in zip(self.left, old, new, strict=True)]


def _pool_limits(candidates: Candidates, pool: NodePool) -> Iterator[Limit]:
    index, cluster = candidates.offer_index, candidates.cluster
    in_pool = to_flags(index.by_pool.get(pool.name, 0), index.size)
    unlaunched = [
        in_pool & index.offers.meeting(*node.launches_as)
        for node in cluster.unlaunched.values()
        if node.labels.get(POOL) == pool.name and node.launches_as is not None
    ]
    for resource, left in sorted(headroom(cluster, pool).items()):
        capacity, room = index.capacity(resource), left
        if resource != NODES:
            # A claim that has no size yet counts as the largest offer that it could become.
            room -= sum(int(capacity[offers].max(initial=0)) for offers in unlaunched)
        limit = format_quantity(pool.limits[resource], resource)
        yield Limit(
            ThresholdIndex(capacity * in_pool),
            min(max(room, 0), LARGEST_AMOUNT),
            "NodePoolLimitReached",
            f"another node would exceed its limit of {limit} {resource}",
        )


def _reservations(candidates: Candidates) -> Iterator[Limit]:
    offers = candidates.offer_index.offers
    for name, count in sorted(offers.reservation_counts.items()):
        purchase_options = [
            purchase_option
            for purchase_option, drawn in offers.reservation_of.items()
            if drawn == name
        ]
        uses = ThresholdIndex((offers.purchase_option[:, None] == purchase_options).sum(axis=1))
        left = instances_left(name, count, candidates.cluster.reservations_used)
        yield Limit(uses, left, "ReservationUsedUp", f"reservation {name} has no instance left")


def _price_cap(candidates: Candidates, budget: float | None) -> Iterator[Limit]:
    if budget is not None:
        prices = np.ceil(candidates.offer_index.offers.price * _MICRODOLLARS - 1e-6).astype(
            np.int64
        )
        room = math.floor(min(max(budget, 0), 1e12) * _MICRODOLLARS + 1e-6)
        message = "another node would take the cluster over its --max-price-per-hour"
        yield Limit(ThresholdIndex(prices), room, "PriceCapReached", message)
