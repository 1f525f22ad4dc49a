"""A term that is added to `offer_cost` steers every way of placing a pod, and no price."""

import numpy as np
import pytest

from tenon_solver.offers import cost
from tenon_solver.search import purchase
from tests.libs.solver.planning import (
    HOST,
    REQUIRED,
    TYPE,
    ZONE,
    a_catalog,
    a_pool,
    a_type,
    plan,
    some_pods,
    term,
)

CATALOG = a_catalog(
    a_type("cheap", 4, 0.10, zones=["a"]),
    a_type("dear", 4, 0.11, zones=["b"]),
)


@pytest.mark.parametrize(
    "together_by", [None, ZONE, HOST], ids=["packed", "pinned to a zone", "inserted"]
)
def test_a_charge_on_one_type_moves_the_plan_to_another(together_by, monkeypatch):
    usual = cost.offer_cost

    def with_a_charge(index, options, offers, markup=1.0):
        is_cheap = [index.value_at(TYPE, offer) == "cheap" for offer in offers]
        return usual(index, options, offers, markup) + np.array(is_cheap) * 0.05

    def bought():
        claims = plan([a_pool(), *some_pods("web", 3, spec=rules)], CATALOG)["nodeClaims"]
        return [(each["instanceType"], each["pricePerHour"]) for each in claims]

    rules = {}
    if together_by:
        rules = {"affinity": {"podAffinity": {REQUIRED: [term(together_by, "web")]}}}
    assert bought() == [("cheap", 0.10)]
    for module in (cost, purchase):
        monkeypatch.setattr(module, "offer_cost", with_a_charge)
    assert bought() == [("dear", 0.11)]
