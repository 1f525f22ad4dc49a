"""Moves are planned for where pods will really land, and carry no passengers."""

import pytest

from tenon_model.move import Landing, MoveOptions, WaitingSuccessor
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.dealing import deal
from tenon_solver.consolidation.trial import Trials
from tests.libs.solver.planning import (
    LADDER,
    a_catalog,
    a_pool,
    a_pool_node,
    a_type,
    plan,
    snapshot_of,
    some_pods,
)


def node_with(name, kind, *cpus, catalog=LADDER, **fields):
    pods = (
        pod
        for index, cpu in enumerate(cpus)
        for pod in some_pods(f"{name}-{index}", 1, str(cpu), spec={"nodeName": name}, **fields)
    )
    return [a_pool_node(name, catalog, kind), *pods]


def cluster_of(*objects):
    return Cluster.of(snapshot_of([a_pool(), *objects], LADDER))


def shape_of(cpu):
    return snapshot_of(some_pods("pod", 1, str(cpu)), LADDER).pending[0].shape


@pytest.mark.parametrize(("landing", "launches"), [("planned", 0), ("held", 1), ("open", 1)])
def test_room_that_only_a_perfect_packing_could_use_is_not_counted_on(landing, launches):
    """kube-scheduler gives the pod of 2 CPUs to the node that both pods of 1.5 would need."""
    cluster = cluster_of(
        *node_with("old", "cpu16", 2, 1.5, 1.5),
        *node_with("a", "cpu8", 6),
        *node_with("b", "cpu8", 5),
    )
    move = Trials(cluster, MoveOptions(landing=landing), overlap=True).cheaper(["old"])
    assert len(move.replacements) == launches
    assert sum(each.count for each in move.landings) == move.evictions == 3


def test_a_successor_takes_its_own_slot_or_else_any_room_and_buys_nothing():
    one, two = shape_of(1), shape_of(2)
    cluster = cluster_of(*node_with("taken", "cpu2", 2), *node_with("spare", "cpu4", 1))
    slots = [Landing("taken", two, 1), Landing("spare", one, 3)]
    for each in slots:
        cluster.add_pods(each.node, each.shape, each.count)
    waiting = [
        WaitingSuccessor("small", one, [1]),
        WaitingSuccessor("large", two, [0]),
        WaitingSuccessor("huge", shape_of(4), []),
    ]
    before = {name: dict(each.pods) for name, each in cluster.nodes.items()}
    assert deal(cluster, waiting, slots, []) == {"small": "spare", "large": "spare"}
    assert {name: each.pods for name, each in cluster.nodes.items()} == before


@pytest.mark.parametrize("floor", [0.0005, 0.02])
def test_a_node_that_would_be_replaced_by_its_like_is_dropped_from_a_move(floor):
    catalog = a_catalog(a_type("cpu2", 2, 0.1), a_type("cpu4", 4, 0.21))
    web = [e for n in range(3) for e in node_with(f"web{n}", "cpu2", 1.2, catalog=catalog)]
    full = [e for n in range(3) for e in node_with(f"db{n}", "cpu2", 1.9, catalog=catalog)]
    options = MoveOptions(min_savings_per_eviction=floor)
    printed = plan([a_pool(), *web, *full], catalog, consolidate=options)
    assert [sorted(each["nodes"]) for each in printed["disruptions"]] == [["web0", "web1", "web2"]]


def test_the_best_case_says_when_it_takes_more_retries_than_a_job_has():
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}
    spec = {"backoffLimit": 1, "parallelism": 2, "template": template}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec}
    node, *pods = node_with("old", "cpu16", 1, 1)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner]
    printed = plan([a_pool(), job, node, *pods], consolidate=MoveOptions())
    assert printed["summary"]["evictions"] == 2
    assert [(each["name"], each["reason"]) for each in printed["events"]] == [
        ("default/j", "TooFewRetries")
    ]
