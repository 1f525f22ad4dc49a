"""The EC2 snapshot that ships with Tenon, so that planning needs no AWS account."""

from functools import cache, lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from tenon_cloud.ec2.region_offerings import RegionOfferings, catalog_for
from tenon_cloud.ec2.specs import InstanceSpec
from tenon_cloud.ec2.spot import estimate_spot_price
from tenon_model import labels
from tenon_model.catalog import Catalog, Offering, Zone
from tenon_model.node_class import LaunchSettings, NodeClass, Selectors

REGIONS_FOLDER = Path(__file__).with_name("regions")


class UnknownRegion(ValueError):
    """A region that has no snapshot."""


class Listing(Struct, frozen=True, gc=False):
    """One instance type in a snapshot file."""

    spec: InstanceSpec
    price: float  # On-demand Linux, in dollars an hour.
    zones: str  # The last letter of each zone that offers the type.


class RegionFile(Struct, frozen=True):
    """The content of a snapshot file in `regions/`."""

    region: str
    sources: str
    prices_dated: str
    zones: tuple[Zone, ...]
    default_zones: tuple[str, ...]
    listings: tuple[Listing, ...]


def bundled_catalog(node_class: NodeClass, region: str = "us-east-1") -> Catalog:
    """Returns the class's catalog from the snapshot. Classes that size nodes alike share one."""
    selectors = Selectors(placement_group=node_class.selectors.placement_group)
    unsized = {"name": "", "selectors": selectors, "launch": LaunchSettings()}
    settings = msgspec.structs.replace(node_class, **unsized)
    return _catalog(msgspec.json.encode(settings, order="deterministic"), region)


@lru_cache(maxsize=32)
def _catalog(node_class: bytes, region: str) -> Catalog:
    return catalog_for(bundled_offerings(region), msgspec.json.decode(node_class, type=NodeClass))


@cache
def bundled_offerings(region: str) -> RegionOfferings:
    files = {path.stem: path for path in REGIONS_FOLDER.glob("*.json")}
    if region not in files:
        raise UnknownRegion(
            f"there is no bundled snapshot of {region!r}, only of {', '.join(sorted(files))}; "
            "give that region's instance types and prices with --catalog FILE "
            "(`tenon catalog refresh` writes one)"
        )
    stored = msgspec.json.decode(files[region].read_bytes(), type=RegionFile)
    return RegionOfferings(
        region=region,
        zones=stored.zones,
        default_zones=stored.default_zones,
        specs=tuple(listing.spec for listing in stored.listings),
        offerings={listing.spec.name: _offerings(listing, region) for listing in stored.listings},
        prices_dated=stored.prices_dated,
        spot_estimated=True,
    )


def _offerings(listing: Listing, region: str) -> tuple[Offering, ...]:
    spec, price = listing.spec, listing.price
    zones = [region + letter for letter in listing.zones]
    offerings = [Offering(zone, labels.ON_DEMAND, price) for zone in zones]
    if spec.spot:
        offerings += [Offering(z, labels.SPOT, estimate_spot_price(spec, z, price)) for z in zones]
    return tuple(offerings)
