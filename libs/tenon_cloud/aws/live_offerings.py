"""Reads a region's current instance types and prices from AWS."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sized
from contextlib import suppress
from time import monotonic
from typing import Generic, TypeVar

from tenon_cloud.aws.api import Api, AwsError
from tenon_cloud.aws.prices import on_demand_prices, spot_prices
from tenon_cloud.ec2.region_offerings import RegionOfferings
from tenon_cloud.ec2.snapshot import UnknownRegion, bundled_offerings
from tenon_cloud.ec2.specs import InstanceSpec, read_spec
from tenon_cloud.ec2.spot import estimate_spot_price
from tenon_model.catalog import Catalog, Offering, Zone
from tenon_model.labels import ON_DEMAND, SPOT

SLOW_SECONDS = 12 * 3600.0
SPOT_SECONDS = 1800.0
RETRY_SECONDS = 120.0

T = TypeVar("T", bound=Sized)
Listed = dict[InstanceSpec, list[str]]  # Each type, and the zones that offer it.


class NoOfferings(Exception):
    """The region's offerings can be neither read nor found in a bundled snapshot."""


class _CachedLookup(Generic[T]):
    """One kind of data from AWS, read again when it expires. A failure keeps the old value."""

    def __init__(self, name: str, read: Callable[[Api], Awaitable[T]], ttl: float) -> None:
        self.value: T | None = None
        self.problem = ""
        self._name = name
        self._read = read
        self._ttl = ttl
        self._due = float("-inf")

    async def refresh(self, api: Api, now: float) -> None:
        if now < self._due:
            return
        try:
            value = await self._read(api)
            cause = "" if len(value) else "AWS lists none"
        except AwsError as error:
            cause = str(error)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"AWS's answer is not as documented: {error!r}"
        if not cause:
            self.value = value
        self.problem = cause and f"{self._name} of {api.region} cannot be read ({cause})"
        self._due = now + (RETRY_SECONDS if cause else self._ttl)


class LiveOfferings:
    """A region's offerings, kept current.

    Data that cannot be read is replaced by the last good copy, or else by the bundled snapshot of
    the same region.
    """

    def __init__(self, api: Api, clock: Callable[[], float] = monotonic) -> None:
        self._api = api
        self._clock = clock
        self._types = _CachedLookup("instance types", _listed_types, SLOW_SECONDS)
        self._on_demand = _CachedLookup("on-demand prices", on_demand_prices, SLOW_SECONDS)
        self._spot = _CachedLookup("spot prices", spot_prices, SPOT_SECONDS)
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> list[str]:
        """Reads the data that has expired, and returns a message for each failure."""
        lookups = (self._types, self._on_demand, self._spot)
        async with self._refreshing, asyncio.TaskGroup() as group:
            for lookup in lookups:
                group.create_task(lookup.refresh(self._api, self._clock()))
        return [lookup.problem for lookup in lookups if lookup.problem]

    @property
    def has_types(self) -> bool:
        return self._types.value is not None

    def current(self, earlier: Catalog | None = None) -> tuple[RegionOfferings, list[str]]:
        """Returns the offerings, and a warning for each part of them that is not live.

        `earlier` is a catalog from the log, which supplies the last good prices after a restart.
        """
        if earlier and earlier.region != self._api.region:
            earlier = None
        warnings: list[str] = []
        listed = self._listed(warnings)
        on_demand, dated = self._on_demand_prices(earlier, warnings)
        spot = self._spot_prices(earlier, warnings)
        zones = sorted({zone for each in listed.values() for zone in each})
        region = RegionOfferings(
            region=self._api.region,
            zones=tuple(map(Zone, zones)),
            default_zones=tuple(zones),
            specs=tuple(listed),
            offerings={
                spec.name: tuple(_offerings(spec, offered_in, on_demand.get(spec.name), spot))
                for spec, offered_in in listed.items()
            },
            prices_dated=dated,
            spot_estimated=not spot,
        )
        return region, warnings

    def _listed(self, warnings: list[str]) -> Listed:
        lookup = self._types
        if lookup.value:
            _warn(warnings, lookup.problem, "the last good list")
            return lookup.value
        snapshot = self._snapshot(lookup.problem, warnings)
        return {
            spec: sorted({each.zone for each in snapshot.offerings[spec.name]})
            for spec in snapshot.specs
        }

    def _on_demand_prices(
        self, earlier: Catalog | None, warnings: list[str]
    ) -> tuple[dict[str, float], str | None]:
        lookup = self._on_demand
        logged = _prices(earlier, ON_DEMAND) if earlier and not earlier.prices_dated else {}
        if prices := lookup.value or {name: price for (name, _), price in logged.items()}:
            _warn(warnings, lookup.problem, "the last good prices")
            return prices, None
        snapshot = self._snapshot(lookup.problem, warnings)
        prices = {
            name: each.price
            for name, offerings in snapshot.offerings.items()
            for each in offerings
            if each.capacity_type == ON_DEMAND
        }
        return prices, snapshot.prices_dated

    def _spot_prices(
        self, earlier: Catalog | None, warnings: list[str]
    ) -> dict[tuple[str, str], float]:
        logged = _prices(earlier, SPOT) if earlier and not earlier.spot_estimated else {}
        prices = self._spot.value or logged
        _warn(warnings, self._spot.problem, "the last good prices" if prices else "estimates")
        return prices

    def _snapshot(self, problem: str, warnings: list[str]) -> RegionOfferings:
        with suppress(UnknownRegion):
            snapshot = bundled_offerings(self._api.region)
            _warn(warnings, problem, f"the bundled snapshot of {snapshot.prices_dated}")
            return snapshot
        raise NoOfferings(f"{problem}, and no snapshot of that region is bundled")


def _warn(warnings: list[str], problem: str, substitute: str) -> None:
    if problem:
        warnings.append(f"{problem}: using {substitute}")


def _prices(catalog: Catalog, capacity_type: str) -> dict[tuple[str, str], float]:
    return {
        (kind.name, each.zone): each.price
        for kind in catalog.instance_types
        for each in kind.offerings
        if each.capacity_type == capacity_type
    }


def _offerings(
    spec: InstanceSpec, zones: list[str], price: float | None, spot: dict[tuple[str, str], float]
) -> Iterator[Offering]:
    """Yields the type's on-demand and spot offerings, except those whose price is unknown."""
    if price:
        yield from (Offering(zone, ON_DEMAND, price) for zone in zones)
    for zone in zones if spec.spot else ():
        if (spec.name, zone) in spot:
            yield Offering(zone, SPOT, spot[spec.name, zone])
        elif price and not spot:
            yield Offering(zone, SPOT, estimate_spot_price(spec, zone, price))


async def _listed_types(api: Api) -> Listed:
    zones = defaultdict(list)
    async for each in api.each(
        "ec2:DescribeInstanceTypeOfferings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        MaxResults=1000,
    ):
        zones[each["InstanceType"]].append(each["Location"])
    specs = []
    async for each in api.each("ec2:DescribeInstanceTypes", "InstanceTypes", MaxResults=100):
        with suppress(KeyError):  # A type that is described only in part cannot be sized.
            if (spec := read_spec(each)) and spec.name in zones:
                specs.append(spec)
    return {spec: sorted(zones[spec.name]) for spec in sorted(specs, key=lambda each: each.name)}
