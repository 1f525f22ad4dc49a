"""What is deleted once an instance has ended."""

import asyncio
import json

from tenon_kube.resources import NODES
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.orchestrator import KubernetesOrchestrator
from tenon_state.instances import Launch
from tenon_state.view import View
from tests.support import clock
from tests.support.bus import running
from tests.support.views import commit


class LateNodes:
    """An API server that has no claims, and tells of its Nodes only after five seconds."""

    def __init__(self, **provider_ids):
        self.provider_ids, self.deleted = provider_ids, []

    async def listed(self, *_):
        return [], "1"

    async def watch(self, resource, version, opened):
        opened()
        await asyncio.sleep(5)
        for name, provider_id in self.provider_ids.items() if resource == NODES else ():
            node = {"metadata": {"name": name}, "spec": {"providerID": provider_id}}
            yield "ADDED", json.dumps(node), "2"
        await asyncio.Future()

    async def delete(self, path, uid):
        self.deleted.append(path)


def test_a_node_that_registered_as_its_instance_ended_is_deleted_and_no_other():
    async def for_twenty_seconds():
        view, inventory = View(), Inventory(client)
        ended = Launch("a", "Terminated", 0, instance_id="i-1")
        commit(view.instances, ended, Launch("never-launched", "Failed", 0))
        orchestrator = KubernetesOrchestrator(client, view, inventory, None)
        for claim in view.instances.launches:
            orchestrator.finalize(claim)
        async with running(inventory.run()), running(orchestrator.run()):
            await asyncio.sleep(20)

    client = LateNodes(late="aws:///a/i-1", other="aws:///a/i-11", bare="", odd="kind://")
    clock.run(for_twenty_seconds())
    assert client.deleted == [NODES.path("late")]
