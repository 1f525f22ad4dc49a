"""Chooses the offer for one node among those that hold its pods.

The order is the heavier pool, reserved capacity, an ordinary type, and then price, within the
ledger and the pool's `minValues`.
"""

from typing import NamedTuple

import numpy as np

from tenon_model.plan import SolveOptions
from tenon_solver.bits import from_flags, lowest, to_flags
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.draft.fallbacks import Fallbacks
from tenon_solver.draft.limits import Limits, Usage


class OfferChoice(NamedTuple):
    offer: int
    usage: Usage  # Enough for the smallest set of options that keeps `minValues`.


class OfferSelector:
    def __init__(
        self, candidates: Candidates, options: SolveOptions, most_nodes: int, *, spot: bool = True
    ) -> None:
        self.offer_index = offer_index = candidates.offer_index
        self.limits = Limits(candidates, options.price_budget, most_nodes)
        self.fallbacks = Fallbacks(candidates)
        self.strict = options.min_values_policy == "Strict"
        self.available = (
            offer_index.every & ~candidates.sold_out & ~(0 if spot else offer_index.spot)
        )
        self.with_min_values = [
            (bits, wanted)
            for bits, wanted in zip(
                offer_index.by_pool_variant, self.fallbacks.min_values, strict=True
            )
            if wanted
        ]
        self._varied = sum(bits for bits, _ in self.with_min_values)
        self.node_charge = options.node_charge

    def cost(self, offer: int) -> float:
        """What the search counts for an offer. A reservation is paid for already."""
        return self.node_charge + (
            0 if self.offer_index.reserved >> offer & 1 else self.offer_index.prices[offer]
        )

    def choose(
        self, fitting: int, refund: Usage | None = None, *, lean: bool = False
    ) -> OfferChoice | None:
        """With `lean`, the offer that takes least of the limits comes before the cheapest."""
        if self.limits.active:
            fitting &= self.limits.affordable(refund)
        left = fitting & self.available
        while left:
            offer = self._first(left, lean)
            if found := self.choice_for(offer, fitting):
                return found
            left &= ~self._alike(offer)
        return None

    def choice_for(self, offer: int, fitting: int) -> OfferChoice | None:
        usage = self.limits.usage_of(offer)
        if not self._varied >> offer & 1:
            return OfferChoice(offer, usage)
        if self.fallbacks.fallback_set(offer, fitting).short:
            return None if self.strict else OfferChoice(offer, usage)
        return OfferChoice(offer, self._leanest_usage(offer, fitting) if any(usage) else usage)

    def meeting_min_values(self, fitting: int) -> int:
        """The holders, less those of pools whose `minValues` they cannot meet."""
        for bits, _ in self.with_min_values if self.strict else ():
            left = fitting & bits & self.available
            while left and self.fallbacks.fallback_set(lowest(left), fitting).short:
                left &= ~self._alike(lowest(left))
            if not left:
                fitting &= ~bits
        return fitting

    def _first(self, offers: int, lean: bool) -> int:
        offer_index = self.offer_index
        offers &= next(bits for bits in offer_index.tiers.values() if bits & offers)
        offers = offers & offer_index.reserved or offers & offer_index.ordinary or offers
        if lean and self.limits.active:
            return int(
                np.where(
                    to_flags(offers, offer_index.size), self.limits.limit_share, np.inf
                ).argmin()
            )
        return lowest(offers)

    def _alike(self, offer: int) -> int:
        """The offers that have the same menus as this one: those of its line and sale."""
        table = self.offer_index.offers
        return from_flags(
            (table.pool_variant == table.pool_variant[offer])
            & (table.purchase_option == table.purchase_option[offer])
        )

    def _leanest_usage(self, offer: int, fitting: int) -> Usage:
        limits = self.limits
        fallback_set = self.fallbacks.fallback_set(offer, fitting)
        for limit_share in sorted(
            set(limits.limit_share[to_flags(fitting, self.offer_index.size)].tolist())
        ):
            if limit_share >= limits.limit_share[offer]:
                lean = self.fallbacks.fallback_set(
                    offer, fitting & from_flags(limits.limit_share <= limit_share)
                )
                if not lean.short:
                    fallback_set = lean
                    break
        return tuple(limits.uses[fallback_set.offers].max(axis=0).tolist())
