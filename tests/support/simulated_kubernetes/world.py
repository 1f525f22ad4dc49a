"""Tenon on a simulated Kubernetes control plane, on the virtual clock.

    async def scene():
        async with KubernetesWorld(seed, bind="planned").running() as world:
            world.apply(node_class, pool, deployment)
            await world.observer.settled()
            return world.observer.figures()

    clock.run(scene())

A seed gives the same run each time. Fix PYTHONHASHSEED too, as Tenon iterates over sets of names.
"""

import asyncio
import math
from contextlib import asynccontextmanager
from unittest import mock

from tests.support import clock
from tests.support.catalog import CATALOG
from tests.support.simulated_kubernetes.api_server import ApiServer
from tests.support.simulated_kubernetes.controllers import Controllers
from tests.support.simulated_kubernetes.observer import Observer
from tests.support.simulated_kubernetes.product import Tenon
from tests.support.simulated_kubernetes.scheduler import Scheduler

BOOT_SECONDS = 10.0

_ACTIVE_RESOURCES = ("pods", "nodes", "nodeclaims", "deployments", "nodepools")
_IDLE_AFTER_SECONDS = 10.0  # On top of the time that a node takes to boot.
_POLL_SECONDS = (0.05, 1.0)  # A timer of a length between these is taken for a polling loop's.
_IDLE_POLL_SECONDS = 5.0


class KubernetesWorld:
    def __init__(self, seed=0, *, topology_labels=False, slowness=1.0, **settings):
        """`settings` are fields of Tenon's `Settings`, and the other options are `ApiServer`'s."""
        settings = {"catalog": str(CATALOG), "sim_boot_time": BOOT_SECONDS} | settings
        self.server = ApiServer(seed, topology_labels=topology_labels, slowness=slowness)
        self.observer = Observer(self.server, settings["catalog"])
        self.tenon = Tenon(self.server, seed, self._stay_awake, **settings)
        self._parts = (Scheduler(self.server), Controllers(self.server), self.tenon)
        self._stay_awake()
        for resource in _ACTIVE_RESOURCES:
            self.server.watchers[resource].append(self._stay_awake)
        for name in ("default", "kube-system"):
            self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    @asynccontextmanager
    async def running(self):
        with self._slow_polling_when_idle():
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(each.run()) for each in self._parts]
                yield self
                for task in tasks:
                    task.cancel()

    def apply(self, *objects):
        """Creates each object, or merges it into the one that exists."""
        for each in objects:
            self.server.apply(each)

    def _stay_awake(self, *_):
        self._idle_at = clock.now() + self.tenon.settings.sim_boot_time + _IDLE_AFTER_SECONDS

    def _slow_polling_when_idle(self):
        """Polling would be most of the cost of a steady cluster, in which it finds nothing."""
        loop = asyncio.get_running_loop()
        call_at, (shortest, longest) = loop.call_at, _POLL_SECONDS

        def coarsely(when, *arguments, context=None):
            now = loop.time()
            if clock.START + now > self._idle_at and shortest <= when - now <= longest:
                when = math.ceil(when / _IDLE_POLL_SECONDS) * _IDLE_POLL_SECONDS
            return call_at(when, *arguments, context=context)

        return mock.patch.object(loop, "call_at", coarsely)
