"""The controller that keeps each launch's NodeClaim and Node in line with the view.

A reconcile compares the cached objects with what they should be, and rereads an object before it
patches it. Nothing needs to outlast the process, so a crash at any point is safe.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import islice
from time import time
from typing import TypeVar

import structlog

from tenon_kube.client import Client, Json
from tenon_kube.errors import KubeError
from tenon_kube.resources import NODE_CLAIMS, NODES, PODS, Resource
from tenon_orchestrator.kubernetes import claim_patches, node_patches
from tenon_orchestrator.kubernetes.binding import Bindings
from tenon_orchestrator.kubernetes.holds import Holds
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import FINALIZER, Claim, Node, Object
from tenon_state.instances import Launch
from tenon_state.view import View

_AT_ONCE = 32
_RETRY_SECONDS = 1.0
_RESYNC_SECONDS = 15.0

T = TypeVar("T", bound=Object)
_log = structlog.get_logger()


class ClaimLifecycle:
    """A work queue of claims. It registers, initializes, taints and finally deletes their Nodes."""

    def __init__(
        self, client: Client, view: View, inventory: Inventory, bindings: Bindings, holds: Holds
    ) -> None:
        self._client = client
        self._view = view
        self._inventory = inventory
        self._bindings = bindings
        self._holds = holds
        self._queued: dict[str, None] = {}
        self._busy: set[str] = set()
        self._changed = asyncio.Event()
        self._finalized: set[str] = set()

    def finalize(self, name: str) -> None:
        """Notes that the claim's instance is gone, so that its finalizers may be removed."""
        self._finalized.add(name)
        self.enqueue(name)

    def enqueue(self, name: str) -> None:
        self._queued[name] = None
        self._changed.set()

    def enqueue_all(self) -> None:
        for name in self._view.instances.launches:
            self.enqueue(name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._resync())
            while await self._changed.wait():
                self._changed.clear()
                idle = (each for each in self._queued if each not in self._busy)
                for name in list(islice(idle, _AT_ONCE - len(self._busy))):
                    del self._queued[name]
                    self._busy.add(name)
                    group.create_task(self._reconcile(name))

    async def _resync(self) -> None:
        while True:
            self._finalized &= self._view.instances.launches.keys()
            self.enqueue_all()
            await asyncio.sleep(_RESYNC_SECONDS)

    async def _reconcile(self, name: str) -> None:
        try:
            if launch := self._view.instances.launches.get(name):
                is_over = launch.ended or launch.is_abandoned
                await (self._remove(launch) if is_over else self._update(launch))
        except KubeError as error:
            _log.warning("cannot update a node", node=name, error=str(error))
            await asyncio.sleep(_RETRY_SECONDS)
            self._queued[name] = None
        self._busy.discard(name)
        self._changed.set()

    async def _update(self, launch: Launch) -> None:
        name, inventory = launch.claim, self._inventory
        claim = inventory.claims.get(name)
        entry = self._view.plans.nodes.get(name)
        if claim is None or launch.node is None or entry is None or not entry.claimed_at:
            return
        pool_hash = entry.node.template_hash
        node = inventory.node_with(launch.node.provider_id)
        claim = await self._write(
            claim, lambda it: claim_patches.launched_patch(it, launch, pool_hash)
        )
        if claim and node:
            node = await self._update_node(claim, node)
        if node and (relabelled := claim_patches.on_demand_labels(node.metadata.labels, launch)):
            await self._client.patch(NODES.path(node.key), {"metadata": {"labels": relabelled}})
        if claim is None:
            return
        conditions = claim_patches.disruption_conditions(self._view, entry, now := time())
        await self._write(
            claim,
            lambda it: claim_patches.status_patch(it, launch, node, conditions, now),
            "status",
        )
        if not claim.is_deleting and (self._is_draining(name) or (node and node.is_deleting)):
            # The deletion records on the API server that the node must go, even if the NATS data is
            # lost.
            await self._client.delete(NODE_CLAIMS.path(name), claim.metadata.uid)

    async def _update_node(self, claim: Claim, node: Node) -> Node | None:
        name, bindings = claim.key, self._bindings
        entry = self._view.plans.nodes.get(name)
        is_draining = claim.is_deleting or self._is_draining(name)
        is_leaving = is_draining or bool(entry and entry.move)
        if not bindings.holds_nodes and not node.is_initialized:
            # Repeated, because kube-scheduler clears a nomination when an attempt fails.
            await bindings.nominate(name, node)
        changes: list[Callable[[Node], Json | None]] = [
            partial(
                node_patches.registration_patch,
                claim=claim,
                hold_from=time() if bindings.holds_nodes else None,
            ),
            partial(node_patches.initialization_patch, claim=claim),
            partial(node_patches.disruption_patch, is_leaving=is_leaving, is_draining=is_draining),
        ]
        for change in changes:
            if (written := await self._write(node, change)) is None:
                return None
            node = written
        held_for = self._holds.ends_at(name, node) - time()
        if held_for <= 0:
            bindings.stop_binding(name)
            await bindings.nominate(name, node)
            await self._holds.release(node)
        elif held_for < _RESYNC_SECONDS:
            asyncio.get_running_loop().call_later(held_for, self.enqueue, name)
        return node

    def _is_draining(self, name: str) -> bool:
        entry = self._view.plans.nodes.get(name)
        return entry is not None and entry.phase == "Draining"

    async def _remove(self, launch: Launch) -> None:
        """Deletes the Node and then the NodeClaim of an instance that has been terminated.

        Until the instance is gone, the Node is only kept from taking pods and traffic. The claim
        goes last because the Node is found through it.
        """
        inventory = self._inventory
        # A kubelet may register in its instance's last moments, and be seen once the claim is gone.
        node = inventory.node_of(launch.claim) or inventory.node_on(launch.instance_id)
        if launch.claim not in self._finalized:
            if node:
                withdraw = partial(node_patches.disruption_patch, is_leaving=True, is_draining=True)
                await self._write(node, withdraw)
            return
        stored = self._view.objects.get("NodeClaim", launch.claim)
        waiting = stored.node.waiting_daemons if stored and stored.node else ()
        await self._delete(node, NODES)
        # These were never bound, so Kubernetes leaves them pending until their DaemonSet changes.
        for each in waiting:
            await self._client.delete(PODS.path(each.pod), None)
        await self._delete(inventory.claims.get(launch.claim), NODE_CLAIMS)

    async def _delete(self, obj: Node | Claim | None, resource: Resource) -> None:
        if obj is not None:
            await self._client.delete(resource.path(obj.key), obj.metadata.uid)
            await self._write(obj, _finalizer_removal)

    async def _write(
        self, obj: T, change: Callable[[T], Json | None], subresource: str = ""
    ) -> T | None:
        """Applies the patch that `change` builds. Returns the new object, or None if it is gone."""
        if change(obj) is None:
            return obj
        resource = NODES if isinstance(obj, Node) else NODE_CLAIMS
        path, uid = resource.path(obj.key, subresource), obj.metadata.uid
        fresh = await self._client.amend(
            path, type(obj), lambda it: change(it) if it.metadata.uid == uid else None
        )
        return fresh if fresh and fresh.metadata.uid == uid else None


def _finalizer_removal(obj: Object) -> Json | None:
    others = [each for each in obj.metadata.finalizers if each != FINALIZER]
    return {"metadata": {"finalizers": others}} if FINALIZER in obj.metadata.finalizers else None
