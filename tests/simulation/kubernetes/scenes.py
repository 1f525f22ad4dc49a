"""What the tests on the simulated control plane share: waits, look-ups and a network that fails."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial
from unittest import mock

from tenon_kube.errors import Unreachable
from tenon_state.slice import Noticed
from tests.support.simulated_kubernetes import rest
from tests.support.simulated_kubernetes.api_server import merged
from tests.support.simulated_kubernetes.objects import is_active, is_ready
from tests.support.simulated_kubernetes.world import KubernetesWorld


async def until(condition, seconds=120):
    async with asyncio.timeout(seconds):
        while not (found := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.04)
    return found


class Scene(KubernetesWorld):
    """A world that keeps Tenon's events, and whose path from Tenon to the API server can be cut."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.events = []  # As published on the bus.
        self.kube_events = []  # The kind of the object, the reason and the message of each.
        self.requests = []  # The method and the path of each.
        self.connected = asyncio.Event()  # While it is clear, watches are silent and requests fail.
        self.connected.set()
        self.tenon.logs.after_folding.append(self._hear)

    def _hear(self, _, records):
        self.events += (each.event for each in records if isinstance(each, Noticed))

    @asynccontextmanager
    async def running(self):
        real = rest.request

        @asynccontextmanager
        async def request(server, method, path, query, data, media):
            if not self.connected.is_set():
                raise Unreachable("the network is down")
            self.requests.append((method, path))
            if path.endswith("/events"):
                said = json.loads(data)
                kind = said["involvedObject"]["kind"]
                self.kube_events.append((kind, said["reason"], said["message"]))
            async with real(server, method, path, query, data, media) as response:
                if query.get("watch"):
                    response.content.iter_any = partial(self._delayed, response.content.iter_any)
                yield response

        with mock.patch.object(rest, "request", request):
            async with super().running():
                yield self

    async def _delayed(self, chunks):
        async for chunk in chunks():
            await self.connected.wait()
            yield chunk

    def add(self, *objects):
        """Applies the objects, in the default namespace unless they are pools."""
        scope = {"metadata": {"namespace": "default"}}
        self.apply(*(e if e["kind"] == "NodePool" else merged(e, scope) for e in objects))

    def all(self, resource):
        return list(self.server.objects[resource].values())

    def running_pods(self):
        return [each for each in self.all("pods") if is_ready(each) and is_active(each)]

    def instances(self):
        return self.tenon.fleet.live_instances() if self.tenon.fleet else []

    def launches(self):
        return [each for each in self.observer.history if each.what == "launched"]

    def reasons(self):
        return [each.reason for each in self.events]
