"""Pods that must share a node are packed together, at the price of one pod of their size."""

from collections import Counter
from random import Random

import pytest

from tenon_model.plan import SolveOptions
from tenon_solver.cluster.state import Cluster
from tenon_solver.search.attempts import first_attempt
from tests.libs.solver.planning import (
    HOST,
    REQUIRED,
    ZONE,
    a_catalog,
    a_node,
    a_pool,
    a_type,
    claims_by,
    nodes_of,
    placed,
    plan,
    snapshot_of,
    some_pods,
    spread,
    term,
)

# Growing a node one pod at a time never reaches the large type, which is the best value.
CATALOG = a_catalog(a_type("small", 4, 0.2), a_type("large", 24, 0.9))


def rules(*, beside=None, apart=None, spreads=(), keys=(HOST,), **spec):
    affinity = {
        "podAffinity": {REQUIRED: [term(key, beside) for key in keys if beside]},
        "podAntiAffinity": {REQUIRED: [term(HOST, apart)] if apart else []},
    }
    return {"spec": {"affinity": affinity, "topologySpreadConstraints": list(spreads)} | spec}


def price(printed):
    return printed["summary"]["pricePerHour"]


@pytest.mark.parametrize("seed", range(3))
def test_pairs_cost_what_single_pods_of_their_size_do(seed):
    random, pairs, singles = Random(seed), [a_pool()], [a_pool()]
    for name in (f"app{index}" for index in range(20)):
        count, cache = random.choice((2, 3, 6)), f"{name}cache"
        first, second = random.choices((500, 1000, 2000), k=2)
        pairs += some_pods(cache, count, f"{first}m", **rules(apart=cache))
        pairs += some_pods(name, count, f"{second}m", **rules(apart=name, beside=cache))
        singles += some_pods(name, count, f"{first + second}m", **rules(apart=name))
    printed = plan(pairs, CATALOG, effort="fast")
    assert not printed["unschedulable"]
    assert price(printed) <= price(plan(singles, CATALOG, effort="fast")) * 1.03


@pytest.mark.parametrize("keys", [(HOST,), (ZONE, HOST)])
def test_a_chain_of_affinities_is_packed_whole(keys):
    objects = [a_pool(), *some_pods("c", 16), *some_pods("b", 16, **rules(beside="c", keys=keys))]
    printed = plan([*objects, *some_pods("a", 16, **rules(beside="b", keys=keys))], CATALOG)
    assert placed(printed) == {"a": 16, "b": 16, "c": 16}
    assert claims_by(printed, "instanceType") == {"large": 2}


def test_followers_that_outnumber_their_partners_are_shared_evenly():
    caches = some_pods("cache", 3, **rules(apart="cache"))
    printed = plan([a_pool(), *caches, *some_pods("web", 9, **rules(beside="cache"))], CATALOG)
    assert list(Counter(nodes_of(printed, "web")).values()) == [3, 3, 3]
    assert claims_by(printed, "instanceType") == {"small": 3}


def test_partners_and_followers_that_are_left_over():
    objects = [a_pool(), *some_pods("many", 21), *some_pods("few", 3, **rules(beside="many"))]
    objects += some_pods("cache", 2, "500m", **rules(apart="cache"))
    objects += some_pods("web", 5, "500m", **rules(apart="web", beside="cache"))
    printed = plan(objects, CATALOG)
    assert placed(printed) == {"many": 21, "few": 3, "cache": 2, "web": 2}
    assert claims_by(printed, "instanceType") == {"large": 1, "small": 1}


def test_a_cap_on_each_node_counts_every_follower_of_a_bundle():
    web = some_pods("web", 24, "3", **rules(beside="cache", spreads=[spread(HOST, "web", 6)]))
    jobs = some_pods("job", 4, "3")
    printed = plan([a_pool(), *some_pods("cache", 12), *web, *jobs], CATALOG)
    assert placed(printed) == {"cache": 12, "web": 24, "job": 4}
    assert claims_by(printed, "instanceType") == {"large": 4}


def test_bundles_follow_the_zone_spreads_of_all_their_pods():
    caches = some_pods("cache", 36, **rules(spreads=[spread(ZONE, "cache")]))
    web = some_pods("web", 24, "1500m", **rules(beside="cache", spreads=[spread(ZONE, "web")]))
    printed = plan([a_pool(), *caches, *web], CATALOG)
    assert placed(printed) == {"cache": 36, "web": 24}
    assert claims_by(printed, "instanceType") == {"large": 3}


def test_a_group_with_affinity_to_itself_gets_a_node_that_holds_it():
    groups = [pod for name in "abcd" for pod in some_pods(name, 12, **rules(beside=name))]
    printed = plan([a_pool(), *groups, *some_pods("huge", 30, **rules(beside="huge"))], CATALOG)
    assert placed(printed) == {"a": 12, "b": 12, "c": 12, "d": 12, "huge": 24}
    assert claims_by(printed, "instanceType") == {"large": 3}


def test_followers_first_take_the_free_room_beside_partners_that_run():
    running = some_pods("old", labels={"app": "cache"}, spec={"nodeName": "node"})
    objects = [a_pool(), a_node("node", allocatable={"cpu": "4"}), *running]
    objects += some_pods("cache", 2, "2") + some_pods("web", 23, **rules(beside="cache"))
    printed = plan(objects, CATALOG)
    assert nodes_of(printed, "web").count("node") == 3
    assert placed(printed) == {"cache": 2, "web": 23}
    assert claims_by(printed, "instanceType") == {"large": 1}


def test_pairs_are_packed_whole_when_some_already_run():
    cache, web = rules(apart="cache"), rules(apart="web", beside="cache")
    objects = [a_pool(), a_node("old", allocatable={"cpu": "8", "memory": "8Gi", "pods": "9"})]
    for name, fields in (("cache", cache), ("web", web)):
        spec = fields["spec"] | {"nodeName": "old"}
        objects += some_pods(f"old{name}", labels={"app": name}, spec=spec)
    spare = a_node("spare", allocatable={"cpu": "1", "memory": "8Gi", "pods": "9"})
    objects += [spare, *some_pods("cache", **cache), *some_pods("web", **web)]
    snapshot = snapshot_of(objects, CATALOG)
    draft = first_attempt(Cluster.of(snapshot), snapshot.pending, SolveOptions(), 1.0, spot=True)
    assert (draft.waiting.total(), [node.pods for node in draft.opened]) == (0, [2])
