"""Reads and writes the catalog file, which lists instance types, their sizes and prices as JSON."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from tenon_manifests.decoding import decode_leniently
from tenon_manifests.documents import Source
from tenon_manifests.errors import FieldError, FieldPath, InputError, excerpt, quoted, suggestion
from tenon_manifests.gc_pause import collector_paused
from tenon_model import labels
from tenon_model.catalog import Catalog, InstanceType, Offering, Zone
from tenon_model.quantity import QuantityError, Resources, format_resources, parse_quantity

HIGHEST_PRICE = 1e9  # Dollars an hour. Far above any real price, and safe to sum.

_Amounts = dict[str, str | int | float]


class _InstanceType(Struct, gc=False, rename="camel", kw_only=True):
    """An instance type as the file spells it, with quantities as text."""

    name: str
    operating_systems: tuple[str, ...] = ("linux",)
    labels: dict[str, str] = {}
    capacity: _Amounts
    allocatable: _Amounts
    attach_limits: dict[str, Annotated[int, Meta(ge=0, le=2**31)]] = {}
    offerings: tuple[Offering, ...]
    on_demand_estimated: bool | UnsetType = UNSET
    dedicated_price: Annotated[float, Meta(gt=0, le=HIGHEST_PRICE)] | UnsetType = UNSET


class _Catalog(Struct, gc=False, omit_defaults=True, rename="camel", kw_only=True):
    """The top level of the file."""

    region: str
    prices_dated: str | None = None
    spot_estimated: bool = False
    dedicated_estimated: bool = False
    zones: tuple[Zone, ...]
    instance_types: tuple[_InstanceType, ...]


def read_catalog_file(path: str) -> Catalog:
    """`-` is standard input. Raises `InputError`."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{excerpt(path)}: {error.strerror}") from error
    return read_catalog(data, path)


def read_catalog(data: bytes, source: str) -> Catalog:
    """Raises `InputError`, naming the line and the field."""
    with collector_paused():
        try:
            return _checked(_decoded(data, source))
        except FieldError as error:
            text = Source(data, source)
            text.documents()
            raise InputError(f"{text.place(0, error.path)}: {error}") from error


def write_catalog(catalog: Catalog) -> bytes:
    """JSON that `read_catalog` reads back as an equal catalog."""
    kinds = tuple(
        _InstanceType(
            name=each.name,
            operating_systems=each.operating_systems,
            labels=each.labels,
            capacity={**format_resources(each.capacity)},
            allocatable={**format_resources(each.allocatable)},
            attach_limits=each.attach_limits,
            offerings=each.offerings,
            on_demand_estimated=catalog.is_estimate(each.name, labels.ON_DEMAND) or UNSET,
            dedicated_price=catalog.dedicated_prices.get(each.name, UNSET),
        )
        for each in catalog.instance_types
    )
    written = _Catalog(
        region=catalog.region,
        prices_dated=catalog.prices_dated,
        spot_estimated=catalog.spot_estimated,
        dedicated_estimated=catalog.dedicated_estimated,
        zones=catalog.zones,
        instance_types=kinds,
    )
    return msgspec.json.encode(written) + b"\n"


def _decoded(data: bytes, source: str) -> _Catalog:
    try:
        return msgspec.json.decode(data, type=_Catalog)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        documents = Source(data, source).documents()  # Slower, but takes more and says more.
    if len(documents) != 1:
        raise InputError(f"{source}: expected one catalog, found {len(documents)} documents")
    try:
        value = msgspec.json.decode(documents[0])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{source}: {excerpt(str(error))}") from error
    return decode_leniently(value, _Catalog)[0]


def _checked(written: _Catalog) -> Catalog:
    zones = {each.name for each in written.zones}
    if len(zones) != len(written.zones):
        raise FieldError(("zones",), "a zone is listed twice")
    kinds: dict[str, InstanceType] = {}
    for index, each in enumerate(written.instance_types):
        at = ("instanceTypes", index)
        if each.name in kinds:
            raise FieldError((*at, "name"), f"{quoted(each.name)} is listed twice")
        for place, field, problem in _offering_problems(each.offerings, zones):
            raise FieldError((*at, "offerings", place, field), problem)
        kinds[each.name] = InstanceType(
            name=each.name,
            capacity=_amounts(each.capacity, at, "capacity"),
            allocatable=_amounts(each.allocatable, at, "allocatable"),
            offerings=each.offerings,
            labels=each.labels,
            operating_systems=each.operating_systems,
            attach_limits=each.attach_limits,
        )
    return Catalog(
        region=written.region,
        zones=written.zones,
        instance_types=tuple(kinds.values()),
        prices_dated=written.prices_dated,
        spot_estimated=written.spot_estimated,
        on_demand_estimated=tuple(x.name for x in written.instance_types if x.on_demand_estimated),
        dedicated_prices={
            x.name: x.dedicated_price for x in written.instance_types if x.dedicated_price
        },
        dedicated_estimated=written.dedicated_estimated,
    )


def _offering_problems(
    offerings: tuple[Offering, ...], zones: set[str]
) -> Iterator[tuple[int, str, str]]:
    for index, each in enumerate(offerings):
        if each.zone not in zones:
            yield (
                index,
                "zone",
                f"{quoted(each.zone)} is not in zones{suggestion(each.zone, zones)}",
            )
        if each.capacity_type not in labels.CAPACITY_TYPES:
            known = ", ".join(labels.CAPACITY_TYPES)
            yield index, "capacityType", f"{quoted(each.capacity_type)} is not one of {known}"
        if not 0 <= each.price <= HIGHEST_PRICE:
            yield index, "price", f"{each.price:g} must be between 0 and {HIGHEST_PRICE:,.0f}"
        if each.count is not None and not 0 <= each.count < 2**31:
            yield index, "count", "must be a number of instances, 0 or more"


def _amounts(written: _Amounts, at: FieldPath, field: str) -> Resources:
    amounts = {}
    for name, text in written.items():
        try:
            amounts[name] = amount = parse_quantity(text)
        except QuantityError as error:
            raise FieldError((*at, field, name), excerpt(str(error))) from error
        if amount < 0:
            raise FieldError((*at, field, name), f"{text} must be greater than or equal to 0")
    return amounts
