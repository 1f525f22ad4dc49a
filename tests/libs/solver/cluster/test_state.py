"""A cluster that is kept up to date plans as one that is built afresh."""

from contextlib import suppress
from random import Random

import pytest
from msgspec.structs import replace

from tenon_model.launch import Exclusion
from tenon_model.plan import SolveOptions
from tenon_model.snapshot import Setup
from tenon_solver.cluster.state import Cluster
from tenon_solver.output.explain import obstacle_on
from tenon_solver.solve import solve
from tests.libs.solver.planning import (
    HOST,
    LADDER,
    REQUIRED,
    a_catalog,
    a_daemon_set,
    a_node,
    a_pool,
    a_type,
    snapshot_of,
    some_pods,
    term,
)
from tests.libs.solver.random_clusters import Maker

FAST = SolveOptions(effort="fast")


@pytest.mark.parametrize("seed", range(25))
def test_changes_that_are_undone_leave_no_trace(seed):
    maker, random = Maker(seed), Random(seed)
    snapshot = snapshot_of([*maker.objects(), maker.node("extra")], maker.catalog)
    expected = solve(Cluster.of(snapshot), snapshot.pending, FAST)
    cluster = Cluster.of(snapshot)
    assert solve(cluster, snapshot.pending, FAST) == expected
    for group in snapshot.pending:
        node, count = random.choice(snapshot.nodes), random.randint(1, 3)
        cluster.put_node(replace(node, name="passing", daemons_due=True))
        cluster.put_node(replace(node, labels={}, cordoned=True))
        for name in ("passing", node.name):
            cluster.add_pods(name, group.shape, count)
        solve(cluster, [group], FAST)
        cluster.configure(Setup())
        cluster.drop_node("passing")
        cluster.remove_pods(node.name, group.shape, count)
        cluster.put_node(node)
        cluster.configure(snapshot.setup)
    assert solve(cluster, snapshot.pending, FAST) == expected


@pytest.mark.parametrize("seed", range(25))
def test_temporary_changes_are_undone_even_if_the_block_fails(seed):
    maker, random = Maker(seed), Random(seed)
    snapshot = snapshot_of([*maker.objects(), maker.node("extra")], maker.catalog)
    cluster = Cluster.of(snapshot)

    def contents():
        return {k: (each.node, list(each.pods.items())) for k, each in cluster.nodes.items()}

    def change(added):
        node, group = random.choice(snapshot.nodes), random.choice(snapshot.pending)
        cluster.put_node(replace(node, name=added, daemons_due=True))
        cluster.put_node(replace(node, labels={}, closed=True), counted=False)
        for name in (added, node.name):
            cluster.add_pods(name, group.shape, 2)
        cluster.drop_node(random.choice(snapshot.nodes).name)

    before, expected = contents(), solve(cluster, snapshot.pending, FAST)
    with suppress(RuntimeError), cluster.temporarily():
        change("outer")
        between = contents()
        with cluster.temporarily():
            change("inner")
        assert contents() == between != before
        raise RuntimeError
    assert contents() == before
    assert solve(cluster, snapshot.pending, FAST).claims == expected.claims


def test_a_claim_in_flight_is_free_room_less_its_daemons():
    snapshot = snapshot_of(
        [a_pool(), a_daemon_set("agent", "600m"), *some_pods("web", 1, "500m")], LADDER
    )
    cluster, (group,) = Cluster.of(snapshot), snapshot.pending
    (claim,) = solve(cluster, [group], FAST).claims
    cluster.put_node(claim.in_flight())
    more = solve(cluster, [replace(group, pods=["a", "b", "c"])], FAST)
    assert [each.node for each in more.placements].count(claim.name) == 2
    assert more.claims[0].name != claim.name


def test_sold_out_offerings_and_drawn_reservations_are_left_out():
    reserved = {
        "zone": "a",
        "capacityType": "reserved",
        "price": 0,
        "reservationId": "cr",
        "count": 1,
    }
    catalog = a_catalog(a_type("cheap", 2, 0.1, zones="a", more=[reserved]), a_type("dear", 2, 0.2))
    snapshot = snapshot_of([a_pool(), *some_pods("web")], catalog)
    cluster = Cluster.of(snapshot)

    def first_choice():
        (claim,) = solve(cluster, snapshot.pending, FAST).claims
        return claim.instance_type_options, claim.capacity_type

    assert first_choice() == (("cheap",), "reserved")
    cluster.restrict([], {"cr": 1})
    assert first_choice() == (("cheap", "dear"), "on-demand")
    cluster.restrict([Exclusion("cheap", "a", "on-demand")], {"cr": 1})
    assert first_choice() == (("dear",), "on-demand")
    cluster.restrict([Exclusion(reservation_id="cr"), Exclusion("cheap", node_class="other")], {})
    assert first_choice() == (("cheap", "dear"), "on-demand")
    cluster.restrict([Exclusion("cheap", node_class="default")], {})
    assert first_choice() == (("dear",), "on-demand")


def test_one_node_can_be_asked_about_one_pod():
    spec = {"affinity": {"podAntiAffinity": {REQUIRED: [term(HOST, "web")]}}}
    snapshot = snapshot_of([a_node("old"), *some_pods("web", spec=spec)], LADDER)
    cluster, shape = Cluster.of(snapshot), snapshot.pending[0].shape
    assert obstacle_on(cluster, shape, "old") is None
    cluster.add_pods("old", shape)
    assert obstacle_on(cluster, shape, "old").reason == "OwnAntiAffinityConflict"
