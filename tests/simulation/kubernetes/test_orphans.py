"""When `--collect-orphans` terminates an instance, and when it must not."""

import asyncio
from unittest import mock

import pytest

from tenon_cloud.sim.faults import NeverJoins
from tenon_model.launch import Choice, LaunchRequest
from tenon_runtime.settings import Settings, StartRefused
from tenon_state.view import View
from tests.simulation.kubernetes.scenes import Scene, until
from tests.support import clock
from tests.support.objects import consolidating_pool, node

GRACE = 60.0


def collecting(**settings):
    return Scene(**{"collect_orphans": True, "join_timeout": GRACE} | settings)


async def leak(scene, count=1):
    """Starts instances that have no claim, and that register no Node."""
    scene.add(consolidating_pool())
    fleet = await until(lambda: scene.tenon.fleet)
    await asyncio.sleep(5)
    await fleet.inject(NeverJoins(count))
    choices = (Choice("m5.large", "on-demand", ("us-east-1a",)),)
    requests = [
        LaunchRequest(f"t{n}", f"lost-{n}", "default", "default", choices) for n in range(count)
    ]
    return [each.instance for each in await asyncio.gather(*map(fleet.launch, requests))]


@clock.virtual
async def test_an_orphan_is_reported_with_its_price_and_terminated_after_the_grace_period():
    async with collecting().running() as scene:
        await leak(scene)
        await asyncio.sleep(GRACE - 1)
        assert (len(scene.instances()), scene.reasons()) == (1, ["Orphaned"])
        await until(lambda: len(scene.events) == 2, 30)
        assert (scene.instances(), scene.reasons()[1]) == ([], "OrphanCollected")
        assert all("$0.0960 an hour" in each.message for each in scene.events)


@pytest.mark.parametrize(
    ("settings", "count", "why"),
    [({"collect_orphans": False}, 1, "It is left running"), ({}, 4, "check that --cluster-name")],
)
@clock.virtual
async def test_orphans_stay_without_the_flag_or_when_they_are_most_of_the_cluster(
    settings, count, why
):
    async with collecting(**settings).running() as scene:
        await leak(scene, count)
        await asyncio.sleep(2 * GRACE)
        assert len(scene.instances()) == len(scene.events) == count
        assert why in scene.events[0].message


@pytest.mark.parametrize("is_watched", [True, False])
@clock.virtual
async def test_an_orphan_with_a_node_stays_even_if_the_watch_has_missed_that_node(
    is_watched, monkeypatch
):
    async with collecting().running() as scene:
        [instance] = await leak(scene)
        if not is_watched:
            cached = "tenon_orchestrator.kubernetes.orchestrator.users_among"
            monkeypatch.setattr(cached, lambda *_: {})
        scene.apply(node("joined") | {"spec": {"providerID": instance.provider_id}})
        await asyncio.sleep(2 * GRACE)
        assert len(scene.instances()) == 1
        assert ("It has a Node" in scene.events[-1].message) == is_watched


@clock.virtual
async def test_an_orphan_stays_while_the_api_server_is_silent():
    async with collecting().running() as scene:
        await leak(scene)
        scene.connected.clear()
        await asyncio.sleep(2 * GRACE)
        assert len(scene.instances()) == 1


@clock.virtual
async def test_the_grace_period_starts_again_after_the_view_was_stale():
    async with collecting().running() as scene:
        await leak(scene)
        await until(lambda: scene.events)
        with mock.patch.object(View, "is_current", return_value=False):
            await asyncio.sleep(2 * GRACE)
        await asyncio.sleep(GRACE - 1)
        assert len(scene.instances()) == 1
        await until(lambda: not scene.instances())


@clock.virtual
async def test_shadow_mode_never_opens_the_fleet():
    async with collecting(mode="shadow").running() as scene:
        scene.add(consolidating_pool())
        await asyncio.sleep(2 * GRACE)
        assert scene.tenon.fleet is None


def test_the_flag_is_refused_where_no_api_server_can_show_the_nodes():
    with pytest.raises(StartRefused, match="--collect-orphans needs --kubeconfig"):
        Settings(collect_orphans=True).check()
