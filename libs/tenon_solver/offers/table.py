"""The table of every node that the pools could launch, cheapest first.

A row is an offer. It joins a line (a pool, with one variant of its labels), an instance type and
a sale (zone, capacity type, reservation and operating system).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np

from tenon_model import labels
from tenon_model.catalog import Catalog, InstanceType
from tenon_model.labels import Labels
from tenon_model.overlays import by_precedence, overlaid_price, overlaid_resources
from tenon_model.pool import NodeOverlay, NodePool
from tenon_model.requirement import Requirement, equalities
from tenon_model.snapshot import Setup
from tenon_solver.bits import Bools, Floats, Ints
from tenon_solver.offers.custom_labels import Variants

JOINING_LABELS = {labels.REGISTERED: "true", labels.INITIALIZED: "true"}
_UNNAMED = {labels.HOSTNAME: "", labels.NODE_NAME: ""}  # A name that no selector can list.


class Line(NamedTuple):
    pool: NodePool
    labels: Labels


class Column(NamedTuple):
    """One label over all offers. Code 0 is a missing label."""

    codes: Ints
    values: list[str | None]


@dataclass(eq=False)
class Offers:
    lines: list[Line]
    kinds: list[InstanceType]
    sales: list[Labels]
    stock: dict[str, int]  # Instances left in each reservation.
    drawn_from: dict[int, str]  # The reservation of each sale that has one.
    line: Ints
    kind: Ints
    sale: Ints
    price: Floats
    _columns: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.price)

    def take(self, rows: Ints) -> "Offers":
        line, kind, sale, price = (
            self.line[rows],
            self.kind[rows],
            self.sale[rows],
            self.price[rows],
        )
        return replace(self, line=line, kind=kind, sale=sale, price=price, _columns={})

    def labels_of(self, offer: int) -> Labels:
        kind = self.kinds[self.kind[offer]]
        own, sale = self.lines[self.line[offer]].labels, self.sales[self.sale[offer]]
        return {**own, **kind.labels, labels.INSTANCE_TYPE: kind.name, **sale}

    def column(self, key: str) -> Column:
        key = labels.ALIASES.get(key, key)
        if key not in self._columns:
            codes: dict[str | None, int] = {None: 0}

            def encode(values: list[str | None], rows: Ints) -> Ints:
                coded = [codes.setdefault(value, len(codes)) for value in values]
                return np.array(coded, np.int64)[rows]

            is_name = key == labels.INSTANCE_TYPE
            implied = (JOINING_LABELS | _UNNAMED).get(key)
            sale = encode([each.get(key) for each in self.sales], self.sale)
            kind = encode([k.name if is_name else k.labels.get(key) for k in self.kinds], self.kind)
            line = encode([each.labels.get(key, implied) for each in self.lines], self.line)
            merged = np.where(sale > 0, sale, np.where(kind > 0, kind, line))
            self._columns[key] = Column(merged, list(codes))
        return self._columns[key]

    def meeting(self, *requirements: Requirement) -> Bools:
        met = np.ones(len(self), bool)
        for each in requirements:
            codes, values = self.column(each.key)
            met &= np.array([each.allows(value) for value in values])[codes]
        return met


def launching_pools(setup: Setup) -> list[NodePool]:
    """The pools that launch nodes for pending pods, heaviest first."""
    pools = (each for each in setup.pools if each.replicas is None and not each.deleting)
    return sorted(pools, key=lambda pool: (-pool.weight, pool.name))


def build_offers(setup: Setup, variants: Variants) -> Offers:
    none = np.zeros(0, np.int64)
    table = Offers([], [], [], {}, {}, none, none, none, np.zeros(0))
    listings: dict[int, Offers] = {}
    blocks = [table]
    for pool in launching_pools(setup):
        if (catalog := setup.catalogs.get(pool.node_class)) is None:
            continue
        if id(catalog) not in listings:
            listings[id(catalog)] = _listing(catalog, table)
        for variant in dict(variants).get(pool.name, [()]):
            own = {labels.POOL: pool.name, labels.NODE_CLASS: pool.node_class}
            listing = listings[id(catalog)]
            block = replace(listing, line=listing.line + len(table.lines), _columns={})
            table.lines.append(Line(pool, pool.labels | dict(variant) | own))
            met = block.meeting(*pool.requirements, *equalities(pool.labels))
            blocks.append(block.take(np.flatnonzero(met)))
    for name in ("line", "kind", "sale", "price"):
        setattr(table, name, np.concatenate([getattr(block, name) for block in blocks]))
    _apply_overlays(table, by_precedence(setup.overlays))
    return table.take(_cheapest_first(table))


def _listing(catalog: Catalog, table: Offers) -> Offers:
    """A row for each offering of the catalog. Its types and sales join the table's."""
    sales: dict[tuple[str, str, str | None, str], int] = {}
    kind_of, sale_of, prices = [], [], []
    for index, kind in enumerate(catalog.instance_types, len(table.kinds)):
        for system in kind.operating_systems:
            for each in kind.offerings:
                reservation = each.reservation_id
                if each.count is not None:
                    reservation = reservation or f"{kind.name} in {each.zone}"
                key = each.zone, each.capacity_type, reservation, system
                if key not in sales:
                    sales[key] = len(table.sales)
                    if reservation and each.count is not None:
                        table.stock[reservation] = each.count
                        table.drawn_from[sales[key]] = reservation
                    bare = msgspec.structs.replace(kind, labels={})
                    table.sales.append(catalog.offering_labels(bare, each, system))
                    del table.sales[-1][labels.INSTANCE_TYPE]
                kind_of.append(index)
                sale_of.append(sales[key])
                prices.append(each.price)
    table.kinds.extend(catalog.instance_types)
    kinds, sold = np.array(kind_of, np.int64), np.array(sale_of, np.int64)
    return replace(table, line=kinds * 0, kind=kinds, sale=sold, price=np.array(prices, float))


def _apply_overlays(table: Offers, overlays: list[NodeOverlay]) -> None:
    """Offers that gain resources get an instance type of their own, with the same name."""
    for matching, rows in _matches(table, overlays):
        table.price[rows] = [overlaid_price(matching, each) for each in table.price[rows].tolist()]
        if any(overlay.capacity for overlay in matching):
            originals, position = np.unique(table.kind[rows], return_inverse=True)
            table.kind[rows] = position + len(table.kinds)
            for kind in (table.kinds[index] for index in originals.tolist()):
                capacity, free = overlaid_resources(matching, kind.capacity, kind.allocatable)
                changed = msgspec.structs.replace(kind, capacity=capacity, allocatable=free)
                table.kinds.append(changed)


def _matches(
    table: Offers, overlays: list[NodeOverlay]
) -> Iterator[tuple[list[NodeOverlay], Ints]]:
    if not overlays or not len(table):
        return
    selected = np.stack([table.meeting(*each.requirements) for each in overlays], axis=1)
    patterns, pattern_of = np.unique(selected, axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        if matching := [each for each, hit in zip(overlays, pattern, strict=True) if hit]:
            yield matching, np.flatnonzero(pattern_of.ravel() == index)


def _cheapest_first(table: Offers) -> Ints:
    """Ties are broken by name, so that the order of the catalog does not matter."""

    def ranks(keys: list[str]) -> Ints:
        rank = {key: index for index, key in enumerate(sorted(keys))}
        return np.array([rank[key] for key in keys], np.int64)

    parts = (labels.OS, labels.CAPACITY_TYPE, labels.ZONE, labels.RESERVATION_ID)
    sale = ranks([" ".join(each.get(key, "") for key in parts) for each in table.sales])
    kind = ranks([each.name for each in table.kinds])
    return np.lexsort((sale[table.sale], kind[table.kind], table.line, table.price))
