"""What goes on while the solver is busy. Each test holds a call until it releases it."""

import asyncio
from asyncio import sleep
from collections import Counter
from itertools import count

import pytest

from tenon_model import labels
from tenon_scheduler.planning import MOST_OVERTAKING
from tests.simulation.scenes import oversized, simulated
from tests.support.objects import consolidating_pool, deleted, deployment, node, pod


def pool(**fields):
    return consolidating_pool(**{"types": ["c5.large"], "after": "Never"} | fields)


def pods_in(call):
    return [name for group in call.arguments[0] for name in group.pods]


def plans_the_batch(call):
    return call.method == "solve" and any("/batch-" in name for name in pods_in(call))


async def hold(world, *events, which=plans_the_batch):
    """Applies the events, and returns once the call is held. Set the result to release it."""
    held, released = asyncio.Event(), asyncio.Event()

    async def before_call(call):
        if which(call) and not held.is_set():
            held.set()
            await released.wait()

    world.before_call = before_call
    world.apply(*events)
    await world.until(held.is_set)
    return released


def status(world, name):
    entry = world.view.plans.pods.get(f"default/{name}")
    return entry and entry.status


async def bound(world, name):
    await world.until(lambda: status(world, name) == "Bound", 300)


def statuses(world):
    return Counter(each.status for each in world.view.plans.pods.values())


def in_zones(name, replicas, rule, *, of):
    term = {"topologyKey": labels.ZONE, "labelSelector": {"matchLabels": {"app": of}}}
    affinity = {rule: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return deployment(name, replicas, "1500m", affinity=affinity)


def zone_of(world, name):
    return world.view.plans.nodes[world.node_of(name)].node.labels[labels.ZONE]


@simulated
async def test_an_interrupted_node_is_replaced_during_a_solve_that_planned_to_use_it(world):
    world.apply(pool(), deployment("web", 1, "1"))
    await world.settled()
    (old,) = world.nodes
    released = await hold(world, deployment("batch", 9, "500m"))
    await world.fault("interrupt", node=old)
    await world.until(lambda: old not in world.nodes and status(world, "web-0") == "Bound", 100)
    assert status(world, "batch-0") is None
    released.set()
    await world.settled()
    assert [each.replacements != () for each in world.moves()] == [True]


@simulated
async def test_a_late_plan_puts_nothing_on_a_node_that_has_closed(world):
    world.apply(pool(), deployment("web", 1, "1", terminationGracePeriodSeconds=600))
    await world.settled()
    (old,) = world.nodes
    world.orchestrator.evict = lambda *_: asyncio.Future()
    released = await hold(world, deployment("batch", 1, "500m"))
    await world.fault("interrupt", node=old)
    await world.until(lambda: world.view.plans.nodes[old].node.closed)
    released.set()
    await world.until(lambda: status(world, "batch-0"))
    assert old in world.nodes
    assert world.node_of("batch-0") != old


@simulated
async def test_a_new_pod_overtakes_a_solve_and_keeps_the_room_that_both_wanted(world):
    world.apply(pool(), node("spare", "2"))
    released = await hold(world, deployment("batch", 4, "1500m"))
    world.apply(pod("new", "1500m"))
    await bound(world, "new")
    assert (world.node_of("new"), status(world, "batch-0")) == ("spare", None)
    released.set()
    await world.settled()
    assert len(world.nodes) == 5


@simulated
async def test_a_late_plan_stays_within_the_pool_limit(world):
    world.apply(pool(limits={"cpu": "6"}))
    await overtake_for_the_last_of_three_nodes(world)


@simulated(max_price_per_hour=0.26)
async def test_a_late_plan_stays_within_the_price_cap(world):
    world.apply(pool())
    await overtake_for_the_last_of_three_nodes(world)


async def overtake_for_the_last_of_three_nodes(world):
    released = await hold(world, deployment("batch", 3, "1500m"))
    world.apply(pod("new", "1500m"))
    await bound(world, "new")
    released.set()
    await sleep(300)
    assert (len(world.nodes), statuses(world)) == (3, {"Bound": 3, "Unschedulable": 1})


@simulated
async def test_a_pod_that_the_batch_must_avoid_waits_for_its_plan(world):
    released = await hold(world, pool(), in_zones("batch", 1, "podAntiAffinity", of="web"))
    world.apply(deployment("web", 1))
    await sleep(300)
    assert not world.nodes
    released.set()
    await world.settled()
    assert zone_of(world, "batch-0") != zone_of(world, "web-0")


@simulated
async def test_a_late_plan_gives_way_to_a_pod_that_has_come_to_its_zone(world):
    world.apply(pool())
    for _ in range(2):  # The first round finds the zone that the solver likes best.
        batch = in_zones("batch", 1, "podAntiAffinity", of="web")
        released = await hold(world, batch)
        if world.nodes:
            world.apply(pod("web", labels={"app": "web"}, nodeName=world.nodes[0]))
            await bound(world, "web")
        released.set()
        await world.settled()
        if status(world, "web"):
            break
        world.apply(deleted(batch), pod("filler", "1"))
        await world.settled()
    assert zone_of(world, "batch-0") != zone_of(world, "web")


@simulated
async def test_a_late_plan_leaves_out_pods_that_were_deleted_or_changed(world):
    gone, grown = pod("batch-gone", "1500m"), pod("batch-grown", "100m")
    released = await hold(world, pool(), gone, grown)
    world.apply(deleted(gone), deleted(grown))
    world.apply(pod("batch-grown", "1500m"))
    await bound(world, "batch-grown")
    released.set()
    await sleep(300)
    assert (len(world.nodes), statuses(world)) == (1, {"Bound": 1})


@simulated
async def test_a_pod_that_a_late_plan_refuses_gets_the_room_that_was_freed_meanwhile(world):
    world.apply(pool(limits={"cpu": "2"}), old := pod("old", "1500m"))
    await world.settled()
    released = await hold(world, deployment("batch", 1, "1500m"))
    world.apply(deleted(old))
    await world.until(lambda: status(world, "old") is None)
    released.set()
    await bound(world, "batch-0")


@simulated
async def test_a_second_large_batch_waits_without_holding_up_a_pod_behind_it(world):
    released = await hold(world, pool(types=["c5.9xlarge"]), deployment("batch", 1))
    world.apply(deployment("large", MOST_OVERTAKING + 1))
    await sleep(10)
    world.apply(pod("new"))
    await bound(world, "new")
    assert statuses(world) == {"Bound": 1}
    released.set()
    await world.settled()


@simulated
async def test_a_batch_does_not_starve_though_new_pods_spoil_each_of_its_plans(world):
    names, tries = (f"new-{n}" for n in count()), []

    async def before_call(call):
        if plans_the_batch(call):
            tries.append(call)
            world.apply(pod(next(names)))
            await sleep(30)

    world.before_call = before_call
    world.apply(pool(), node("spare", "8"), deployment("batch", 2))
    await bound(world, "batch-1")
    assert len(tries) == 3
    await world.settled()


@pytest.mark.parametrize("busy_with", ["best_move", "replacing_move"])
@simulated
async def test_an_interruption_waits_for_no_search(world, busy_with):
    old = await oversized(world, after="30s" if busy_with == "best_move" else "Never")
    if busy_with == "replacing_move":
        await world.fault("interrupt", node=old)
    await hold(world, which=lambda call: call.method == busy_with)
    await world.fault("interrupt", node=old)
    await world.until(lambda: world.moves("Committed"), 10)
    await world.until(lambda: old not in world.nodes and world.is_settled)
    (move,) = world.moves()
    assert (move.reason, bool(move.replacements)) == ("Interrupted", busy_with == "best_move")


@simulated
async def test_a_proposal_that_waits_for_a_solve_gives_way_to_an_interruption(world):
    world.apply(pool(), deployment("web", 2, "1500m"))
    await world.settled()
    drained, interrupted = world.nodes
    await hold(world, deployment("batch", 1))
    world.drain(drained)
    await world.until(lambda: world.view.disruptions.moves)
    await sleep(60)
    assert not world.steps
    await world.fault("interrupt", node=interrupted)
    await world.until(lambda: world.moves("Committed"), 10)
    assert [each.nodes for each in world.moves("Committed")] == [(interrupted,)]


@pytest.mark.parametrize("change", ["deleted", "narrowed", "tainted"])
@simulated
async def test_a_late_plan_claims_nothing_that_its_pool_would_no_longer_launch(world, change):
    taints = [{"key": "gpu", "effect": "NoSchedule"}]
    changed = {
        "deleted": deleted(pool()),
        "narrowed": pool(types=["c5.xlarge"]),
        "tainted": pool(node={"taints": taints}),
    }
    released = await hold(world, pool(), deployment("batch", 1))
    world.apply(changed[change], pool(name="other", types=["c5.2xlarge"]))
    await sleep(10)
    released.set()
    await world.until(lambda: world.nodes)
    (entry,) = world.view.plans.nodes.values()
    assert entry.node.labels[labels.INSTANCE_TYPE] != "c5.large"
    assert not world.view.plans.ended


@simulated
async def test_a_late_plan_keeps_a_spread_over_a_fixed_set_of_hosts(world):
    selector = {"matchLabels": {"app": "batch"}}
    rule = {"topologyKey": labels.HOSTNAME, "maxSkew": 1, "labelSelector": selector}
    spreads = [rule | {"whenUnsatisfiable": "DoNotSchedule"}]
    world.apply(node("a"), node("b"))
    released = await hold(world, deployment("batch", 6, topologySpreadConstraints=spreads))
    world.apply(pod("filler", "4", nodeName="b"))
    await bound(world, "filler")
    released.set()
    await sleep(300)
    assert statuses(world) == {"Bound": 2, "Unschedulable": 5}
