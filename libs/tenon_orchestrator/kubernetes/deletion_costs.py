"""Keeps `pod-deletion-cost` on the pods of ReplicaSets, so that a scale-down empties whole nodes.

A ReplicaSet deletes its pods of lowest cost first. All such pods on a node get the same negative
cost. A second annotation repeats it, which tells Tenon's values from those that a user has set.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import time
from zlib import crc32

import msgspec
import structlog
from msgspec import Raw, Struct, field

from tenon_kube.client import Client
from tenon_kube.errors import ApiError, Conflict, KubeError, NotFound
from tenon_kube.manifests import LIVE_PODS
from tenon_kube.resources import PODS
from tenon_kube.watching import Watched
from tenon_model import labels
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Owner
from tenon_state.guards import Guards
from tenon_state.view import View

ROUND_SECONDS = 10.0
WRITES_A_ROUND = 200

_LEAVING = -200_000_000
_DRIFTED = -100_000_000
_DOUBLING = 1_000_000  # How far a node's cost falls when its price for each pod doubles.
_TOLERANCE = _DOUBLING // 2  # A node keeps its cost until it is off by more: a factor of 1.4.
_BOUND = f"{LIVE_PODS['fieldSelector']},spec.nodeName!="
_log = structlog.get_logger()


class _Annotations(Struct, frozen=True, gc=False):
    cost: str | None = field(default=None, name=labels.POD_DELETION_COST)
    mark: str | None = field(default=None, name=labels.OWN_DELETION_COST)


class _Metadata(Struct, frozen=True, gc=False, rename="camel"):
    name: str
    namespace: str
    resource_version: str
    deletion_timestamp: str | None = None
    annotations: _Annotations = _Annotations()
    owner_references: tuple[Owner, ...] = ()


class _Spec(Struct, frozen=True, gc=False, rename="camel"):
    node_name: str = ""


class _Pod(Struct, frozen=True, gc=False):
    metadata: _Metadata
    spec: _Spec

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def own_cost(self) -> int | None:
        """The cost that Tenon has written, unless somebody has changed it since."""
        found = self.metadata.annotations
        with suppress(ValueError):
            return int(found.cost) if found.cost and found.cost == found.mark else None
        return None

    @property
    def is_rankable(self) -> bool:
        """Whether it is a live pod of a ReplicaSet, and has no cost that a user set."""
        metadata = self.metadata
        return (
            metadata.deletion_timestamp is None
            and (metadata.annotations.cost is None or self.own_cost is not None)
            and any(e.controller and e.kind == "ReplicaSet" for e in metadata.owner_references)
        )


_read = msgspec.json.Decoder(_Pod).decode


def node_cost(name: str, price: float, pods: int, last: int | None, *, is_drifted: bool) -> int:
    """Returns the cost for a node's pods: the lower, the more that the node costs for each pod.

    It does not depend on other nodes, so a node that comes or goes causes no writes elsewhere.
    """
    micro_dollars = price * 1e6 / max(pods, 1)
    cost = (
        _DRIFTED * is_drifted - round(_DOUBLING * math.log2(1 + micro_dollars)) - _tie_break(name)
    )
    return last if last is not None and abs(cost - last) <= _TOLERANCE else cost


def _tie_break(name: str) -> int:
    """A ReplicaSet would take its pods evenly from nodes of equal cost, and empty none."""
    return 1 + crc32(name.encode()) % 10_000


async def manage_deletion_costs(client: Client, view: View, inventory: Inventory) -> None:
    """Brings the annotations up to date in paced rounds, the pods to be deleted first ahead."""
    pods = Watched(client, PODS, _read, lambda *_: None, fieldSelector=_BOUND)
    async with asyncio.TaskGroup() as group:
        group.create_task(pods.run())
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            if pods.trouble or not view.may_act(time()):
                continue
            due = sorted(_changes(pods, view, inventory), key=lambda each: each[1] or 0)
            try:
                for pod, cost in due[:WRITES_A_ROUND]:
                    await _write(client, pod, cost)
            except KubeError as error:
                _log.warning("cannot set pod-deletion-cost", error=str(error))


async def remove_deletion_costs(client: Client) -> None:
    """Removes the annotations that Tenon wrote while the gate was on, and returns."""

    def if_marked(text: Raw) -> _Pod | None:
        pod = _read(text)
        return pod if pod.own_cost is not None else None

    while True:
        try:
            listed, _ = await client.listed(PODS, if_marked, fieldSelector=_BOUND)
            if not (marked := list(filter(None, listed))):
                return
            for pod in marked:
                await _write(client, pod, None)
        except KubeError as error:
            _log.warning("cannot remove Tenon's pod-deletion-cost", error=str(error))
            if isinstance(error, ApiError) and error.status == 403:
                return
        await asyncio.sleep(ROUND_SECONDS)


def _changes(
    pods: Watched[_Pod], view: View, inventory: Inventory
) -> Iterator[tuple[_Pod, int | None]]:
    """Yields each pod whose cost is not its node's, and that cost."""
    by_node: dict[str, list[_Pod]] = defaultdict(list)
    for pod in pods.objects.values():
        if pod.is_rankable:
            by_node[pod.spec.node_name].append(pod)
    guards = Guards(view, time())
    for name, residents in by_node.items():
        node = inventory.nodes.get(name)
        cost = _cost_of(node.claim if node else "", residents, view, guards)
        yield from ((pod, cost) for pod in residents if pod.own_cost != cost)


def _cost_of(claim: str, residents: Sequence[_Pod], view: View, guards: Guards) -> int | None:
    """Returns None for a node that Tenon would not remove even if it were empty."""
    entry = view.plans.nodes.get(claim)
    if entry is None or not entry.claimed_at:
        return None
    if view.must_close(entry):
        return _LEAVING - _tie_break(claim)
    if entry.node.do_not_disrupt:
        return None
    last = next(filter(None, (pod.own_cost for pod in residents)), None)
    pods, is_drifted = view.movable(claim).total(), guards.drift(entry) is not None
    return node_cost(claim, entry.price or 0.0, pods, last, is_drifted=is_drifted)


async def _write(client: Client, pod: _Pod, cost: int | None) -> None:
    """Sets or removes the cost, unless the pod has changed, as it has if a user just set one."""
    text = None if cost is None else str(cost)
    annotations = dict.fromkeys((labels.POD_DELETION_COST, labels.OWN_DELETION_COST), text)
    metadata = {"resourceVersion": pod.metadata.resource_version, "annotations": annotations}
    with suppress(NotFound, Conflict):
        await client.patch(PODS.path(pod.key), {"metadata": metadata})
    await asyncio.sleep(ROUND_SECONDS / WRITES_A_ROUND)
