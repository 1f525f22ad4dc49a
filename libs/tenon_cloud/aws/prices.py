"""Linux prices in dollars an hour: on-demand from the Pricing API, and spot from its history."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime

from tenon_cloud.aws.api import Api, Json
from tenon_cloud.ec2.on_demand import OnDemandPrices
from tenon_cloud.ec2.snapshot import DEFAULT_REGION, bundled_region, bundled_regions

_PRODUCT = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
# Metal is listed as a family of its own, and not every size of it as shared.
_FAMILIES = (
    {"productFamily": "Compute Instance (bare metal)", "tenancy": "Dedicated"},
    {"productFamily": "Compute Instance (bare metal)", "tenancy": "Shared"},
    {"productFamily": "Compute Instance", "tenancy": "Shared"},
)
_DEDICATED_FAMILIES = (
    {"productFamily": "Compute Instance (bare metal)", "tenancy": "Dedicated"},
    {"productFamily": "Compute Instance", "tenancy": "Dedicated"},
)
_YUAN_PER_DOLLAR = 7.0  # Roughly. It only keeps estimates comparable with China's spot prices.


def has_pricing_api(region: str) -> bool:
    """Whether the region's partition has the Pricing API, as GovCloud and ISO ones do not."""
    return not (region.startswith("us-gov-") or "-iso" in region)


def stand_in_prices(region: str) -> tuple[OnDemandPrices, str]:
    """Returns on-demand prices that need no API, and words for where they come from."""
    if region in bundled_regions():
        own = bundled_region(region).on_demand()
        return own, f"the bundled snapshot of {own.dated}"
    other = bundled_region(DEFAULT_REGION).on_demand()
    rate = _YUAN_PER_DOLLAR if _currency(region) == "CNY" else 1
    prices = {name: round(price * rate, 5) for name, price in other.prices.items()}
    estimates = OnDemandPrices(prices, frozenset(prices), other.dated)
    return estimates, f"estimates from the bundled prices of {DEFAULT_REGION}"


def _currency(region: str) -> str:
    return "CNY" if region.startswith("cn-") else "USD"


async def on_demand_prices(api: Api) -> dict[str, float]:
    """Returns the on-demand price of each instance type."""
    return await _list_prices(api, _FAMILIES)


async def dedicated_prices(api: Api) -> dict[str, float]:
    """Returns the on-demand price of each instance type that is sold with dedicated tenancy."""
    return await _list_prices(api, _DEDICATED_FAMILIES)


async def _list_prices(api: Api, families: Iterable[dict[str, str]]) -> dict[str, float]:
    prices, currency = {}, _currency(api.region)
    for family in families:
        wanted = _PRODUCT | family | {"regionCode": api.region}
        matches = [{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in wanted.items()]
        async for text in api.each(
            "pricing:GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=matches
        ):
            product = json.loads(text)
            name = product["product"]["attributes"].get("instanceType")
            if name and (price := _hourly(product, currency)):
                prices[name] = price
    return prices


def _hourly(product: Json, currency: str) -> float:
    """Returns the product's hourly price, or zero for a type that is not yet on sale."""
    terms = product.get("terms", {}).get("OnDemand", {}).values()
    rates = (rate for term in terms for rate in term["priceDimensions"].values())
    return max((float(rate["pricePerUnit"].get(currency, 0)) for rate in rates), default=0.0)


async def spot_prices(api: Api) -> dict[tuple[str, str], float]:
    """Returns the current spot price by instance type and zone, from a history that starts now."""
    history = await api.all(
        "ec2:DescribeSpotPriceHistory",
        "SpotPriceHistory",
        ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        StartTime=datetime.now(UTC),
        MaxResults=1000,
    )
    return {
        (each["InstanceType"], each["AvailabilityZone"]): float(each["SpotPrice"])
        for each in sorted(history, key=lambda each: each["Timestamp"])
        if float(each["SpotPrice"]) > 0
    }
