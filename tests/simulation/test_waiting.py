"""Healthy nodes that must go keep their pods while those have nowhere else to be."""

from asyncio import sleep

import pytest

from tenon_disruption.sequence import PATIENCE_SECONDS
from tenon_disruption.waiting import RETRY_SECONDS
from tests.simulation.scenes import simulated
from tests.simulation.test_replacement import HOUR, all_replaced, fleet, small
from tests.support import clock
from tests.support.objects import deleted, deployment, pod_budget, protected

EXPIRING = {"expireAfter": "1h"}


async def force_out(world, old, reason):
    if reason == "Drained":
        world.drain(old)
    elif reason == "PoolDeleted":
        world.apply(small(name="other"), deleted(small()))
    else:
        await sleep(world.view.plans.nodes[old].node.created_at + HOUR - clock.now())


@pytest.mark.parametrize("reason", ["Drained", "Expired", "PoolDeleted"])
@simulated
async def test_no_pod_is_evicted_until_a_failed_replacement_is_made_good(world, reason):
    old = await fleet(world, 1, node=EXPIRING)
    await world.fault("no-capacity", seconds=HOUR if reason == "Expired" else 60)
    await force_out(world, old[0], reason)
    await world.until(lambda: world.referee.evictions)
    assert world.moves("RolledBack")
    assert [e.phase for e in world.view.plans.nodes.values() if e.node.name not in old] == ["Ready"]
    await all_replaced(world, old, reason)


@simulated
async def test_a_drain_goes_ahead_with_no_replacement_once_patience_runs_out(world):
    (old,) = await fleet(world, 1)
    await world.fault("no-capacity", seconds=HOUR)
    asked_at = clock.now()
    world.drain(old)
    (eviction,) = await world.until(lambda: world.referee.evictions)
    assert 0 <= eviction.time - asked_at - PATIENCE_SECONDS < RETRY_SECONDS + 5


@simulated
async def test_only_the_failing_node_of_a_move_is_drained_early(world):
    old = await fleet(world, 4)
    await force_out(world, old[0], "PoolDeleted")
    await world.until(lambda: world.steps)
    await sleep(5)
    await world.fault("interrupt", node=old[0])
    await sleep(30)
    assert [each.node for each in world.referee.evictions] == old[:1]
    await world.until(lambda: not set(old) & set(world.nodes) and world.is_settled, 60)
    assert len(world.books.by_token) == 8


@pytest.mark.parametrize("reason", ["Drained", "Expired"])
@pytest.mark.parametrize(
    "guard", [pod_budget("web", maxUnavailable=1), protected(deployment("kept", 1))]
)
@simulated
async def test_a_drain_that_would_stop_half_way_at_a_limit_does_not_start(world, reason, guard):
    web = deployment("web", 3, "500m")
    (old,) = await fleet(world, 1, guard, web=web, node=EXPIRING, limits={"cpu": "2"})
    await force_out(world, old, reason)
    await sleep(2 * PATIENCE_SECONDS)
    assert (world.steps, world.explain(old).reason) == ([], "PodHasNoPlace")
    (event,) = world.events
    assert (event.reason, event.name) == ("DisruptionBlocked", old)
    assert "limit" in event.message.partition("so it stays")[0], event.message
    world.apply(small(node=EXPIRING, limits={"cpu": "4"}))
    await world.until(lambda: world.moves("Draining"), 120)


@simulated
async def test_at_a_limit_nodes_expire_in_turn_if_the_budget_lets_each_be_emptied(world):
    budget = pod_budget("web", maxUnavailable=1)
    old = await fleet(world, 2, budget, node=EXPIRING, limits={"cpu": "4"})
    await all_replaced(world, old, "Expired", HOUR + 2 * PATIENCE_SECONDS)
