"""Removes pods from a draining node: by the Eviction API, or by deletion at the deadline."""

import asyncio
from collections.abc import Sequence
from itertools import compress
from time import time

import structlog

from tenon_kube.client import Client
from tenon_kube.errors import Conflict, KubeError, NotFound, Throttled
from tenon_kube.resources import PODS
from tenon_orchestrator.kubernetes.events import EventRecorder, KubeEvent
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_state.plans import PodEntry
from tenon_state.view import View

_AT_ONCE = 16
_log = structlog.get_logger()


class Evictions:
    """Sends evictions and deletions to the API server, a limited number at a time."""

    def __init__(
        self, client: Client, view: View, inventory: Inventory, events: EventRecorder
    ) -> None:
        self._client = client
        self._view = view
        self._inventory = inventory
        self._events = events
        self._concurrency = asyncio.Semaphore(_AT_ONCE)

    async def evict(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        return list(compress(pods, await asyncio.gather(*map(self._evict, pods))))

    async def _evict(self, entry: PodEntry) -> bool:
        if (node := self._inventory.node_of(entry.node)) and not node.is_disrupted:
            return False  # Until the node is tainted, the pod's replacement could land on it.
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": entry.pod.partition("/")[2]},
            "deleteOptions": {"preconditions": {"uid": entry.uid}},
        }
        try:
            async with self._concurrency:
                await self._client.create(
                    PODS.path(entry.pod, "eviction"), eviction, retry_throttled=False
                )
        except (NotFound, Conflict):
            return False  # It is gone, or another pod has its name. The view will soon say so.
        except KubeError as error:
            if not isinstance(error, Throttled):
                _log.warning("cannot evict", pod=entry.pod, error=str(error))
            return False
        message = f"Tenon is draining its node, {entry.node}"
        self._events.add(KubeEvent("Pod", entry.pod, entry.uid, "Evicted", message))
        return True

    async def delete(self, pods: Sequence[PodEntry], by: float) -> Sequence[PodEntry]:
        async def delete(entry: PodEntry) -> bool:
            shape = self._view.objects.shapes.get(entry.shape)
            grace = max(1, min(int(by - time()), shape.grace_seconds if shape else 0))
            try:
                async with self._concurrency:
                    await self._client.delete(PODS.path(entry.pod), entry.uid, grace)
            except KubeError as error:
                _log.warning("cannot delete", pod=entry.pod, error=str(error))
                return False
            return True

        return list(compress(pods, await asyncio.gather(*map(delete, pods))))
