"""Simulates what a kubelet does with the pods that are bound to its node."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from time import time

import structlog

from tenon_kube.client import STRATEGIC, Client, Json
from tenon_kube.errors import Conflict, KubeError, NotFound
from tenon_kube.manifests import LIVE_PODS, Seen, reader_of
from tenon_kube.resources import PODS
from tenon_kube.watching import Watched
from tenon_manifests.objects.base import status_of
from tenon_manifests.objects.pods import Pod
from tenon_manifests.requests import effective_requests
from tenon_model import quantity
from tenon_model.quantity import Resources, add_to, parse_resources
from tenon_orchestrator.kubernetes.objects import Node, timestamp_text

_AT_ONCE = 32
_STARTED = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")
_log = structlog.get_logger()


class PodRunner:
    """Admits bound pods, marks them Running and Ready, and completes their deletion."""

    def __init__(self, client: Client, working_node: Callable[[str], Node | None]) -> None:
        self._client = client
        self._working_node = working_node
        bound = {"fieldSelector": f"{LIVE_PODS['fieldSelector']},spec.nodeName!="}
        self._watch = Watched(client, PODS, reader_of("Pod"), self._changed, **bound)
        self._on: dict[str, dict[str, Pod]] = defaultdict(dict)  # By node, then by UID.
        self._admitted: dict[str, dict[str, Resources]] = defaultdict(dict)
        self._due: dict[str, Pod] = {}
        self._resyncing: set[str] = set()
        self._any = asyncio.Event()

    def _changed(self, before: Seen | None, after: Seen | None) -> None:
        old, new = (
            e.manifest if e and isinstance(e.manifest, Pod) else None for e in (before, after)
        )
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            for by_node in (self._on, self._admitted):
                by_node[old.spec.node_name].pop(old.metadata.uid, None)
                if not by_node[old.spec.node_name]:
                    del by_node[old.spec.node_name]
        if new:
            self._on[new.spec.node_name][new.metadata.uid] = new
            if new.status.phase == "Running":
                self._admitted[new.spec.node_name][new.metadata.uid] = _needs(new)
            if new.is_deleting or new.status.phase != "Running":
                self._due[new.metadata.uid] = new
                self._any.set()

    def resync(self, node: str) -> None:
        """Reports the status of all the node's pods again, as a restarted kubelet does."""
        self._due |= self._on.get(node, {})
        self._resyncing |= self._on.get(node, {}).keys()
        self._any.set()

    async def run(self) -> None:
        concurrency = asyncio.Semaphore(_AT_ONCE)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watch.run())
            while await self._any.wait():
                self._any.clear()
                due, self._due = self._due, {}
                await asyncio.gather(*(self._sync(pod, concurrency) for pod in due.values()))

    async def _sync(self, pod: Pod, concurrency: asyncio.Semaphore) -> None:
        uid, node = pod.metadata.uid, self._working_node(pod.spec.node_name)
        is_resync = uid in self._resyncing
        self._resyncing.discard(uid)
        if node is None or uid not in self._on.get(node.key, ()):
            return
        is_shown_ready = status_of(pod.status.conditions, "Ready") == "True"
        needs_status = pod.status.phase != "Running" or (is_resync and not is_shown_ready)
        status = self._admit(pod, node) if needs_status and not pod.is_deleting else None
        try:
            async with concurrency:
                if pod.is_deleting:
                    await self._client.delete(PODS.path(pod.key), uid, grace_seconds=0)
                elif status:
                    patch = {"metadata": {"uid": uid}, "status": status}
                    with suppress(NotFound, Conflict):
                        await self._client.patch(PODS.path(pod.key, "status"), patch, STRATEGIC)
        except KubeError as error:
            _log.warning("a simulated kubelet failed", pod=pod.key, error=str(error))
            await asyncio.sleep(1)
            self._due.setdefault(uid, self._on.get(node.key, {}).get(uid, pod))
            self._any.set()

    def _admit(self, pod: Pod, node: Node) -> Json:
        """Returns the pod's status: Running, or Failed if its node has no room for it."""
        admitted, needs = self._admitted[node.key], _needs(pod)
        if pod.metadata.uid not in admitted:
            free = parse_resources(node.status.allocatable)
            for each in admitted.values():
                add_to(free, each, -1)
            if short := next((name for name in needs if needs[name] > free.get(name, 0)), None):
                message = f"Pod was rejected: Node didn't have enough resource: {short}"
                return {"phase": "Failed", "reason": f"OutOf{short}", "message": message}
            admitted[pod.metadata.uid] = needs
        now = timestamp_text(time())
        conditions = [{"type": e, "status": "True", "lastTransitionTime": now} for e in _STARTED]
        started = {} if pod.status.start_time else {"startTime": now}
        running = {"ready": True, "started": True, "state": {"running": {"startedAt": now}}}
        containers = [{"name": each.name} | running for each in pod.spec.containers]
        return {
            "phase": "Running",
            "conditions": conditions,
            "containerStatuses": containers,
        } | started


def _needs(pod: Pod) -> Resources:
    return effective_requests(pod.spec) | {quantity.PODS: quantity.ONE}
