"""Chooses the offer for one node among those that hold its pods.

The order is the heavier pool, reserved capacity, an ordinary type, and then price, within the
ledger and the pool's `minValues`.
"""

from typing import NamedTuple

import numpy as np

from tenon_model.plan import SolveOptions
from tenon_solver.bits import from_flags, lowest, to_flags
from tenon_solver.cluster.candidates import Sites
from tenon_solver.draft.fallbacks import Fallbacks
from tenon_solver.draft.limits import Ledger, Usage


class Quote(NamedTuple):
    offer: int
    usage: Usage  # Enough for the smallest set of options that keeps `minValues`.


class Buyer:
    def __init__(
        self, sites: Sites, options: SolveOptions, most_nodes: int, *, spot: bool = True
    ) -> None:
        self.market = market = sites.market
        self.ledger = Ledger(sites, options.price_budget, most_nodes)
        self.fallbacks = Fallbacks(sites)
        self.strict = options.min_values_policy == "Strict"
        self.on_sale = market.every & ~sites.sold_out & ~(0 if spot else market.spot)
        self.varied_lines = [
            (bits, wanted)
            for bits, wanted in zip(market.line_bits, self.fallbacks.min_values, strict=True)
            if wanted
        ]
        self._varied = sum(bits for bits, _ in self.varied_lines)
        self.node_charge = options.node_charge

    def cost(self, offer: int) -> float:
        """What the search counts for an offer. A reservation is paid for already."""
        return self.node_charge + (
            0 if self.market.reserved >> offer & 1 else self.market.prices[offer]
        )

    def quote(
        self, holders: int, refund: Usage | None = None, *, lean: bool = False
    ) -> Quote | None:
        """With `lean`, the offer that takes least of the limits comes before the cheapest."""
        if self.ledger.limits:
            holders &= self.ledger.affordable(refund)
        left = holders & self.on_sale
        while left:
            offer = self._first(left, lean)
            if found := self.quote_for(offer, holders):
                return found
            left &= ~self._alike(offer)
        return None

    def quote_for(self, offer: int, holders: int) -> Quote | None:
        usage = self.ledger.usage_of(offer)
        if not self._varied >> offer & 1:
            return Quote(offer, usage)
        if self.fallbacks.menu(offer, holders).short:
            return None if self.strict else Quote(offer, usage)
        return Quote(offer, self._leanest_usage(offer, holders) if any(usage) else usage)

    def varied_enough(self, holders: int) -> int:
        """The holders, less those of pools whose `minValues` they cannot meet."""
        for bits, _ in self.varied_lines if self.strict else ():
            left = holders & bits & self.on_sale
            while left and self.fallbacks.menu(lowest(left), holders).short:
                left &= ~self._alike(lowest(left))
            if not left:
                holders &= ~bits
        return holders

    def _first(self, offers: int, lean: bool) -> int:
        market = self.market
        offers &= next(bits for bits in market.tiers.values() if bits & offers)
        offers = offers & market.reserved or offers & market.ordinary or offers
        if lean and self.ledger.limits:
            return int(np.where(to_flags(offers, market.size), self.ledger.strain, np.inf).argmin())
        return lowest(offers)

    def _alike(self, offer: int) -> int:
        """The offers that have the same menus as this one: those of its line and sale."""
        table = self.market.offers
        return from_flags((table.line == table.line[offer]) & (table.sale == table.sale[offer]))

    def _leanest_usage(self, offer: int, holders: int) -> Usage:
        ledger = self.ledger
        menu = self.fallbacks.menu(offer, holders)
        for strain in sorted(set(ledger.strain[to_flags(holders, self.market.size)].tolist())):
            if strain >= ledger.strain[offer]:
                lean = self.fallbacks.menu(offer, holders & from_flags(ledger.strain <= strain))
                if not lean.short:
                    menu = lean
                    break
        return tuple(ledger.uses[menu.offers].max(axis=0).tolist())
