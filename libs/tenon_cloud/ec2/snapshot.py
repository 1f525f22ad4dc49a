"""The EC2 snapshot that ships with Tenon, so that planning needs no AWS account."""

from functools import cache, lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from tenon_cloud.ec2.on_demand import OnDemandPrices
from tenon_cloud.ec2.region_offerings import catalog_for, region_offerings
from tenon_cloud.ec2.specs import InstanceSpec
from tenon_model.catalog import DEFAULT_OPTIONS, Catalog, CatalogOptions, Zone
from tenon_model.node_class import LaunchSettings, NodeClass, Selectors

SPECS_FILE = Path(__file__).with_name("instance_types.json")
REGIONS_FOLDER = Path(__file__).with_name("regions")
DEFAULT_REGION = "us-east-1"  # It has every type in the snapshot.


class UnknownRegion(ValueError):
    """A region that has no snapshot."""


class Listing(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """One instance type in a region's file."""

    name: str
    price: float  # On-demand Linux, in dollars an hour.
    zones: str  # The last letter of each zone that offers the type.
    estimated: bool = False


class RegionFile(Struct, frozen=True):
    """The content of a file in `regions/`."""

    region: str
    sources: str
    prices_dated: str
    zones: tuple[Zone, ...]
    default_zones: tuple[str, ...]
    listings: tuple[Listing, ...]

    def offered_in(self) -> dict[InstanceSpec, list[str]]:
        """Each instance type, and the zones that offer it."""
        specs = bundled_specs()
        return {specs[x.name]: [self.region + letter for letter in x.zones] for x in self.listings}

    def on_demand(self) -> OnDemandPrices:
        estimated = frozenset(each.name for each in self.listings if each.estimated)
        prices = {each.name: each.price for each in self.listings}
        return OnDemandPrices(prices, estimated, self.prices_dated)


def bundled_catalog(
    node_class: NodeClass, region: str = DEFAULT_REGION, options: CatalogOptions = DEFAULT_OPTIONS
) -> Catalog:
    """Returns the class's catalog from the snapshot. Classes that size nodes alike share one."""
    selectors = Selectors(placement_group=node_class.selectors.placement_group)
    unsized = {"name": "", "selectors": selectors, "launch": LaunchSettings()}
    settings = (msgspec.structs.replace(node_class, **unsized), options)
    return _catalog(msgspec.json.encode(settings, order="deterministic"), region)


@lru_cache(maxsize=32)
def _catalog(settings: bytes, region: str) -> Catalog:
    node_class, options = msgspec.json.decode(settings, type=tuple[NodeClass, CatalogOptions])
    stored = bundled_region(region)
    # Only the class's own zones are priced, which shortens the start of `tenon plan`.
    wanted = {zone.name for zone in node_class.zones} or set(stored.default_zones)
    offered_in = {
        spec: [zone for zone in zones if zone in wanted]
        for spec, zones in stored.offered_in().items()
    }
    prices = stored.on_demand().overridden_by(options.prices)
    offerings = msgspec.structs.replace(
        region_offerings(region, offered_in, prices, spot={}),
        zones=stored.zones,
        default_zones=stored.default_zones,
    )
    return catalog_for(offerings, node_class, options)


@cache
def bundled_specs() -> dict[str, InstanceSpec]:
    specs = msgspec.json.decode(SPECS_FILE.read_bytes(), type=list[InstanceSpec])
    return {spec.name: spec for spec in specs}


def bundled_regions() -> list[str]:
    return sorted(path.stem for path in REGIONS_FOLDER.glob("*.json"))


@cache
def bundled_region(region: str) -> RegionFile:
    if region not in (regions := bundled_regions()):
        raise UnknownRegion(
            f"there is no bundled snapshot of {region!r}, only of {', '.join(regions)}; "
            "give that region's instance types and prices with --catalog FILE "
            "(`tenon catalog refresh` writes one)"
        )
    return msgspec.json.decode((REGIONS_FOLDER / f"{region}.json").read_bytes(), type=RegionFile)
