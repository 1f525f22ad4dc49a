"""kube-scheduler 1.34: its queue, its scheduling cycle and its bindings."""

import asyncio
import heapq
from collections import Counter
from contextlib import suppress
from itertools import count

from tests.support import clock
from tests.support.simulated_kubernetes.api_server import Refused
from tests.support.simulated_kubernetes.clients import Informer, RateLimited
from tests.support.simulated_kubernetes.objects import (
    REQUIRED,
    condition_of,
    dig,
    is_deleting,
    is_terminal,
    key_of,
    labels_of,
    name_of,
    node_of,
    owner_of,
    suits,
    uid_of,
    untolerated,
)
from tests.support.simulated_kubernetes.plugins import (
    Cache,
    Filters,
    PodInfo,
    is_cordoned_for,
    scores,
)

_QPS, _BURST = 50, 100
_CYCLE_SECONDS = 0.001
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 1.0, 10.0
_UNSCHEDULABLE_SECONDS = 300.0  # A pod that no event has requeued is tried again after this long.
_FLUSH_SECONDS = 30.0


class _Pending:
    """A pod that has no node."""

    def __init__(self, pod):
        self.pod, self.info = pod, PodInfo(pod)
        self.failures, self.failed_at = 0, 0.0
        self.refused_by = set()  # The plugins that refused some node in its last attempt.


class Scheduler:
    def __init__(self, server):
        self._server = server
        self._client = RateLimited(server, _QPS, _BURST)
        self._cache = Cache()
        self._pending = {}  # By UID, as are the next three.
        self._unschedulable = {}
        self._placed = {}  # The PodInfo and node of each pod in the cache.
        self._nominated = {}  # A node's name.
        self._active, self._backing_off, self._order = [], [], count()
        self._events_in_cycle = []
        self._has_work = asyncio.Event()
        self._replica_sets = Informer(server, "replicasets").objects
        Informer(server, "pods").handlers.append(self._pod_changed)
        Informer(server, "nodes").handlers.append(self._node_changed)

    async def run(self):
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self._flush())
            while True:
                if waiting := self._pop():
                    await self._schedule(waiting)
                else:
                    self._has_work.clear()
                    await self._has_work.wait()

    # The queue

    def _push(self, waiting):
        self._unschedulable.pop(uid_of(waiting.pod), None)
        backoff = _FIRST_BACKOFF_SECONDS * 2 ** min(waiting.failures - 1, 10)
        due = waiting.failed_at + min(backoff, _LONGEST_BACKOFF_SECONDS)
        if due > clock.now():
            heapq.heappush(self._backing_off, (due, next(self._order), waiting))
        else:
            self._activate(waiting)
        self._has_work.set()

    def _activate(self, waiting):
        rank = (-waiting.pod["spec"].get("priority", 0), waiting.failed_at or clock.now())
        heapq.heappush(self._active, (rank, next(self._order), waiting))

    def _pop(self):
        """A pod that is backing off is taken early if no other waits, as it is since 1.33."""
        while self._backing_off and self._backing_off[0][0] <= clock.now():
            self._activate(heapq.heappop(self._backing_off)[-1])
        while queue := self._active or self._backing_off:
            waiting = heapq.heappop(queue)[-1]
            if uid_of(waiting.pod) in self._pending:
                return waiting
        return None

    async def _flush(self):
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            for waiting in list(self._unschedulable.values()):
                if clock.now() > waiting.failed_at + _UNSCHEDULABLE_SECONDS:
                    self._push(waiting)

    def _requeue(self, may_help):
        self._events_in_cycle.append(may_help)
        for waiting in list(filter(may_help, self._unschedulable.values())):
            self._push(waiting)

    # Cluster events

    def _node_changed(self, before, after):
        if after:
            self._cache.set_node(after)
        else:
            self._cache.remove_node(name_of(before))
        self._requeue(lambda waiting: _node_may_help(waiting, before, after))

    def _pod_changed(self, before, after):
        uid, is_gone = uid_of(after or before), after is None or is_terminal(after)
        if is_gone or node_of(after):
            self._pending.pop(uid, None)
            self._unschedulable.pop(uid, None)
            if self._nominated.pop(uid, None) and is_gone:
                self._requeue(lambda waiting: "NodeResourcesFit" in waiting.refused_by)
        if is_gone:
            self._forget(uid)
        elif node_of(after):
            is_new = not (before and node_of(before)) or labels_of(before) != labels_of(after)
            if is_new or is_deleting(before) != is_deleting(after):
                self._place(uid, info := PodInfo(after), node_of(after))
            if is_new:
                self._requeue(lambda waiting: _pod_may_help(waiting, info, is_gone=False))
        elif after["spec"]["schedulerName"] == "default-scheduler":
            if uid not in self._pending:
                self._pending[uid] = _Pending(after)
                self._push(self._pending[uid])
            self._pending[uid].pod = after
            self._nominated.pop(uid, None)
            if uid not in self._placed and (name := after["status"].get("nominatedNodeName")):
                self._nominated[uid] = name

    def _place(self, uid, info, node):
        if uid in self._placed:
            self._cache.add_pod(*self._placed[uid], -1)
        self._placed[uid] = (info, node)
        self._cache.add_pod(info, node)

    def _forget(self, uid):
        if placed := self._placed.pop(uid, None):
            self._cache.add_pod(*placed, -1)
            self._requeue(lambda waiting: _pod_may_help(waiting, placed[0], is_gone=True))

    # The scheduling cycle

    async def _schedule(self, waiting):
        self._events_in_cycle.clear()
        uid = uid_of(waiting.pod)
        feasible, refusals = self._filter(waiting)
        if feasible:
            node = self._best(waiting, feasible)
            self._nominated.pop(uid, None)
            self._place(uid, waiting.info, node)
            self._tasks.create_task(self._bind(waiting, node))
        await asyncio.sleep(_CYCLE_SECONDS * self._server.slowness)
        if not feasible and uid in self._pending:
            await self._fail(waiting, refusals)

    def _filter(self, waiting):
        """The nodes that may take the pod, and how many of the others each plugin refused."""
        uid, nodes = uid_of(waiting.pod), self._cache.nodes
        filters, refusals = Filters(self._cache, waiting.info), Counter()
        nominees = {}
        for other, name in self._nominated.items():
            if other != uid:
                nominees.setdefault(name, []).append(self._pending[other].info)

        def passes(name):
            refusal = filters.refusal(nodes[name])
            if not refusal and name in nominees:
                refusal = self._refusal_beside(nominees[name], waiting.info, name)
            if refusal:
                refusals[refusal] += 1
            return not refusal

        if (name := self._nominated.get(uid)) in nodes and passes(name):
            return [name], refusals
        refusals.clear()
        return list(filter(passes, _named_nodes(waiting.info.spec, nodes))), refusals

    def _refusal_beside(self, nominees, pod, name):
        """A node keeps room for the pods that are nominated to it."""
        for each in nominees:
            self._cache.add_pod(each, name)
        refusal = Filters(self._cache, pod).refusal(self._cache.nodes[name])
        for each in nominees:
            self._cache.add_pod(each, name, -1)
        return refusal

    def _best(self, waiting, names):
        if len(names) == 1:
            return names[0]
        owner = self._replica_sets.get(owner_of(waiting.pod, "ReplicaSet"), {})
        infos = [self._cache.nodes[each] for each in names]
        points = scores(self._cache, waiting.info, infos, dig(owner, "spec", "selector"))
        highest = max(points)
        best = [name for name, each in zip(names, points, strict=True) if each == highest]
        return self._server.random.choice(best)

    async def _bind(self, waiting, node):
        uid = uid_of(waiting.pod)
        await self._client.turn()
        try:
            binding = {"metadata": {"uid": uid}, "target": {"name": node}}
            self._server.bind(key_of(waiting.pod), binding)
        except Refused:  # It is bound or deleted, as the informer will say if it has not yet.
            if uid in self._pending:
                self._forget(uid)

    async def _fail(self, waiting, refusals):
        """The cycle waits for the status to be written, so failures slow the whole queue down."""
        pod = waiting.pod
        waiting.failures, waiting.failed_at = waiting.failures + 1, clock.now()
        waiting.refused_by = set(refusals)
        self._unschedulable[uid_of(pod)] = waiting
        if any(may_help(waiting) for may_help in self._events_in_cycle):
            self._push(waiting)
        causes = ", ".join(f"{nodes} {plugin}" for plugin, nodes in sorted(refusals.items()))
        message = f"0/{len(self._cache.nodes)} nodes are available: {causes}"
        was_nominated = self._nominated.pop(uid_of(pod), None)
        if was_nominated or condition_of(pod, "PodScheduled").get("message") != message:
            await self._client.turn()
            verdict = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            cleared = {"nominatedNodeName": None} if was_nominated else {}
            with suppress(Refused):
                if not node_of(self._server.get("pods", key_of(pod))):
                    self._server.set_condition(pod, verdict | {"message": message}, **cleared)


def _named_nodes(spec, nodes):
    """A daemon's pod names its node, and no other is looked at."""
    match dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"):
        case [{"matchFields": [{"operator": "In", "values": names}]}]:
            return [each for each in names if each in nodes]
    return nodes


def _node_may_help(waiting, before, after):
    """The queueing hints of the plugins that refused the pod, for a change to a node."""
    pod, refused_by = waiting.info, waiting.refused_by
    if after is None:
        return "PodTopologySpread" in refused_by
    if not refused_by:
        return before is None
    opened = {
        "NodeUnschedulable": lambda node: not is_cordoned_for(pod, node),
        "TaintToleration": lambda node: not untolerated(pod.spec, node),
        "NodeAffinity": lambda node: suits(pod.spec, node),
    }
    for plugin in refused_by:
        if is_open := opened.get(plugin):
            if is_open(after) and not (before and is_open(before)):
                return True
        elif before is None or (
            plugin == "PodTopologySpread"
            and before["spec"].get("taints") != after["spec"].get("taints")
        ):
            return True
    return False


def _pod_may_help(waiting, other, *, is_gone):
    """The same hints, for another pod that has come to a node or left it."""
    pod, refused_by = waiting.info, waiting.refused_by
    if is_gone and ("NodeResourcesFit" in refused_by or "NodePorts" in refused_by):
        return True
    if "PodTopologySpread" in refused_by and any(pod.selects(e, other) for e in pod.spreads):
        return True
    return "InterPodAffinity" in refused_by and (
        any(pod.selects(e, other) for e in (pod.anti_affinity if is_gone else pod.affinity))
        or (is_gone and any(other.selects(e, pod) for e in other.anti_affinity))
    )
