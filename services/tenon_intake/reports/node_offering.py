"""Describes a node's offering and price, for the explanations of both pods and nodes."""

from typing import Any

from msgspec import Struct

from tenon_model import labels
from tenon_state.plans import NodeEntry, node_message
from tenon_state.view import View


class NodeOffering(Struct, omit_defaults=True, rename="camel", kw_only=True):
    """The pool, instance type, zone, capacity type and price of a node."""

    node_pool: str | None = None
    instance_type: str | None = None
    zone: str | None = None
    capacity_type: str | None = None
    price_per_hour: float | None = None
    price_note: str | None = None


def offering_fields(view: View, entry: NodeEntry) -> dict[str, Any]:
    node = node_message(entry)
    fields = {name: getattr(node, name) for name in NodeOffering.__struct_fields__}
    return fields | {"price_note": price_note(view, entry)}


def price_note(view: View, entry: NodeEntry) -> str | None:
    """Returns the caveat to show beside a node's price, if that is an estimate."""
    if entry.price is None or entry.node.labels.get(labels.CAPACITY_TYPE) != labels.SPOT:
        return None
    return spot_note(view)


def spot_note(view: View) -> str | None:
    catalogs = (each.catalog for each in view.offerings.offered.values())
    estimated = next((each for each in catalogs if each.spot_estimated), None)
    if estimated is None:
        return None
    dated = estimated.prices_dated
    return f"spot price estimated from {f'a snapshot of {dated}' if dated else 'on-demand prices'}"
