"""Maps records in Tenon's logs to Kubernetes Events on pods, Nodes and NodeClaims."""

from collections.abc import Iterator

import msgspec

from tenon_model import labels
from tenon_orchestrator.kubernetes.events import KubeEvent
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Object
from tenon_state.plans import NodeChanged, NodeEntry, PodEntry, PodsChanged
from tenon_state.slice import Noticed, Record
from tenon_state.view import View


def events_for(view: View, inventory: Inventory, record: Record) -> Iterator[KubeEvent]:
    match record:
        case PodsChanged():
            yield from filter(None, map(_on_pod, record.pods))
        case NodeChanged() if record.entry.claimed_at and record.entry.phase != "Planned":
            yield from _on_claim_and_node(inventory, record.entry)
        case Noticed(event=event):
            if stored := view.objects.get(event.kind, event.name):
                uid = msgspec.json.decode(stored.body, type=Object).metadata.uid
                yield KubeEvent(event.kind, event.name, uid, event.reason, event.message, True)


def _on_pod(entry: PodEntry) -> KubeEvent | None:
    about = "Pod", entry.pod, entry.uid
    if entry.status == "Planned":
        return KubeEvent(*about, "Nominated", f"Tenon has planned this pod onto {entry.node}")
    if entry.status == "Unschedulable":
        return KubeEvent(*about, "FailedScheduling", f"{entry.reason}: {entry.message}", True)
    return None


def _on_claim_and_node(inventory: Inventory, entry: NodeEntry) -> Iterator[KubeEvent]:
    """Uses the inventory, because a node may be `Ready` before intake has copied its Node."""
    name, said = entry.node.name, (entry.phase, _described(entry), entry.phase == "Failed")
    for kind, obj in (("NodeClaim", inventory.claims.get(name)), ("Node", inventory.node_of(name))):
        if obj:
            yield KubeEvent(kind, obj.key, obj.metadata.uid, *said)


def _described(entry: NodeEntry) -> str:
    node_labels = entry.node.labels
    kind, zone, capacity_type = (
        node_labels.get(k) for k in (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE)
    )
    price = "" if entry.price is None else f" at ${entry.price:.4f} an hour"
    return ": ".join(
        filter(None, (f"{capacity_type} {kind} in {zone}{price}", entry.reason, entry.message))
    )
