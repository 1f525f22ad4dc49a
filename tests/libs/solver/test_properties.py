"""What holds for every input. `plan` itself puts each plan through the independent checker."""

from random import Random

import pytest

from tenon_model.move import MoveOptions
from tests.libs.solver.exhaustive import Search
from tests.libs.solver.planning import plan
from tests.libs.solver.random_clusters import Maker


@pytest.mark.parametrize("seed", range(150))
def test_a_plan_is_valid_and_explains_every_pod_that_waits(seed):
    maker = Maker(seed)
    policy = maker.pick("Strict", "Strict", "BestEffort")
    printed = plan(maker.objects(), maker.catalog, effort="fast", min_values_policy=policy)
    assert all(each["reason"] and each["message"] for each in printed["unschedulable"])


@pytest.mark.parametrize("seed", range(150))
def test_no_search_places_more_pods_or_costs_less_than_the_bound(seed):
    maker = Maker(seed, tiny=True)
    objects = maker.objects()
    printed, search = plan(objects, maker.catalog), Search(objects, maker.catalog)
    placed = frozenset(each["pod"] for each in printed["placements"])
    assert search.score(placed) == max(map(search.score, search.cheapest))
    assert printed["summary"]["lowerBoundPerHour"] <= search.cheapest[placed] + 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_the_input_does_not_matter(seed):
    maker = Maker(seed)
    objects = maker.objects()
    first = plan(objects, maker.catalog, effort="fast")
    Random(seed).shuffle(objects)
    Random(seed).shuffle(maker.catalog["instanceTypes"])
    second = plan(objects, maker.catalog, effort="fast")
    assert first | {"summary": None} == second | {"summary": None}


def paying_moves(seed):
    """Consolidates a random cluster, checks each move, and returns those that evict to save."""
    maker = Maker(seed)
    options = MoveOptions(spot_to_spot=maker.maybe(0.5))
    objects = maker.running_cluster()
    printed = plan(objects, maker.catalog, consolidate=options, effort="fast")
    gone = [name for move in printed["disruptions"] for name in move["nodes"]]
    nodes = [each["metadata"]["name"] for each in objects if each["kind"] == "Node"]
    assert sorted(gone + [each["node"] for each in printed["kept"]]) == sorted(nodes), seed
    moves = [move for move in printed["disruptions"] if move["reason"] != "Drifted"]
    for move in moves:
        assert move["savingsPerHour"] >= options.min_savings_per_eviction * move["evictions"], seed
    return [move for move in moves if move["evictions"]]


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_clusters_are_consolidated_by_valid_moves_that_pay_for_their_evictions(first):
    consolidated = [seed for seed in range(first, first + 20) if paying_moves(seed)]
    assert len(consolidated) >= 10
