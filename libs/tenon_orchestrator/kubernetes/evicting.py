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
from tenon_orchestrator.kubernetes.record_events import warnings_on_claim_and_pool
from tenon_orchestrator.kubernetes.refusals import Refusals
from tenon_state.plans import PodEntry
from tenon_state.pod_budgets import pod_budgets
from tenon_state.view import View

_AT_ONCE = 16
_REFUSED = "EvictionRefused"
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
        self._refused_evictions, self._refused_deletions = Refusals(), Refusals()

    async def evict(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        self._refused_evictions.forget_old()
        view, budgets = self._view, pod_budgets(self._view)

        def objection(entry: PodEntry) -> str | None:
            shape = view.objects.shapes.get(entry.shape)
            return budgets.objection(view.running(entry, shape)) if shape else None

        evictions = [self._evict(each, objection(each)) for each in pods]
        return list(compress(pods, await asyncio.gather(*evictions)))

    async def _evict(self, entry: PodEntry, objection: str | None) -> bool:
        """`objection` is what the pod's PDBs seem to say. The API server has the last word."""
        if not self._refused_evictions.is_due(entry.uid, objection):
            return False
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
            if self._refused_evictions.note(entry.uid, objection):
                self._report(entry, error, objection)
            return False
        message = f"Tenon is draining its node, {entry.node}"
        self._events.add(KubeEvent("Pod", entry.pod, entry.uid, "Evicted", message))
        return True

    def _report(self, entry: PodEntry, error: KubeError, objection: str | None) -> None:
        """Waiting for a PDB is a normal part of a drain, so only the pod hears of that here."""
        is_routine = isinstance(error, Throttled)
        (_log.info if is_routine else _log.warning)("cannot evict", pod=entry.pod, error=str(error))
        message = f"Tenon keeps trying to evict {entry.pod}: {objection or error}"
        self._events.add(KubeEvent("Pod", entry.pod, entry.uid, _REFUSED, message, not is_routine))
        if not is_routine:
            for each in warnings_on_claim_and_pool(self._view, entry.node, _REFUSED, message):
                self._events.add(each)

    async def delete(self, pods: Sequence[PodEntry], by: float) -> Sequence[PodEntry]:
        self._refused_deletions.forget_old()

        async def delete(entry: PodEntry) -> bool:
            if not self._refused_deletions.is_due(entry.uid):
                return False
            shape = self._view.objects.shapes.get(entry.shape)
            grace = max(1, min(int(by - time()), shape.grace_seconds if shape else 0))
            try:
                async with self._concurrency:
                    await self._client.delete(PODS.path(entry.pod), entry.uid, grace)
            except KubeError as error:
                if self._refused_deletions.note(entry.uid):
                    _log.warning("cannot delete", pod=entry.pod, error=str(error))
                return False
            return True

        return list(compress(pods, await asyncio.gather(*map(delete, pods))))
