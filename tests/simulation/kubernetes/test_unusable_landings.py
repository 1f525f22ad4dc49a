"""Moves whose pods would be refused by the nodes that they are to land on."""

import asyncio

import pytest

from tenon_model import labels
from tenon_state.disruptions import Disruptions
from tests.simulation.kubernetes.scenes import Scene, until
from tests.simulation.kubernetes.test_new_nodes import taint_new_nodes
from tests.support import clock
from tests.support.objects import consolidating_pool, deployment
from tests.support.simulated_kubernetes.api_server import merged
from tests.support.simulated_kubernetes.objects import name_of


def evictions(scene):
    return [each for each in scene.observer.history if each.what == "evicted"]


def rollbacks(scene):
    return [each for each in scene.tenon.steps if each.phase == "RolledBack"]


@clock.virtual
async def test_replacements_with_an_unknown_taint_drain_nothing_and_are_bought_ever_more_rarely():
    async with Scene().running() as scene:
        scene.add(consolidating_pool(after="5s"), deployment("web", 2, "500m"))
        await until(lambda: len(scene.running_pods()) == 2)
        lift = taint_new_nodes(scene, "example.com/unknown")
        scene.add(consolidating_pool(after="5s", annotations={"changed": "yes"}))
        await asyncio.sleep(3600)
        assert (evictions(scene), len(scene.running_pods())) == ([], 2)
        assert 3 <= len(scene.launches()) <= 7
        assert "has the taint example.com/unknown" in rollbacks(scene)[0].message

        disruptions, restored = scene.tenon.view.disruptions, Disruptions()
        for record in disruptions.records():
            restored.apply(record)
        assert restored.replacement_waits == disruptions.replacement_waits != {}

        lift()
        await until(lambda: not disruptions.replacement_waits, 2000)
        await until(lambda: len(scene.running_pods()) == len(evictions(scene)) == 2)


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ({"metadata": {"labels": {labels.ARCH: "s390x"}}}, labels.ARCH),
        (
            {"metadata": {"annotations": {labels.HOLD: None}}, "spec": {"unschedulable": True}},
            "is cordoned",
        ),
        ({}, None),
    ],
    ids=["wrong label", "cordon", "only a hold and a startup taint"],
)
@clock.virtual
async def test_a_move_drains_only_if_its_started_replacement_accepts_the_pods(patch, cause):
    async with Scene(sim_agent_time=20.0, join_timeout=900.0).running() as scene:
        web, pool = deployment("web", 2, "500m"), consolidating_pool(after="5s")
        web["spec"]["template"]["spec"]["nodeSelector"] = {labels.ARCH: "amd64"}
        scene.add(pool, web)
        await until(lambda: len(scene.running_pods()) == 2)
        [old] = map(name_of, scene.all("nodes"))
        startup = [{"key": "example.com/starting", "effect": "NoSchedule"}]
        scene.add(merged(pool, {"spec": {"template": {"spec": {"startupTaints": startup}}}}))
        [new] = await until(lambda: scene.server.objects["nodes"].keys() - {old})
        await asyncio.sleep(5)
        scene.server.patch("nodes", new, patch)
        await until(lambda: rollbacks(scene) or evictions(scene), 300)
        if cause:
            assert evictions(scene) == []
            assert cause in rollbacks(scene)[0].message
        else:
            assert rollbacks(scene) == []


@clock.virtual
async def test_an_expired_node_waits_for_an_unusable_replacement_and_buys_no_other():
    async with Scene().running() as scene:
        expiring = {"spec": {"template": {"spec": {"expireAfter": "20m"}}}}
        scene.add(merged(consolidating_pool(after="5s"), expiring), deployment("web", 2, "500m"))
        await until(lambda: len(scene.running_pods()) == 2)
        taint_new_nodes(scene, "example.com/unknown")
        await until(lambda: len(scene.launches()) == 2, 1500)
        await asyncio.sleep(500)
        assert (evictions(scene), len(scene.launches())) == ([], 2)
        await until(lambda: evictions(scene))
