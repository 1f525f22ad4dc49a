"""What must be true before an instance is terminated, and before its Node is deleted."""

import asyncio

import pytest

from tenon_cloud.protocol import Unavailable
from tenon_state.instances import Launch
from tests.simulation.kubernetes.scenes import Scene, until
from tests.support import clock
from tests.support.objects import consolidating_pool, pod
from tests.support.simulated_kubernetes.objects import is_deleting, labels_of, name_of, node_of

OUT_OF_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"


async def emptied_node(scene, **pool_fields):
    scene.add(consolidating_pool(**pool_fields), pod("first"))
    await until(scene.running_pods)
    scene.server.delete("pods", "default/first")
    await until(lambda: not scene.all("pods"))
    return scene.all("nodes")[0]


@clock.virtual
async def test_even_an_empty_node_is_out_of_load_balancers_for_five_seconds_before_it_goes():
    async with Scene().running() as scene:
        await emptied_node(scene, after="5s")
        await until(lambda: OUT_OF_BALANCERS in labels_of(scene.all("nodes")[0]))
        left_at = clock.now()
        await until(lambda: not scene.instances())
        assert clock.now() - left_at > 4.9


@clock.virtual
async def test_a_node_and_its_claim_stay_while_the_instance_shuts_down():
    async def shutting_down(ids):
        return set(ids)

    async with Scene().running() as scene:
        await emptied_node(scene, after="5s")
        scene.tenon.fleet.unterminated = shutting_down
        await until(lambda: not scene.instances())
        await asyncio.sleep(30)
        assert len(scene.all("nodes")) == len(scene.all("nodeclaims")) == 1
        del scene.tenon.fleet.unterminated
        await until(lambda: not (scene.all("nodes") or scene.all("nodeclaims")))


@clock.virtual
async def test_a_deadline_terminates_nothing_until_the_api_server_answers():
    async with Scene().running() as scene:
        lifetime = {"expireAfter": "40s", "terminationGracePeriod": "10s"}
        await emptied_node(scene, after="Never", node=lifetime)
        await asyncio.sleep(3)
        scene.connected.clear()
        scene.add(pod("unseen"))
        await until(lambda: node_of(scene.all("pods")[0]))
        await asyncio.sleep(90)
        assert len(scene.instances()) == 1
        assert scene.reasons().count("TerminationPostponed") == 1
        scene.connected.set()
        await until(lambda: all(map(is_deleting, scene.all("pods"))) or not scene.instances())
        assert scene.instances(), "the pod is asked to stop first"
        await until(lambda: not scene.instances())


@clock.virtual
async def test_a_node_is_not_taken_to_have_never_joined_while_the_api_server_is_silent():
    async with Scene(join_timeout=30.0).running() as scene:
        scene.add(consolidating_pool(), pod("app"))
        await until(scene.launches)
        scene.connected.clear()
        await asyncio.sleep(45)
        assert len(scene.instances()) == 1
        assert scene.reasons() == ["TerminationPostponed"]


@clock.virtual
async def test_a_node_that_joins_while_the_cloud_cannot_terminate_it_takes_no_pods():
    async def unavailable(ids):
        raise Unavailable("try later")

    async with Scene(join_timeout=30.0, sim_boot_time=60.0, bind="scheduler").running() as scene:
        scene.add(consolidating_pool(), pod("app"))
        await until(scene.launches)
        scene.tenon.fleet.terminate = unavailable
        await asyncio.sleep(120)
        assert len(scene.instances()) == len(scene.all("nodes")) == 1
        assert not node_of(scene.all("pods")[0])


@pytest.mark.parametrize("way", ["recorded as vanished", "objects removed by force"])
@clock.virtual
async def test_a_leaked_instance_is_terminated_only_once_the_api_server_answers(way):
    async with Scene().running() as scene:
        node = await emptied_node(scene, after="Never")
        [instance] = scene.instances()
        if way == "objects removed by force":
            for resource, name in (("nodes", name_of(node)), ("nodeclaims", instance.claim)):
                scene.server.patch(resource, name, {"metadata": {"finalizers": None}})
                scene.server.delete(resource, name)
            await asyncio.sleep(0.5)
            scene.connected.clear()
        else:
            scene.connected.clear()
            lost = Launch(instance.claim, "Terminated", clock.now(), instance_id=instance.id)
            scene.tenon.logs.write("instances", [lost])
        await asyncio.sleep(75)
        assert scene.instances() == [instance]
        scene.connected.set()
        await until(lambda: not (scene.instances() or scene.all("nodes")))
