"""Simulates what a kubelet does with the pods that are bound to its node."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import time

import msgspec
import structlog

from tenon_kube.client import STRATEGIC, Client, Json
from tenon_kube.errors import Conflict, KubeError, NotFound
from tenon_kube.manifests import LIVE_PODS, Seen, reader_of
from tenon_kube.resources import NODES, PODS
from tenon_kube.watching import Watched
from tenon_manifests.objects.base import status_of
from tenon_manifests.objects.pods import Pod
from tenon_manifests.requests import effective_requests
from tenon_manifests.rules import rules_of
from tenon_model import labels, quantity
from tenon_model.quantity import Resources, add_to, parse_resources
from tenon_model.requirement import selects
from tenon_model.taint import NO_EXECUTE, Taint, untolerated
from tenon_orchestrator.kubernetes.objects import Node, timestamp_text

_AT_ONCE = 32
_STARTED = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")
_log = structlog.get_logger()


class PodRunner:
    """Admits bound pods, marks them Running and Ready, and stops those that are deleted."""

    def __init__(
        self, client: Client, working_node: Callable[[str], Node | None], stop_seconds: float
    ) -> None:
        self._client = client
        self._stop_seconds = stop_seconds
        self._working_node = working_node
        bound = {"fieldSelector": f"{LIVE_PODS['fieldSelector']},spec.nodeName!="}
        self._watch = Watched(client, PODS, reader_of("Pod"), self._changed, **bound)
        self._on: dict[str, dict[str, Pod]] = defaultdict(dict)  # By node, then by UID.
        self._admitted: dict[str, dict[str, Resources]] = defaultdict(dict)
        self._due: dict[str, Pod] = {}
        self._resyncing: set[str] = set()
        self._stopping: dict[str, bool] = {}  # Whether each has stopped, by UID.
        self._any = asyncio.Event()

    def _changed(self, before: Seen | None, after: Seen | None) -> None:
        old, new = (
            e.manifest if e and isinstance(e.manifest, Pod) else None for e in (before, after)
        )
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            self._stopping.pop(old.metadata.uid, None)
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
        if pod.is_deleting and not self._has_stopped(pod):
            return
        is_shown_ready = status_of(pod.status.conditions, "Ready") == "True"
        needs_status = pod.status.phase != "Running" or (is_resync and not is_shown_ready)
        try:
            async with concurrency:
                if pod.is_deleting:
                    await self._client.delete(PODS.path(pod.key), uid, grace_seconds=0)
                elif needs_status:
                    patch = {"metadata": {"uid": uid}, "status": await self._admit(pod, node)}
                    with suppress(NotFound, Conflict):
                        await self._client.patch(PODS.path(pod.key, "status"), patch, STRATEGIC)
        except KubeError as error:
            _log.warning("a simulated kubelet failed", pod=pod.key, error=str(error))
            await asyncio.sleep(1)
            self._due.setdefault(uid, self._on.get(node.key, {}).get(uid, pod))
            self._any.set()

    def _has_stopped(self, pod: Pod) -> bool:
        """Starts to stop a deleted pod. A running one takes a while, within its grace period."""
        uid, deadline = pod.metadata.uid, pod.metadata.deletion_timestamp
        left = deadline.timestamp() - time() if deadline else 0.0
        seconds = min(self._stop_seconds, left) if pod.status.phase == "Running" else 0.0
        if seconds <= 0 or self._stopping.get(uid):
            return True
        # The first timer counts, unless a second deletion has shortened the grace period.
        self._stopping[uid] = False
        asyncio.get_running_loop().call_later(seconds, self._stopped, pod)
        return False

    def _stopped(self, pod: Pod) -> None:
        if self._stopping.get(pod.metadata.uid) is False:
            self._stopping[pod.metadata.uid] = True
            self._due.setdefault(pod.metadata.uid, pod)
            self._any.set()

    async def _admit(self, pod: Pod, node: Node) -> Json:
        """Returns the pod's status: Running, or Failed if its node does not suit it or is full."""
        uid, needs = pod.metadata.uid, _needs(pod)
        if uid not in self._admitted.get(node.key, ()):
            if _refusal(pod, node, ()):
                # The watch of Nodes may be behind that of pods.
                with suppress(NotFound):
                    text = await self._client.get(NODES.path(node.key))
                    node = msgspec.json.decode(text, type=Node)
            if refusal := _refusal(pod, node, self._admitted.get(node.key, {}).values()):
                return refusal
            if uid in self._on.get(node.key, ()):
                self._admitted[node.key][uid] = needs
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


def _refusal(pod: Pod, node: Node, admitted: Iterable[Resources]) -> Json | None:
    """Returns the status of a pod that fails a kubelet's admission, or None if it passes."""
    free, needs = parse_resources(node.status.allocatable), _needs(pod)
    for each in admitted:
        add_to(free, each, -1)
    if short := next((name for name in needs if needs[name] > free.get(name, 0)), None):
        return _failed(f"OutOf{short}", f"Node didn't have enough resource: {short}")
    rules = rules_of(pod.spec, pod.metadata.namespace, pod.metadata.labels, ())
    facts = node.metadata.labels | {labels.NODE_NAME: node.key}
    if not all(any(selects(term, facts) for term in each) for each in rules.node_choices):
        return _failed("NodeAffinity", "the node does not meet its node selector or affinity")
    evicting = (Taint(e.key, e.effect, e.value) for e in node.spec.taints if e.effect == NO_EXECUTE)
    if taint := untolerated(evicting, rules.tolerations):
        return _failed("TaintToleration", f"it does not tolerate {taint}")
    return None


def _failed(reason: str, why: str) -> Json:
    return {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {why}"}


def _needs(pod: Pod) -> Resources:
    return effective_requests(pod.spec) | {quantity.PODS: quantity.ONE}
