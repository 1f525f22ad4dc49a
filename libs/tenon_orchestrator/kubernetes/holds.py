"""Decides when a held node is uncordoned, and uncordons it.

A new node is held: it is cordoned as it registers, and annotated to show that the cordon is
Tenon's. kube-scheduler then puts only DaemonSet pods on it, which keeps its room for the pods that
were planned for it.
"""

import asyncio
import math
from typing import NamedTuple

import structlog
from msgspec import Struct

from tenon_kube.client import FIELD_MANAGER, Client, Json
from tenon_kube.errors import KubeError
from tenon_kube.resources import NODES
from tenon_model import labels
from tenon_orchestrator.kubernetes.binding import Bindings
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Metadata, Node
from tenon_state.view import View

LONGEST_HOLD_SECONDS = 600.0
PLAN_PATIENCE_SECONDS = 30.0
SETTLE_SECONDS = 2.0
"""How long a hold outlasts Tenon's last binding. kube-scheduler hears of pods and of Nodes on
separate watches, and would overfill a node that it saw open before it saw those pods."""

_RELEASE_PAUSES = (0, 0.5, 1, 2, 4, 8, 16, 30, 60, 60, 60, 60)
_STARTING = ("Planned", "Launched")
_log = structlog.get_logger()


class _UnboundPods(NamedTuple):
    """A summary of the cluster's pods that are not bound yet."""

    plans: set[int]  # The revisions of the plans whose pods Tenon has yet to bind.
    slot_keys: set[str]  # The owners and shapes of the pods that wait for kube-scheduler.


class Holds:
    """Finds and releases the held nodes of a cluster."""

    def __init__(
        self, client: Client, view: View, inventory: Inventory, bindings: Bindings
    ) -> None:
        self._client = client
        self._view = view
        self._inventory = inventory
        self._bindings = bindings
        self._cached: tuple[tuple[int, ...], _UnboundPods] = ((), _UnboundPods(set(), set()))

    def ends_at(self, name: str, node: Node) -> float:
        """When the hold on the claim's Node should be released, if nothing but time passes."""
        if (since := node.held_since) is None:
            return math.inf
        if not (self._bindings.holds_nodes and node.is_held):
            return -math.inf
        useful_until = max(self._useful_until(name), self._bindings.bound_at(name) + SETTLE_SECONDS)
        return min(useful_until, since + LONGEST_HOLD_SECONDS)

    def _useful_until(self, name: str) -> float:
        bindings, entry = self._bindings, self._view.plans.nodes.get(name)
        if entry is None or not entry.claimed_at or entry.phase in _STARTING:
            return math.inf
        unbound = bindings.unbound(name)
        if any(map(bindings.will_bind, unbound)):
            return math.inf
        if unbound:  # These pods need kube-scheduler, which cannot bind them to a cordoned node.
            return -math.inf
        # A replacement stays held for the pods that a move will evict, unless such a pod is already
        # waiting for kube-scheduler: under a topology spread, the only place for that pod may be a
        # slot on this node.
        pending = self._unbound_pods()
        expected = {each.key for each in self._view.plans.slots.get(name, ())}
        if expected and expected.isdisjoint(pending.slot_keys):
            return math.inf
        # Its spare room would draw pods that are about to be bound elsewhere.
        return (
            entry.time + PLAN_PATIENCE_SECONDS if entry.claimed_at in pending.plans else -math.inf
        )

    def _unbound_pods(self) -> _UnboundPods:
        plans, bindings = self._view.plans, self._bindings
        if self._cached[0] != (state := (plans.position, *bindings.progress)):
            pending, waiting = _UnboundPods(set(), set()), list(plans.unschedulable)
            for name, entry in plans.nodes.items():
                node = self._inventory.node_of(name)
                is_binding = entry.phase in _STARTING or (node is not None and node.is_held)
                for pod in bindings.unbound(name):
                    if is_binding and bindings.will_bind(pod):
                        pending.plans.add(entry.claimed_at)
                    else:
                        waiting.append(pod.pod)
            for admission in filter(None, map(self._view.objects.pods.get, waiting)):
                pending.slot_keys.update((admission.owner, admission.shape))
            self._cached = (state, pending)
        return self._cached[1]

    def marked(self) -> list[Node]:
        """Returns the Nodes that have the hold annotation, whether or not they are cordoned."""
        return [each for each in self._inventory.nodes.values() if each.held_since is not None]

    async def release(self, node: Node) -> None:
        await self._client.amend(NODES.path(node.key), _NodeWithManagers, _release_patch)

    async def release_all(self) -> None:
        """Releases every hold before Karpenter takes over, since it would leave them cordoned."""
        held = {each.key: each for each in self.marked()}
        for pause in _RELEASE_PAUSES:
            await asyncio.sleep(pause)
            for key, node in list(held.items()):
                try:
                    await self.release(node)
                    del held[key]
                except KubeError as error:
                    _log.warning("cannot release a hold", node=key, error=str(error))
            if not held:
                return
        _log.error("nodes are left cordoned; run `kubectl uncordon` on each", nodes=sorted(held))


class _ManagedFields(Struct, frozen=True, rename="camel"):
    manager: str = ""
    fields_v1: Json = {}


class _MetadataWithManagers(Metadata, frozen=True):
    managed_fields: tuple[_ManagedFields, ...] = ()


class _NodeWithManagers(Node, frozen=True):
    """A Node with its `managedFields`, which say who last set each field."""

    metadata: _MetadataWithManagers


def _release_patch(node: _NodeWithManagers) -> Json | None:
    """Builds the patch that releases a hold. A cordon that somebody else has since set stays."""
    if labels.HOLD not in node.metadata.annotations:
        return None
    patch: Json = {"metadata": {"annotations": {labels.HOLD: None}}}
    if not any(
        each.manager != FIELD_MANAGER and "f:unschedulable" in each.fields_v1.get("f:spec", ())
        for each in node.metadata.managed_fields
    ):
        # Kubernetes would remove the taint only a moment later, and pending pods would be rejected
        # meanwhile.
        taints = [each for each in node.spec.taints if each.key != labels.UNSCHEDULABLE_TAINT]
        patch["spec"] = {"unschedulable": None, "taints": taints}
    return patch
