"""Holds the price of a mid-size plan, which is the product's main claim."""

from tests.libs.solver.planning import plan
from tests.support.catalog import on_demand_catalog
from tests.support.workloads import generate

# Plans repeat exactly on one machine, but can differ by about 0.5% between builds of BLAS.
REFERENCE_PRICE = 81.37


def test_3000_service_pods_cost_within_1_percent_of_the_reference_and_2_of_the_bound():
    summary = plan(generate("services", 0, 3000), on_demand_catalog())["summary"]
    assert summary["placed"] == 3000
    assert summary["pricePerHour"] <= REFERENCE_PRICE * 1.01
    assert 1 <= summary["pricePerHour"] / summary["lowerBoundPerHour"] <= 1.02
