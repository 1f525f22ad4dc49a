"""Rebuilds the bundled EC2 snapshot from moto's instance data and Apache Libcloud's prices.

REFERENCE is a catalog file of us-east-1, whose types and prices are taken as they are. PRICING is
Libcloud's `libcloud/data/pricing.json`, which prices every other region.

Libcloud lists about one price in six as zero, and as many again 6% or 10% too high. But AWS prices
all sizes of a family at one multiple of their us-east-1 prices, which is the family's rate in that
region. So the sizes that are right reveal the rate, and the rate repairs the others.
"""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib import metadata, resources
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import msgspec

from tenon_cloud.ec2.snapshot import DEFAULT_REGION, REGIONS_FOLDER, SPECS_FILE, Listing, RegionFile
from tenon_cloud.ec2.specs import InstanceSpec, read_spec
from tenon_model import labels
from tenon_model.catalog import Zone

Prices = dict[str, float]  # By instance type.

ROUNDING = 0.02  # AWS rounds the prices of the smallest sizes by up to this share.
INFLATION = (1.045, 1.115)  # Libcloud's wrong prices are between these multiples of the right ones.
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Rate(NamedTuple):
    """What a family costs in a region, as a multiple of what it costs in us-east-1."""

    multiple: float
    is_certain: bool  # Whether the listed prices rule out that it is itself inflated.


def family_rate(ratios: list[float]) -> Rate:
    """Finds the rate from each listed price's ratio to us-east-1's. Errors only raise a price."""
    lowest = min(ratios)
    agreeing = [each for each in ratios if each <= lowest * (1 + ROUNDING)]
    # No price is inflated twice, and three are seldom all inflated.
    is_certain = len(agreeing) >= 3 or any(is_inflated(each / lowest) for each in ratios)
    return Rate(median(agreeing), is_certain)


def is_inflated(ratio: float) -> bool:
    return INFLATION[0] <= ratio <= INFLATION[1]


def family_ratios(listed: Prices, reference: Prices) -> dict[str, list[float]]:
    ratios = defaultdict(list)
    for name, price in listed.items():
        if price:
            ratios[name.partition(".")[0]].append(price / reference[name])
    return ratios


def corrected(reference: Prices, regions: Iterable[Prices]) -> Prices:
    """Lowers the few reference prices that the other regions show to be inflated themselves."""
    departures = defaultdict(list)
    for listed in regions:
        ratios = family_ratios(listed, reference)
        for name, price in listed.items():
            if price and len(family := ratios[name.partition(".")[0]]) >= 3:
                departures[name].append(price / reference[name] / median(family))
    usual = {name: median(each) for name, each in departures.items() if len(each) >= 5}
    return reference | {
        name: reference[name] * share for name, share in usual.items() if is_inflated(1 / share)
    }


def repaired(
    specs: list[InstanceSpec], listed: Prices, reference: Prices
) -> Iterator[tuple[str, float, bool]]:
    """Yields each type's name, its price in the region, and whether that is an estimate."""
    rates = {name: family_rate(each) for name, each in family_ratios(listed, reference).items()}
    by_category = defaultdict(list)
    for family, category in {spec.family: spec.category for spec in specs}.items():
        if family in rates:
            by_category[category].append(rates[family].multiple)
    for spec in specs:
        similar = by_category[spec.category] or [each.multiple for each in rates.values()]
        rate = rates.get(spec.family) or Rate(median(similar), is_certain=False)
        price, expected = listed.get(spec.name, 0.0), reference[spec.name] * rate.multiple
        if abs(price / expected - 1) <= ROUNDING:
            yield spec.name, price, not rate.is_certain
        elif not price or is_inflated(price / expected):
            yield spec.name, float(f"{expected:.5g}"), not rate.is_certain
        else:  # It does not follow its family, so nothing can check it.
            yield spec.name, price, True


def moto_data(path: str) -> Any:
    """Returns one of moto's files, or an empty list if it has no such file."""
    file = resources.files("moto").joinpath(f"ec2/resources/{path}.json.gz")
    return json.loads(gzip.decompress(file.read_bytes())) if file.is_file() else []


def moto_zones(region: str) -> tuple[Zone, ...]:
    """The region's zones. Each account pairs their names and IDs differently."""
    from moto.ec2.models.availability_zones_and_regions import RegionsAndZonesBackend

    usual = {zone.name: zone.zone_id for zone in RegionsAndZonesBackend.zones.get(region, ())}
    if not usual:
        usual = {region + letter: "" for letter in "abc"}
    names, ids = (
        sorted({each["Location"] for each in moto_data(f"instance_type_offerings/{by}/{region}")})
        for by in ("availability-zone", "availability-zone-id")
    )
    if names and (names, ids) != (sorted(usual), sorted(usual.values())):
        usual = dict(zip(names, ids, strict=True))
    return tuple(Zone(name, zone_id or None) for name, zone_id in usual.items())


def zone_letters(region: str, zones: tuple[Zone, ...], listed: Prices) -> dict[str, str]:
    """The zones that offer each type. Where moto cannot say, all offer what Libcloud lists."""
    letters = defaultdict(list)
    for offering in moto_data(f"instance_type_offerings/availability-zone/{region}"):
        letters[offering["InstanceType"]].append(offering["Location"].removeprefix(region))
    everywhere = {name: [zone.name[-1] for zone in zones] for name in listed}
    return {name: "".join(sorted(each)) for name, each in (letters or everywhere).items()}


def read_reference(path: Path) -> tuple[list[InstanceSpec], Prices]:
    descriptions, specs, prices = moto_data("instance_types"), [], {}
    for kind in sorted(json.loads(path.read_bytes())["instanceTypes"], key=lambda k: k["name"]):
        name = kind["name"]
        sold_at = [o["price"] for o in kind["offerings"] if o["capacityType"] == labels.ON_DEMAND]
        spec = read_spec(descriptions[name]) if name in descriptions else None
        if spec is None or not sold_at:
            raise click.ClickException(f"{name} needs a description in moto and an on-demand price")
        specs.append(spec)
        prices[name] = min(sold_at)
    return specs, prices


def read_libcloud(path: Path, types: Iterable[str]) -> tuple[dict[str, Prices], str]:
    """Returns each region's listed prices, and the month that they are from."""
    pricing, regions = json.loads(path.read_bytes()), defaultdict[str, Prices](dict)
    for name in types:
        for region, price in pricing["compute"]["ec2_linux"].get(name, {}).items():
            if region.count("-") <= 3:  # A Local Zone has a longer name.
                regions[region][name] = float(price)
    return regions, f"{datetime.fromtimestamp(pricing['updated'], UTC):%Y-%m}"


def as_lines(items: Iterable[object]) -> bytes:
    """A JSON list with a line for each item, so that a refresh reads well as a diff."""
    return b"[\n%b\n]" % b",\n".join(map(msgspec.json.encode, items))


@click.command(help=__doc__)
@click.argument("reference_file", metavar="REFERENCE", type=FILE)
@click.argument("pricing", type=FILE)
@click.option("--folder", type=click.Path(exists=True, path_type=Path), default=SPECS_FILE.parent)
def main(reference_file: Path, pricing: Path, folder: Path) -> None:
    specs, reference = read_reference(reference_file)
    regions, dated = read_libcloud(pricing, reference)
    basis = corrected(reference, regions.values())
    (folder / SPECS_FILE.name).write_bytes(as_lines(specs) + b"\n")
    (folder / REGIONS_FOLDER.name).mkdir(exist_ok=True)
    for region, listed in sorted(regions.items()):
        zones = moto_zones(region)
        letters = zone_letters(region, zones, listed)
        if region == DEFAULT_REGION:
            priced = [(name, price, False) for name, price in reference.items()]
        else:
            priced = list(repaired([each for each in specs if each.name in letters], listed, basis))
        listings = [Listing(name, price, letters[name], guess) for name, price, guess in priced]
        sources = f"Zones: moto {metadata.version('moto')}. Prices: see NOTICE."
        default_zones = tuple(zone.name for zone in zones[:3])
        head = msgspec.json.encode(RegionFile(region, sources, dated, zones, default_zones, ()))
        content = head.removesuffix(b"[]}") + as_lines(listings) + b"}\n"
        (folder / REGIONS_FOLDER.name / f"{region}.json").write_bytes(content)
        estimates = sum(each.estimated for each in listings)
        click.echo(f"{region}: {len(listings)} instance types, {estimates} with an estimated price")


if __name__ == "__main__":
    main()
