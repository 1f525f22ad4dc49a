"""Works out which offers a claim may fall back to, and whether they meet its pool's `minValues`.

A claim can only say "these types, in these zones, as these capacity types", and allows every
combination. So a type is left out if any of its offers in those zones and capacity types would
break the plan.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tenon_model import labels
from tenon_solver.bits import EVERYTHING, BitSet, Ints, to_flags
from tenon_solver.cluster.candidates import Candidates

MOST_OPTIONS = 60


class FallbackSet(NamedTuple):
    """The offers that one claim allows, its first choice included."""

    offers: Ints  # Cheapest first.
    types: tuple[str, ...]  # Cheapest first.
    short: dict[str, int]  # The keys that miss their `minValues`, and how many values they have.


class Fallbacks:
    """Builds and caches fallback sets. `min_values` has each pool variant's `minValues`."""

    def __init__(self, candidates: Candidates) -> None:
        self._offer_index = offer_index = candidates.offer_index
        self._type_of, self._type_names = offer_index.offers.column(labels.INSTANCE_TYPE)
        self._available = ~to_flags(candidates.sold_out, offer_index.size)
        self._ordinary = to_flags(offer_index.ordinary, offer_index.size)
        self._fallback_sets: dict[tuple[int, int], FallbackSet] = {}
        self.min_values: list[dict[str, int]] = [
            # A custom label has one value on a node, whatever is launched.
            {r.key: r.min_values for r in pool.requirements if r.min_values and r.key not in own}
            for pool, own in offer_index.offers.pool_variants
        ]

    def min_values_of(self, offer: int) -> dict[str, int]:
        return self.min_values[int(self._offer_index.offers.pool_variant[offer])]

    def fallback_set(self, first: int, valid: BitSet) -> FallbackSet:
        """Returns the widest set of valid offers around a first choice that meets `minValues`.

        If none meets them, it returns the set that is short of the fewest.
        """
        pool_variant = self._offer_index.offers.pool_variant[first]
        valid &= self._offer_index.by_pool_variant[pool_variant]
        if (first, valid) not in self._fallback_sets:
            wanted, fallback_sets = self.min_values[pool_variant], []
            flags = to_flags(valid, self._offer_index.size)
            for product in self._products(first, valid, varied=bool(wanted)):
                offers = np.flatnonzero(to_flags(product, self._offer_index.size))
                invalid = np.zeros(len(self._type_names), bool)
                invalid[self._type_of[offers[~flags[offers]]]] = True
                if not invalid[self._type_of[first]]:
                    offers = offers[~invalid[self._type_of[offers]] & self._available[offers]]
                    fallback_sets.append(self._trimmed(first, offers, wanted))
                    if not fallback_sets[-1].short:
                        break
            self._fallback_sets[first, valid] = min(
                fallback_sets, key=lambda fallback_set: len(fallback_set.short)
            )
        return self._fallback_sets[first, valid]

    def _products(self, first: int, valid: BitSet, *, varied: bool) -> Iterator[BitSet]:
        """Yields combinations of zones and capacity types around the first choice, widest first."""
        offer_index = self._offer_index

        def alike(key: str) -> BitSet:
            return offer_index.values(key).get(offer_index.value_at(key, first) or "", EVERYTHING)

        def any_valid(key: str) -> BitSet:
            return sum(bits for bits in offer_index.values(key).values() if bits & valid)

        base = offer_index.by_pool_variant[offer_index.offers.pool_variant[first]] & alike(
            labels.OS
        )
        base &= alike(labels.TENANCY)
        own_reservation = 0
        if offer_index.reserved >> first & 1:
            own_reservation = offer_index.reserved & alike(labels.RESERVATION_ID)
            own_reservation &= alike(labels.ZONE) & alike(labels.INSTANCE_TYPE)
        base &= own_reservation | ~offer_index.reserved
        valid &= base
        if varied or not own_reservation:
            for zones in (any_valid(labels.ZONE), alike(labels.ZONE)):
                yield base & zones & any_valid(labels.CAPACITY_TYPE)
                yield base & zones & alike(labels.CAPACITY_TYPE)
        yield base & alike(labels.ZONE) & alike(labels.CAPACITY_TYPE)

    def _trimmed(self, first: int, offers: Ints, wanted: dict[str, int]) -> FallbackSet:
        """Keeps the types that `minValues` needs, then the cheapest ordinary ones."""
        ordinary = self._ordinary[offers]
        usual = offers[ordinary] if ordinary.any() else offers
        kept = {int(self._type_of[first]): None}
        for key, least in wanted.items():
            self._vary(kept, np.concatenate([usual, offers]), key, least)
        # A type that is cheaper than the first choice was passed over for a reason.
        dearer = usual[self._offer_index.offers.price[usual] >= self._offer_index.prices[first]]
        kept |= dict.fromkeys(self._type_of[dearer].tolist())
        chosen = np.zeros(len(self._type_names), bool)
        chosen[list(kept)[:MOST_OPTIONS]] = True
        offers = offers[chosen[self._type_of[offers]]]
        types = dict.fromkeys([int(self._type_of[first]), *self._type_of[offers].tolist()])
        spans = {key: len(self.values(offers, key)) for key in wanted}
        short = {key: span for key, span in spans.items() if span < wanted[key]}
        return FallbackSet(offers, tuple(str(self._type_names[code]) for code in types), short)

    def _vary(self, kept: dict[int, None], offers: Ints, key: str, least: int) -> None:
        """Adds types to `kept`, in order, until their offers have `least` values of a label."""
        types, codes = self._type_of[offers], self._offer_index.offers.column(key).codes[offers]
        seen = {0, *codes[(types[:, None] == list(kept)).any(axis=1)].tolist()}
        for instance_type, code in zip(types.tolist(), codes.tolist(), strict=True):
            if len(seen) > least:
                return
            if code not in seen:
                kept[instance_type] = None
                seen.add(code)

    def values(self, offers: Ints, key: str) -> list[str]:
        """Returns the values that these offers have for a label."""
        codes, values = self._offer_index.offers.column(key)
        return sorted(filter(None, (values[code] for code in set(codes[offers].tolist()))))
