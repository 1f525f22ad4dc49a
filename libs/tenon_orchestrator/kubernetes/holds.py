"""When the cordon that a new node gets as it registers comes off, and taking it off.

While a node is held, kube-scheduler puts only daemons on it, so its room is kept for its plan.
"""

import asyncio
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
_RELEASE_PAUSES = (0, 0.5, 1, 2, 4, 8, 16, 30, 60, 60, 60, 60)
_STARTING = ("Planned", "Launched")
_log = structlog.get_logger()


class _UnboundPods(NamedTuple):
    plans: set[int]  # By revision: those whose new nodes have pods that Tenon has yet to bind.
    shapes: set[str]  # Of the unbound pods that Tenon will not bind.


class Holds:
    def __init__(
        self, client: Client, view: View, inventory: Inventory, bindings: Bindings
    ) -> None:
        self._client = client
        self._view = view
        self._inventory = inventory
        self._bindings = bindings
        self._cached: tuple[tuple[int, ...], _UnboundPods] = ((), _UnboundPods(set(), set()))

    def is_over(self, name: str, node: Node, now: float) -> bool:
        """Whether the claim's Node has the mark of a hold that has no more use."""
        bindings = self._bindings
        if (since := node.held_since) is None:
            return False
        if not (bindings.holds_nodes and node.is_held) or now > since + LONGEST_HOLD_SECONDS:
            return True
        entry = self._view.plans.nodes.get(name)
        if entry is None or not entry.claimed_at or entry.phase in _STARTING:
            return False
        unbound = bindings.unbound(name)
        if any(map(bindings.will_bind, unbound)):
            return False
        if unbound:  # They wait for the scheduler, which comes before waiting for any more.
            return True
        pending = self._unbound_pods()
        if entry.claimed_at in pending.plans and now < entry.time + PLAN_PATIENCE_SECONDS:
            return False  # Its spare room would draw pods that are about to be bound elsewhere.
        # It waits for the pods that a move will evict, unless one of them may need it to open:
        # under a spread, the only place for such a pod can be another's slot.
        expected = {each.shape.id for each in self._view.plans.slots.get(name, ())}
        return not expected or not expected.isdisjoint(pending.shapes)

    def _unbound_pods(self) -> _UnboundPods:
        plans, bindings = self._view.plans, self._bindings
        if self._cached[0] != (state := (plans.position, *bindings.progress)):
            pending = _UnboundPods(set(), {each.shape for each in plans.unschedulable.values()})
            for name, entry in plans.nodes.items():
                node = self._inventory.node_of(name)
                is_binding = entry.phase in _STARTING or (node is not None and node.is_held)
                for pod in bindings.unbound(name):
                    if is_binding and bindings.will_bind(pod):
                        pending.plans.add(entry.claimed_at)
                    else:
                        pending.shapes.add(pod.shape)
            self._cached = (state, pending)
        return self._cached[1]

    def marked(self) -> list[Node]:
        return [each for each in self._inventory.nodes.values() if each.held_since is not None]

    async def release(self, node: Node) -> None:
        await self._client.amend(NODES.path(node.key), _NodeWithManagers, _release_patch)

    async def release_all(self) -> None:
        """Before another controller takes over, which would not know to."""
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
    """A Node, with who last set each of its fields."""

    metadata: _MetadataWithManagers


def _release_patch(node: _NodeWithManagers) -> Json | None:
    """Ends a hold. A cordon that somebody else has set since then stays."""
    if labels.HOLD not in node.metadata.annotations:
        return None
    patch: Json = {"metadata": {"annotations": {labels.HOLD: None}}}
    if not any(
        each.manager != FIELD_MANAGER and "f:unschedulable" in each.fields_v1.get("f:spec", ())
        for each in node.metadata.managed_fields
    ):
        # The taint would follow a moment later, and pods that wait would be turned away by it.
        taints = [each for each in node.spec.taints if each.key != labels.UNSCHEDULABLE_TAINT]
        patch["spec"] = {"unschedulable": None, "taints": taints}
    return patch
