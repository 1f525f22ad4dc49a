"""The table of every node that the pools could launch, in order of price.

A row is an offer. It combines a pool variant, an instance type and a purchase option, which is a
zone, a capacity type, a reservation and an operating system.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np

from tenon_model import labels
from tenon_model.catalog import Catalog
from tenon_model.labels import Labels
from tenon_model.overlays import by_precedence, overlaid_price, overlaid_resources
from tenon_model.pool import NodeOverlay, NodePool
from tenon_model.requirement import Requirement
from tenon_solver.bits import BitSet, Bools, Floats, Ints, from_flags
from tenon_solver.offers.instance_types import Column, InstanceTypes, ranks

JOINING_LABELS = {labels.REGISTERED: "true", labels.INITIALIZED: "true"}
_UNNAMED = {labels.HOSTNAME: "", labels.NODE_NAME: ""}  # A name that no selector can list.
IMPLIED_LABELS = JOINING_LABELS | _UNNAMED


class PoolVariant(NamedTuple):
    """A pool with one value for each of its custom labels. `labels` are all that the pool sets."""

    pool: NodePool
    labels: Labels


@dataclass(eq=False)
class Offers:
    """The offers, stored by column. Each array has an entry for every offer.

    `pool_variant`, `instance_type` and `purchase_option` index the lists of the same names.
    """

    pool_variants: list[PoolVariant]
    instance_types: InstanceTypes
    purchase_options: list[Labels]
    reservation_counts: dict[str, int]  # Instances left in each reservation.
    reservation_of: dict[int, str]  # By purchase option, for those that have a reservation.
    pool_variant: Ints
    instance_type: Ints
    purchase_option: Ints
    price: Floats
    _columns: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.price)

    def take(self, rows: Ints) -> "Offers":
        pool_variant, instance_type, purchase_option, price = (
            self.pool_variant[rows],
            self.instance_type[rows],
            self.purchase_option[rows],
            self.price[rows],
        )
        return replace(
            self,
            pool_variant=pool_variant,
            instance_type=instance_type,
            purchase_option=purchase_option,
            price=price,
            _columns={},
        )

    def labels_of(self, offer: int) -> Labels:
        instance_type = self.instance_types.each[self.instance_type[offer]]
        own, purchase_option = (
            self.pool_variants[self.pool_variant[offer]].labels,
            self.purchase_options[self.purchase_option[offer]],
        )
        return {
            **own,
            **instance_type.labels,
            labels.INSTANCE_TYPE: instance_type.name,
            **purchase_option,
        }

    def column(self, key: str) -> Column:
        key = labels.ALIASES.get(key, key)
        if key not in self._columns:
            of_types = self.instance_types.column(key)
            codes = dict(zip(of_types.values, range(len(of_types.values)), strict=True))

            def encode(values: list[str | None], rows: Ints) -> Ints:
                coded = [codes.setdefault(value, len(codes)) for value in values]
                return np.array(coded, np.int64)[rows]

            implied = IMPLIED_LABELS.get(key)
            purchase_option = encode(
                [each.get(key) for each in self.purchase_options], self.purchase_option
            )
            instance_type = of_types.codes[self.instance_type]
            pool_variant = encode(
                [each.labels.get(key, implied) for each in self.pool_variants], self.pool_variant
            )
            merged = np.where(
                purchase_option > 0,
                purchase_option,
                np.where(instance_type > 0, instance_type, pool_variant),
            )
            self._columns[key] = Column(merged, list(codes))
        return self._columns[key]

    def by_value(self, key: str) -> dict[str, BitSet]:
        """Returns the offers that have each value of a label."""
        codes, values = self.column(key)
        found = {values[x]: from_flags(codes == x) for x in np.flatnonzero(np.bincount(codes))}
        return {value: bits for value, bits in found.items() if value is not None}

    def meeting(self, *requirements: Requirement) -> Bools:
        """Returns, for each offer, whether its labels meet all the requirements."""
        met = np.ones(len(self), bool)
        for each in requirements:
            codes, values = self.column(each.key)
            met &= np.array([each.allows(value) for value in values])[codes]
        return met


def build_offers(
    blocks: Iterable[tuple[PoolVariant, Offers]], overlays: Iterable[NodeOverlay]
) -> Offers:
    """Returns one table of the rows that each pool variant has of its catalog's listing."""
    table = _empty()
    starts: dict[int, tuple[int, int]] = {}  # By catalog: its first type and purchase option.
    columns = [(table.pool_variant, table.instance_type, table.purchase_option, table.price)]
    for variant, rows in blocks:
        if id(rows.instance_types) not in starts:
            starts[id(rows.instance_types)] = _add_catalog(table, rows)
        types, options = starts[id(rows.instance_types)]
        number = np.full(len(rows), len(table.pool_variants))
        columns.append(
            (number, rows.instance_type + types, rows.purchase_option + options, rows.price)
        )
        table.pool_variants.append(variant)
    table.pool_variant, table.instance_type, table.purchase_option, table.price = map(
        np.concatenate, zip(*columns, strict=True)
    )
    _apply_overlays(table, by_precedence(overlays))
    return table.take(_cheapest_first(table))


def list_catalog(catalog: Catalog) -> Offers:
    """Returns a row for each offering of a catalog, for a pool variant that is yet to be named."""
    table = _empty()
    purchase_options: dict[tuple[str, str, str | None, str], int] = {}
    instance_type_of, option_of, prices = [], [], []
    for index, instance_type in enumerate(catalog.instance_types):
        for system in instance_type.operating_systems:
            for each in instance_type.offerings:
                reservation = each.reservation_id
                if each.count is not None:
                    reservation = reservation or f"{instance_type.name} in {each.zone}"
                key = each.zone, each.capacity_type, reservation, system
                if key not in purchase_options:
                    purchase_options[key] = len(table.purchase_options)
                    if reservation and each.count is not None:
                        table.reservation_counts[reservation] = each.count
                        table.reservation_of[purchase_options[key]] = reservation
                    bare = msgspec.structs.replace(instance_type, labels={})
                    table.purchase_options.append(catalog.offering_labels(bare, each, system))
                    del table.purchase_options[-1][labels.INSTANCE_TYPE]
                instance_type_of.append(index)
                option_of.append(purchase_options[key])
                prices.append(each.price)
    return replace(
        table,
        instance_types=InstanceTypes(catalog.instance_types),
        pool_variant=np.zeros(len(prices), np.int64),
        instance_type=np.array(instance_type_of, np.int64),
        purchase_option=np.array(option_of, np.int64),
        price=np.array(prices, float),
    )


def _empty() -> Offers:
    none = np.zeros(0, np.int64)
    return Offers([], InstanceTypes(), [], {}, {}, none, none, none, np.zeros(0))


def _add_catalog(table: Offers, rows: Offers) -> tuple[int, int]:
    """Adds what the rows refer to to `table`. Returns where their types and options start there."""
    types, options = len(table.instance_types.each), len(table.purchase_options)
    table.instance_types = table.instance_types.plus(rows.instance_types)
    table.purchase_options += rows.purchase_options
    table.reservation_counts |= rows.reservation_counts
    table.reservation_of |= {options + each: name for each, name in rows.reservation_of.items()}
    return types, options


def _apply_overlays(table: Offers, overlays: list[NodeOverlay]) -> None:
    """Applies NodeOverlays. An offer that gains resources gets a copy of its instance type."""
    for matching, rows in _matches(table, overlays):
        table.price[rows] = [overlaid_price(matching, each) for each in table.price[rows].tolist()]
        if any(overlay.capacity for overlay in matching):
            originals, position = np.unique(table.instance_type[rows], return_inverse=True)
            known, copies = table.instance_types.each, []
            table.instance_type[rows] = position + len(known)
            for instance_type in (known[index] for index in originals.tolist()):
                capacity, free = overlaid_resources(
                    matching, instance_type.capacity, instance_type.allocatable
                )
                changed = msgspec.structs.replace(
                    instance_type, capacity=capacity, allocatable=free
                )
                copies.append(changed)
            table.instance_types = table.instance_types.plus(InstanceTypes(copies))


def _matches(
    table: Offers, overlays: list[NodeOverlay]
) -> Iterator[tuple[list[NodeOverlay], Ints]]:
    """Groups the offers by the overlays that select them."""
    if not overlays or not len(table):
        return
    selected = np.stack([table.meeting(*each.requirements) for each in overlays], axis=1)
    patterns, pattern_of = np.unique(selected, axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        if matching := [each for each, hit in zip(overlays, pattern, strict=True) if hit]:
            yield matching, np.flatnonzero(pattern_of.ravel() == index)


def _cheapest_first(table: Offers) -> Ints:
    """Orders offers by price and then by name, so the catalog's order does not matter."""
    parts = (labels.OS, labels.CAPACITY_TYPE, labels.ZONE, labels.RESERVATION_ID)
    purchase_option = ranks(
        [" ".join(each.get(key, "") for key in parts) for each in table.purchase_options]
    )
    return np.lexsort(
        (
            purchase_option[table.purchase_option],
            table.instance_types.name_ranks[table.instance_type],
            table.pool_variant,
            table.price,
        )
    )
