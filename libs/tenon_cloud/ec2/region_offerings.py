"""What one EC2 region offers, and the catalog that follows from it for a node class."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from tenon_cloud.ec2.ami_families import TRAITS
from tenon_cloud.ec2.capacity import allocatable_of, attach_limits_of, capacity_of
from tenon_cloud.ec2.compatibility import has_hardware_for
from tenon_cloud.ec2.on_demand import OnDemandPrices, estimate_dedicated_prices
from tenon_cloud.ec2.specs import InstanceSpec
from tenon_cloud.ec2.spot import estimate_spot_prices
from tenon_cloud.ec2.type_labels import type_labels
from tenon_model import labels
from tenon_model.catalog import Catalog, CatalogOptions, InstanceType, Offering, Zone
from tenon_model.node_class import NodeClass, Reservation

SpotPrices = Mapping[tuple[str, str], float]  # By instance type and zone.


class RegionOfferings(Struct, frozen=True):
    """A region's instance types, zones and prices, independent of any node class."""

    region: str
    zones: tuple[Zone, ...]
    default_zones: tuple[str, ...]  # For a node class whose subnets are not known.
    specs: tuple[InstanceSpec, ...]
    offerings: dict[str, tuple[Offering, ...]]  # On-demand and spot, by instance type.
    prices_dated: str | None = None
    spot_estimated: bool = False
    on_demand_estimated: frozenset[str] = frozenset()
    dedicated_prices: dict[str, float] = {}
    dedicated_estimated: bool = False


def region_offerings(
    region: str,
    offered_in: Mapping[InstanceSpec, list[str]],
    on_demand: OnDemandPrices,
    spot: SpotPrices,
    dedicated: dict[str, float] | None = None,
) -> RegionOfferings:
    """Prices each type in the zones that offer it. An empty `spot` or `dedicated` is estimated."""
    zones = sorted({zone for each in offered_in.values() for zone in each})
    return RegionOfferings(
        region=region,
        zones=tuple(map(Zone, zones)),
        default_zones=tuple(zones),
        specs=tuple(offered_in),
        offerings={
            spec.name: _offerings(spec, its_zones, on_demand.prices[spec.name], spot)
            for spec, its_zones in offered_in.items()
        },
        prices_dated=on_demand.dated,
        spot_estimated=not spot,
        on_demand_estimated=on_demand.estimated,
        dedicated_prices=dedicated or estimate_dedicated_prices(offered_in, on_demand.prices),
        dedicated_estimated=not dedicated,
    )


def _offerings(
    spec: InstanceSpec, zones: list[str], price: float, spot: SpotPrices
) -> tuple[Offering, ...]:
    offerings = [Offering(zone, labels.ON_DEMAND, price) for zone in zones]
    if spec.spot and spot:  # EC2 quotes a price wherever it sells the type as spot.
        quoted = [zone for zone in zones if (spec.name, zone) in spot]
        offerings += [Offering(zone, labels.SPOT, spot[spec.name, zone]) for zone in quoted]
    elif spec.spot:
        estimates = zip(zones, estimate_spot_prices(spec, zones, price), strict=True)
        offerings += [Offering(zone, labels.SPOT, estimate) for zone, estimate in estimates]
    return tuple(offerings)


def catalog_for(region: RegionOfferings, node_class: NodeClass, options: CatalogOptions) -> Catalog:
    """Returns the types that the class can launch in its zones, sized by its kubelet and disks."""
    open_zones = {zone.name for zone in node_class.zones} or set(region.default_zones)
    # With no subnets to go by, a reservation is taken to be in a zone that the class can reach.
    reservations = [
        each for each in node_class.reservations if each.zone in open_zones or not node_class.zones
    ]
    reserved = defaultdict(list)
    for reservation in reservations:
        reserved[reservation.instance_type].append(_reserved_offering(reservation))
    types = []
    for spec in region.specs:
        offerings = [
            each for each in region.offerings.get(spec.name, ()) if each.zone in open_zones
        ]
        offerings += reserved.get(spec.name, ())
        if (
            offerings
            and _can_launch(node_class, spec)
            and has_hardware_for(spec, node_class.further)
        ):
            types.append(_instance_type(spec, node_class, options, tuple(offerings)))
    zones = _zones(open_zones | {each.zone for each in reservations}, region, node_class)
    names = [each.name for each in types]
    return Catalog(
        region=region.region,
        zones=zones,
        instance_types=tuple(types),
        prices_dated=region.prices_dated,
        spot_estimated=region.spot_estimated,
        on_demand_estimated=tuple(name for name in names if name in region.on_demand_estimated),
        dedicated_prices={
            name: price for name in names if (price := region.dedicated_prices.get(name))
        },
        dedicated_estimated=region.dedicated_estimated,
    )


def _can_launch(node_class: NodeClass, spec: InstanceSpec) -> bool:
    traits = TRAITS[node_class.ami_family]
    if spec.family in traits.unbootable_families:
        return False
    is_windows = traits.windows_build is not None
    return node_class.ready and (spec.arch == "amd64" or not is_windows)


def _zones(names: set[str], region: RegionOfferings, node_class: NodeClass) -> tuple[Zone, ...]:
    # Each account maps zone names to IDs differently, so the class's subnets take precedence.
    ids = {zone.name: zone.id for zone in (*region.zones, *node_class.zones) if zone.id}
    return tuple(Zone(name, ids.get(name)) for name in sorted(names))


def _reserved_offering(reservation: Reservation) -> Offering:
    return Offering(
        zone=reservation.zone,
        capacity_type=labels.RESERVED,
        price=0.0,  # Paid for whether it is used or not.
        reservation_id=reservation.id,
        reservation_type=reservation.type,
        count=reservation.count if reservation.state == "active" else 0,
        dedicated=reservation.dedicated,
    )


def _instance_type(
    spec: InstanceSpec,
    node_class: NodeClass,
    options: CatalogOptions,
    offerings: tuple[Offering, ...],
) -> InstanceType:
    capacity = capacity_of(spec, node_class, options)
    build = TRAITS[node_class.ami_family].windows_build
    group = node_class.selectors.placement_group
    of_class = {labels.WINDOWS_BUILD: build, labels.PLACEMENT_GROUP_ID: group.id if group else None}
    return InstanceType(
        name=spec.name,
        capacity=capacity,
        allocatable=allocatable_of(spec, node_class, capacity),
        offerings=offerings,
        labels=type_labels(spec) | {key: value for key, value in of_class.items() if value},
        operating_systems=("windows" if build else "linux",),
        attach_limits=attach_limits_of(spec, node_class, options),
    )
