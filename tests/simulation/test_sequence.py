"""Rolling back, and the slots that a move holds."""

from asyncio import sleep

import pytest

from tests.simulation.scenes import oversized, simulated
from tests.support.objects import deployment, pod, pod_budget, protected


async def rolled_back(world, old):
    (move,) = await world.until(lambda: world.moves("RolledBack"))
    await world.until(lambda: not world.view.plans.nodes[old].node.closed, 2)
    assert (world.referee.evictions, world.view.plans.slots) == ([], {})
    return move.message


@simulated
async def test_a_replacement_that_is_sold_out_rolls_the_move_back(world):
    old = await oversized(world)
    await world.fault("no-capacity", seconds=600)
    assert "no capacity" in await rolled_back(world, old)
    await world.until(world.moves)
    assert len(world.moves("RolledBack")) < 8


@simulated
async def test_a_replacement_that_never_joins_rolls_the_move_back(world):
    old = await oversized(world)
    await world.fault("never-joins", count=1)
    assert "is not ready" in await rolled_back(world, old)
    await world.until(lambda: world.moves() and len(world.books.live) == 1)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda world: world.pause(), "paused"),
        (lambda world: world.apply(pod_budget("web", maxUnavailable=0)), "PodDisruptionBudget"),
    ],
)
@simulated
async def test_a_move_is_checked_again_while_it_waits(world, change, why):
    old = await oversized(world)
    await world.until(lambda: world.steps)
    await sleep(30)
    change(world)
    assert why in await rolled_back(world, old)


@simulated
async def test_a_pod_that_gains_do_not_disrupt_stops_the_move(world):
    solo = pod("solo")
    old = await oversized(world, solo)
    await world.until(lambda: world.steps)
    solo["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    world.apply(solo)
    await rolled_back(world, old)


@simulated
async def test_an_interruption_takes_over_from_a_move_that_waits(world):
    old = await oversized(world)
    await world.until(lambda: world.steps)
    await sleep(5)
    await world.fault("interrupt", node=old)
    await world.until(world.moves, 10)
    assert [(each.reason, each.phase) for each in world.steps[1:3]] == [
        ("Underutilized", "RolledBack"),
        ("Interrupted", "Committed"),
    ]
    await world.settled()
    assert len(world.books.by_token) == 2  # The first move's replacement served the second.


@simulated
async def test_new_pods_take_neither_the_slots_nor_the_closed_node(world):
    old = await oversized(world, web=deployment("web", 2, "800m"))
    (move,) = await world.until(lambda: world.steps)
    world.apply(deployment("web", 3, "800m"))
    await world.until(lambda: world.moves() and world.is_settled)
    assert {world.node_of("web-0"), world.node_of("web-1")} == set(move.replacements)
    assert world.node_of("web-2") not in (old, *move.replacements)


@simulated
async def test_a_slot_whose_pod_never_comes_ends_with_its_move(world):
    await oversized(world)
    await world.until(lambda: world.steps)
    world.apply(deployment("web", 1, "500m"))
    await world.until(world.moves)
    await sleep(1)
    assert not world.view.plans.slots


@pytest.mark.parametrize(
    ("broken", "breach"),
    [
        (("tenon_launcher.evictions.protected_until", lambda *_: 0), "not to be disrupted"),
        (("tenon_policy.pdbs.PodBudgets.spend", lambda *_: True), "under its budget"),
        (("tenon_policy.budgets._limit", lambda *_: 1), "over 0"),
    ],
)
def test_the_referee_notices_when_a_rule_is_taken_out(monkeypatch, broken, breach):
    @simulated
    async def scene(world):
        kept = (protected(deployment("kept", 1)), pod_budget("web", maxUnavailable=1))
        old = await oversized(world, *kept, budget="0")
        world.drain(old)
        await sleep(200)
        world.apply(deployment("kept", 0), deployment("web", 0))
        await sleep(200)

    scene()
    monkeypatch.setattr(*broken)
    with pytest.raises(AssertionError, match=breach):
        scene()
