"""`tenon catalog`: instance types and prices, with no server."""

import functools
import json
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, BinaryIO

import click
from msgspec.structs import replace

from tenon_cli.catalog.bundled import BundledCatalogs
from tenon_cli.catalog.refresh import live_catalog
from tenon_cli.catalog_flags import catalog_flags, take_catalog_options
from tenon_cli.terminal import (
    ANY_PATH,
    Unusable,
    dollars,
    note,
    output_option,
    print_document,
    print_table,
)
from tenon_cloud.ec2.snapshot import DEFAULT_REGION
from tenon_manifests.catalog_file import read_catalog_file, write_catalog
from tenon_manifests.errors import InputError
from tenon_manifests.load import load_paths
from tenon_manifests.node_classes import node_class_of
from tenon_manifests.objects.karpenter import EC2NodeClass
from tenon_manifests.selectors import parse_selector
from tenon_model import labels
from tenon_model.catalog import Catalog, InstanceType
from tenon_model.node_class import NodeClass
from tenon_model.quantity import CPU, GIBIBYTE, MEMORY, ONE, PODS, QuantityError, parse_quantity
from tenon_model.requirement import selects
from tenon_model.text import counted

_NO_PRICE = float("inf")


_prices_only = click.option(
    "--prices-only", is_flag=True, help="Write a file for --price-file instead, without estimates."
)


@click.group()
def catalog() -> None:
    """List, export or refresh instance types and prices.

    \b
    Examples:
      tenon catalog list m7i --sort price
      tenon catalog export catalog.json
    """


def _catalog_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that choose a catalog, and hands the command `chosen` in their place."""

    @click.option("--region", default=DEFAULT_REGION, show_default=True, metavar="NAME")
    @click.option(
        "--catalog", "file", metavar="FILE", type=ANY_PATH, help="A catalog file to read instead."
    )
    @click.option(
        "-f",
        "--filename",
        "paths",
        multiple=True,
        metavar="PATH",
        help="Manifests with an EC2NodeClass, which then decides sizes and zones.",
    )
    @click.option("--node-class", metavar="NAME", help="Which one, if they hold several.")
    @catalog_flags
    @functools.wraps(command)
    def with_catalog(
        region: str,
        file: str | None,
        paths: Sequence[str],
        node_class: str | None,
        **rest: Any,
    ) -> None:
        if file and (paths or node_class):
            raise click.UsageError("a --catalog file is the whole truth: no node class changes it")
        options = take_catalog_options(rest, file)
        try:
            if file:
                chosen = read_catalog_file(file)
            else:
                chosen = BundledCatalogs(region, options).catalog_for(
                    _node_class(paths, node_class)
                )
            command(chosen=chosen, **rest)
        except InputError as error:
            raise Unusable(str(error)) from error

    return with_catalog


def _node_class(paths: Sequence[str], name: str | None) -> NodeClass:
    if not paths and not name:
        return NodeClass("default")
    loaded = load_paths(paths)
    for each in loaded.rejected:
        if each.kind == "EC2NodeClass" and name in (None, each.name):
            raise InputError(f"EC2NodeClass {each.name}: {each.message}")
    found = loaded.objects.get("EC2NodeClass", {})
    match [obj for key, obj in found.items() if name in (None, key)]:
        case [EC2NodeClass() as only]:
            return node_class_of(only)
        case _ if found:
            raise InputError(
                f"choose an EC2NodeClass with --node-class: {', '.join(sorted(found))}"
            )
        case _:
            raise InputError("give manifests that hold an EC2NodeClass with -f PATH")


def _quantity(_: click.Context, __: click.Parameter, text: str) -> int:
    try:
        return parse_quantity(text)
    except QuantityError as error:
        raise click.BadParameter(str(error)) from error


def _cheapest(kind: InstanceType, capacity_type: str) -> float | None:
    prices = (each.price for each in kind.offerings if each.capacity_type == capacity_type)
    return min(prices, default=None)


def _price(kind: InstanceType, capacity_type: str = labels.ON_DEMAND) -> float:
    price = _cheapest(kind, capacity_type)
    return _NO_PRICE if price is None else price


_ORDERS: dict[str, Callable[[InstanceType], Any]] = {
    "name": lambda kind: (kind.name.partition(".")[0], kind.capacity.get(MEMORY, 0), kind.name),
    "price": _price,
    "spot": lambda kind: _price(kind, labels.SPOT),
    "cpu": lambda kind: (kind.capacity.get(CPU, 0), _price(kind)),
    "memory": lambda kind: (kind.capacity.get(MEMORY, 0), _price(kind)),
}


@catalog.command("list")
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("-l", "--selector", default="", help="Only offerings with these node labels.")
@click.option("--arch", type=click.Choice(["amd64", "arm64"]))
@click.option("--gpu", is_flag=True, help="Only types with a GPU or an accelerator.")
@click.option("--min-cpu", default="0", callback=_quantity, help="Allocatable, such as 3500m.")
@click.option("--min-memory", default="0", callback=_quantity, help="Allocatable, such as 14Gi.")
@click.option("--max-price", type=float, default=_NO_PRICE, help="On-demand dollars an hour.")
@click.option("--sort", type=click.Choice(list(_ORDERS)), default="name", show_default=True)
@output_option
@_catalog_options
def list_types(
    chosen: Catalog,
    patterns: Sequence[str],
    selector: str,
    arch: str | None,
    gpu: bool,
    min_cpu: int,
    min_memory: int,
    max_price: float,
    sort: str,
    output: str,
) -> None:
    """Show instance types: what pods may use of each, and its lowest prices.

    A PATTERN is a type, a family, or a name with * and ?.

    \b
    Examples:
      tenon catalog list m7i 'c7*'
      tenon catalog list --min-cpu 7 --min-memory 28Gi --sort price
      tenon catalog list --gpu -l topology.kubernetes.io/zone=us-east-1a -o wide
    """
    types = [
        kind
        for kind in _narrowed(chosen, selector)
        if _is_named(kind, patterns)
        and arch in (None, kind.labels.get(labels.ARCH))
        and (not gpu or _devices(kind))
        and kind.allocatable.get(CPU, 0) >= min_cpu
        and kind.allocatable.get(MEMORY, 0) >= min_memory
        and _price(kind) <= max_price
    ]
    types.sort(key=_ORDERS[sort])
    if output in ("json", "yaml"):
        listed = write_catalog(replace(chosen, instance_types=tuple(types)))
        print_document(json.loads(listed), output)
        return
    if types:
        _print_types(chosen, types, wide=output == "wide")
    note(
        f"{len(types)} of {len(chosen.instance_types)} types in {chosen.region}. "
        f"CPU and memory are what pods may use. {_provenance(chosen)}"
    )


@catalog.command()
@click.argument("target", type=click.File("wb"), default="-", metavar="[FILE]")
@_prices_only
@_catalog_options
def export(chosen: Catalog, target: BinaryIO, prices_only: bool) -> None:
    """Write a catalog file for --catalog, to FILE or standard output.

    \b
    Examples:
      tenon catalog export catalog.json
      tenon catalog export -f classes.yaml --node-class gpu > gpu.json
    """
    target.write(_price_file(chosen) if prices_only else write_catalog(chosen))
    note(f"{len(chosen.instance_types)} types in {chosen.region}. {_provenance(chosen)}")


@catalog.command()
@click.argument("target", type=click.File("wb", lazy=True), default="-", metavar="[FILE]")
@click.option("--region", metavar="NAME", help="[default: the AWS SDK's]")
@click.option("-f", "--filename", "paths", multiple=True, metavar="PATH", help="As in `export`.")
@click.option("--node-class", metavar="NAME", help="Which one, if they hold several.")
@_prices_only
@catalog_flags
def refresh(
    target: BinaryIO,
    region: str | None,
    paths: Sequence[str],
    node_class: str | None,
    prices_only: bool,
    **flags: Any,
) -> None:
    """Write a catalog file of today's types and prices, read with your AWS credentials.

    \b
    Example:
      tenon catalog refresh --region eu-west-1 catalog.json
    """
    try:
        live = live_catalog(region, _node_class(paths, node_class), take_catalog_options(flags))
    except InputError as error:
        raise Unusable(str(error)) from error
    target.write(_price_file(live) if prices_only else write_catalog(live))
    note(f"{len(live.instance_types)} types in {live.region}. {_provenance(live)}")


def _price_file(chosen: Catalog) -> bytes:
    """The on-demand prices, without the estimates, which a price file would pass off as known."""
    prices = {
        kind.name: price
        for kind in chosen.instance_types
        if (price := _cheapest(kind, labels.ON_DEMAND))
        and not chosen.is_estimate(kind.name, labels.ON_DEMAND)
    }
    return json.dumps(prices, indent=2).encode() + b"\n"


def _narrowed(chosen: Catalog, selector: str) -> Sequence[InstanceType]:
    """The types, each with only the offerings whose nodes would match the selector."""
    if not selector:
        return chosen.instance_types
    wanted, types = parse_selector(selector), []
    for kind in chosen.instance_types:
        offerings = tuple(
            offering
            for offering in kind.offerings
            if any(
                selects(wanted, chosen.offering_labels(kind, offering, system))
                for system in kind.operating_systems
            )
        )
        if offerings:
            types.append(replace(kind, offerings=offerings))
    return types


def _is_named(kind: InstanceType, patterns: Sequence[str]) -> bool:
    family = kind.name.partition(".")[0]
    return not patterns or any(each == family or fnmatchcase(kind.name, each) for each in patterns)


def _devices(kind: InstanceType) -> str:
    keys = (labels.GPU_COUNT, labels.GPU_NAME, labels.ACCELERATOR_COUNT, labels.ACCELERATOR_NAME)
    return "x".join(kind.labels[key] for key in keys if key in kind.labels)


def _print_types(chosen: Catalog, types: Sequence[InstanceType], *, wide: bool) -> None:
    spot = "SPOT(EST.)" if chosen.spot_estimated else "SPOT"
    headers = ["NAME", "ARCH", "CPU", "MEMORY", "PODS", "GPU", "ON-DEMAND", spot]
    if wide:
        headers += ["RESERVED", "MAKER", "NVME-GB", "ZONES"]
    print_table(headers, [_row(chosen, kind)[: len(headers)] for kind in types])


def _row(chosen: Catalog, kind: InstanceType) -> list[object]:
    return [
        kind.name,
        kind.labels.get(labels.ARCH),
        f"{kind.allocatable.get(CPU, 0) / ONE:.2f}",
        f"{kind.allocatable.get(MEMORY, 0) / GIBIBYTE:.1f}Gi",
        kind.allocatable.get(PODS, 0) // ONE,
        _devices(kind),
        dollars(
            _cheapest(kind, labels.ON_DEMAND),
            estimated=chosen.is_estimate(kind.name, labels.ON_DEMAND),
        ),
        dollars(_cheapest(kind, labels.SPOT)),
        sum(each.count or 0 for each in kind.offerings) or None,
        kind.labels.get(labels.CPU_MANUFACTURER),
        kind.labels.get(labels.LOCAL_NVME),
        ",".join(sorted({each.zone for each in kind.offerings})),
    ]


def _provenance(chosen: Catalog) -> str:
    dated = f", from a snapshot of {chosen.prices_dated}" if chosen.prices_dated else ""
    estimated = "; spot prices are estimates" if chosen.spot_estimated else ""
    if count := len(chosen.on_demand_estimated):
        estimated += f"; on-demand prices are estimates (~) for {counted(count, 'type')}"
    return f"Prices are dollars an hour{dated}{estimated}."
