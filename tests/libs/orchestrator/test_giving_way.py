"""Holds are released when another controller takes over, though the API server falters."""

from collections import Counter

import msgspec
import pytest

from tenon_kube.errors import Unreachable
from tenon_model import labels
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Node, timestamp_text
from tenon_orchestrator.kubernetes.orchestrator import KubernetesOrchestrator
from tenon_state.view import View
from tests.support import clock


class Faltering:
    def __init__(self, **failures):
        self.failures, self.amended = Counter(failures), []

    async def amend(self, path, *_):
        name = path.rpartition("/")[2]
        if self.failures[name]:
            self.failures[name] -= 1
            raise Unreachable("no answer")
        self.amended.append(name)


@pytest.mark.parametrize(("failures", "released"), [(3, ["b", "a"]), (1000, ["b"])])
def test_a_hold_that_cannot_be_released_is_tried_again_and_stops_no_other(failures, released):
    async def give_way():
        inventory = Inventory(client)
        for name in "ab":
            metadata = {"name": name, "annotations": {labels.HOLD: timestamp_text(0)}}
            inventory.nodes[name] = msgspec.convert({"metadata": metadata}, Node)
        await KubernetesOrchestrator(client, View(), inventory, None).release_holds()

    client = Faltering(a=failures)
    clock.run(give_way())
    assert client.amended == released
