"""Estimates for the instance types that have no on-demand price."""

import pytest

from tenon_cloud.ec2.on_demand import OnDemandPrices
from tenon_cloud.ec2.snapshot import bundled_region, bundled_specs

SPECS = list(bundled_specs().values())
PRICES = bundled_region("us-east-1").on_demand().prices


def estimated_without(prefix):
    known = {name: price for name, price in PRICES.items() if not name.startswith(prefix)}
    completed = OnDemandPrices(known).completed(SPECS)
    assert completed.estimated == PRICES.keys() - known.keys()
    assert completed.prices.items() >= known.items()
    return [completed.prices[name] / PRICES[name] for name in completed.estimated]


def test_a_size_follows_the_others_of_its_family():
    assert estimated_without("m6i.4xlarge") == [pytest.approx(1)]


@pytest.mark.parametrize("family", ["m7i", "c7i", "r7i", "m8g", "c8g", "i4i", "g6", "t4g"])
def test_a_new_generation_is_estimated_from_the_one_before(family):
    shares = estimated_without(f"{family}.")
    assert 0.98 < min(shares) <= max(shares) < 1.5


def test_a_given_price_is_no_estimate():
    guessed = OnDemandPrices({"m5.large": 1, "c5.large": 1}, frozenset({"m5.large", "c5.large"}))
    given = guessed.overridden_by({"m5.large": 2})
    assert (given.prices, given.estimated) == ({"m5.large": 2, "c5.large": 1}, {"c5.large"})
