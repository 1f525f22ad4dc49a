"""Reads a region's current instance types and prices from AWS."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sized
from contextlib import suppress
from time import monotonic
from typing import Any, Generic, TypeVar

from tenon_cloud.aws.api import Api, AwsError
from tenon_cloud.aws.prices import (
    dedicated_prices,
    has_pricing_api,
    on_demand_prices,
    spot_prices,
    stand_in_prices,
)
from tenon_cloud.ec2.on_demand import OnDemandPrices
from tenon_cloud.ec2.region_offerings import RegionOfferings, region_offerings
from tenon_cloud.ec2.snapshot import UnknownRegion, bundled_region, bundled_specs
from tenon_cloud.ec2.specs import InstanceSpec, read_spec
from tenon_model.catalog import Catalog, CatalogOptions
from tenon_model.labels import ON_DEMAND, SPOT

SLOW_SECONDS = 12 * 3600.0
SPOT_SECONDS = 1800.0
RETRY_SECONDS = 120.0

T = TypeVar("T", bound=Sized)
Listed = dict[InstanceSpec, list[str]]  # Each type, and the zones that offer it.


class NoOfferings(Exception):
    """The region's instance types can be neither read nor found in a bundled snapshot."""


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

    Data that cannot be read is replaced by the last good copy, or else by the bundled snapshot.
    A type that is left with no price gets an estimate.
    """

    def __init__(
        self, api: Api, options: CatalogOptions, clock: Callable[[], float] = monotonic
    ) -> None:
        self._api = api
        self._given_prices = options.prices
        self._reads_prices = has_pricing_api(api.region) and not options.isolated_vpc
        self._clock = clock
        self._types = _CachedLookup("instance types", _listed_types, SLOW_SECONDS)
        self._on_demand = _CachedLookup("on-demand prices", on_demand_prices, SLOW_SECONDS)
        self._dedicated = _CachedLookup("dedicated prices", dedicated_prices, SLOW_SECONDS)
        self._spot = _CachedLookup("spot prices", spot_prices, SPOT_SECONDS)
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> list[str]:
        """Reads the data that has expired, and returns a message for each failure."""
        lookups: list[_CachedLookup[Any]] = [self._types, self._spot]
        if self._reads_prices:
            lookups.insert(1, self._on_demand)
        async with self._refreshing, asyncio.TaskGroup() as group:
            if self._reads_prices:  # Few clusters need these, so a failure is no warning.
                group.create_task(self._dedicated.refresh(self._api, self._clock()))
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
        on_demand = self._on_demand_prices(earlier, warnings).overridden_by(self._given_prices)
        if all(spec.name in self._given_prices for spec in listed):
            on_demand = OnDemandPrices(self._given_prices)
        on_demand = on_demand.completed(list(listed), bundled_specs().values())
        spot = self._spot_prices(earlier, warnings)
        dedicated = self._dedicated_prices(earlier)
        return region_offerings(self._api.region, listed, on_demand, spot, dedicated), warnings

    def _listed(self, warnings: list[str]) -> Listed:
        lookup = self._types
        if lookup.value:
            _warn(warnings, lookup.problem, "the last good list")
            return lookup.value
        try:
            snapshot = bundled_region(self._api.region)
        except UnknownRegion:
            problem = f"{lookup.problem}, and no snapshot of that region is bundled"
            raise NoOfferings(problem) from None
        _warn(warnings, lookup.problem, f"the bundled snapshot of {snapshot.prices_dated}")
        return snapshot.offered_in()

    def _on_demand_prices(self, earlier: Catalog | None, warnings: list[str]) -> OnDemandPrices:
        lookup, logged = self._on_demand, {}
        if self._reads_prices and earlier and not earlier.prices_dated:
            logged = {name: price for (name, _), price in _prices(earlier, ON_DEMAND).items()}
        stand_in, source = stand_in_prices(self._api.region)
        if prices := lookup.value or logged:
            _warn(warnings, lookup.problem, "the last good prices")
            # Beside current prices, an old one is only an estimate.
            return OnDemandPrices(stand_in.prices, frozenset(stand_in.prices)).overridden_by(prices)
        _warn(warnings, lookup.problem, source)
        return stand_in

    def _dedicated_prices(self, earlier: Catalog | None) -> dict[str, float] | None:
        if self._reads_prices and earlier and not earlier.dedicated_estimated:
            return self._dedicated.value or earlier.dedicated_prices
        return self._dedicated.value

    def _spot_prices(
        self, earlier: Catalog | None, warnings: list[str]
    ) -> dict[tuple[str, str], float]:
        logged = _prices(earlier, SPOT) if earlier else {}
        prices = self._spot.value or logged
        _warn(warnings, self._spot.problem, "the last good prices" if prices else "estimates")
        return prices


def _warn(warnings: list[str], problem: str, substitute: str) -> None:
    if problem:
        warnings.append(f"{problem}: using {substitute}")


def _prices(catalog: Catalog, capacity_type: str) -> dict[tuple[str, str], float]:
    """The catalog's prices by instance type and zone, except for its estimates."""
    return {
        (kind.name, each.zone): each.price
        for kind in catalog.instance_types
        if not catalog.is_estimate(kind.name, capacity_type)
        for each in kind.offerings
        if each.capacity_type == capacity_type
    }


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
