"""Holds the price of small and mid-size plans, which is the product's main claim."""

import statistics

from tenon_model.plan import SolveOptions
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


# By seed, the best that tests/benchmarks/exact.py finds. Each needs nodes that are almost full.
TIGHT_FITS = {8: 0.637, 17: 1.354, 21: 0.8553, 22: 1.0725, 23: 1.34, 24: 1.201}


def test_small_batches_that_need_tight_fits_cost_about_what_an_integer_program_finds():
    ratios = []
    for seed, best in TIGHT_FITS.items():
        summary = plan(generate("small", seed), on_demand_catalog())["summary"]
        charges = SolveOptions().node_charge * summary["nodes"]
        ratios.append((summary["pricePerHour"] + charges) / best)
    assert statistics.mean(ratios) <= 1.02
