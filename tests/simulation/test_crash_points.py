"""Each story ends the same way wherever a leader crashes in it, even if that one comes back."""

import secrets
from asyncio import sleep

import pytest
from msgspec.structs import replace

from tenon_cloud.sim.cloud import SimulatedFleet
from tests.simulation.crashing import CLOUD_CALLS, CrashingWorld
from tests.simulation.scenes import oversized
from tests.support import clock
from tests.support.objects import consolidating_pool as pool
from tests.support.objects import deployment, pod_budget

BOTH_PODS = ["default/web-0", "default/web-1"]
ONE_NODE_AT_MOST = pool(types=["c5.large"], after="Never", limits={"cpu": 2})


def outcome(world):
    """The moves completed, the pods drained, and the instances bought and still running."""
    assert not world.referee.breaches
    assert world.is_settled
    assert not world.view.plans.slots
    assert sorted(each.instance.claim for each in world.books.live.values()) == world.nodes
    drained = sorted(each.pod for each in world.referee.evictions if each.was_drained)
    bought = len(world.books.live) + len(world.books.terminated)
    return [each.reason for each in world.moves()], drained, bought, len(world.books.live)


async def a_launch_whose_answer_is_lost(world):
    await world.fault("timeout", seconds=2)
    world.arm()
    world.apply(ONE_NODE_AT_MOST, deployment("web", 2))
    await world.settled()
    return [], [], 1, 1


async def a_node_that_never_joins_at_its_pools_limit(world):
    await world.fault("never-joins")
    world.apply(ONE_NODE_AT_MOST, deployment("web", 2))
    await sleep(880)
    world.arm()
    await world.settled()
    return [], [], 2, 1


async def an_instance_that_vanishes(world):
    world.apply(ONE_NODE_AT_MOST, deployment("web", 2))
    await world.settled()
    world.arm()
    await world.fault("vanish", node=(old := world.nodes[0]))
    await world.until(lambda: old not in world.nodes and world.is_settled, 200)
    return [], [], 2, 1


async def a_consolidation(world):
    old = await oversized(world, pod_budget("web", maxUnavailable=1))
    world.arm()
    await world.until(lambda: old not in world.nodes and world.is_settled, 200)
    return ["Underutilized"], BOTH_PODS, 2, 1


async def an_interruption(world):
    old = await oversized(world, pod_budget("web", maxUnavailable=1), after="Never")
    world.arm()
    await world.fault("interrupt", node=old)
    await world.until(lambda: old not in world.nodes and world.is_settled, 200)
    return ["Interrupted"], BOTH_PODS, 2, 1


async def a_rollback(world):
    await oversized(world)
    await world.fault("no-capacity", seconds=3600)
    world.arm()
    await world.until(lambda: world.moves("RolledBack") and world.is_settled, 200)
    world.pause()
    return [], [], 1, 1


async def played(story, log, nth):
    async with CrashingWorld(log, nth).running() as world:
        expected = await story(world)
        points, has_crashed = list(world.points), world.has_crashed
        assert has_crashed == (nth is not None)
        assert outcome(world) == expected, points
        world.wake()
        await sleep(world.fleet.sweep_seconds + 1)
        assert outcome(world) == expected, points
    return points


def crash_everywhere(story, log):
    points = clock.run(played(story, log, None))
    for nth in range(len(points)):
        assert clock.run(played(story, log, nth)) == points[: nth + 1]
    return points


MOVES = (a_consolidation, an_interruption, a_rollback)
LAUNCHES = (
    a_launch_whose_answer_is_lost,
    a_node_that_never_joins_at_its_pools_limit,
    an_instance_that_vanishes,
)


@pytest.mark.parametrize("story", LAUNCHES + MOVES)
def test_the_launcher_can_crash_around_any_write_or_call(story):
    points = crash_everywhere(story, "instances")
    calls = CLOUD_CALLS if story is an_interruption else ("launch",)
    assert {f"after {each}" for each in ("append", *calls)} <= set(points)


@pytest.mark.parametrize("log", ["disruptions", "plans"])
@pytest.mark.parametrize("story", MOVES)
def test_a_move_resumes_after_a_crash_around_any_write(story, log):
    assert len(crash_everywhere(story, log)) >= 6


def test_with_the_launch_token_taken_out_a_crash_buys_a_second_instance(monkeypatch):
    launch = SimulatedFleet.launch

    async def launch_with_a_new_token(fleet, request):
        return await launch(fleet, replace(request, token=secrets.token_hex()))

    monkeypatch.setattr(SimulatedFleet, "launch", launch_with_a_new_token)
    clock.run(played(an_instance_that_vanishes, "instances", None))
    with pytest.raises(ExceptionGroup) as failure:
        crash_everywhere(an_instance_that_vanishes, "instances")
    assert failure.group_contains(AssertionError, match="launched twice")
