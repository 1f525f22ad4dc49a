"""Maps records in Tenon's logs to Kubernetes Events on the objects that they are about."""

from collections.abc import Iterator

import msgspec

from tenon_model import labels
from tenon_model.tenancy import tenancy_of
from tenon_orchestrator.kubernetes.events import KubeEvent
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Object
from tenon_state.plans import NodeChanged, NodeEntry, PodEntry, PodsChanged
from tenon_state.slice import Noticed, Record
from tenon_state.view import View

_HOLDING_UP_A_NODE = ("DisruptionBlocked", "TerminationPostponed", "TerminationRefused")


def events_for(view: View, inventory: Inventory, record: Record) -> Iterator[KubeEvent]:
    match record:
        case PodsChanged():
            yield from filter(None, map(_on_pod, record.pods))
        case NodeChanged() if record.entry.claimed_at and record.entry.phase != "Planned":
            yield from _on_claim_and_node(view, inventory, record.entry)
        case Noticed(event=event) if event.reason in _HOLDING_UP_A_NODE:
            yield from warnings_on_claim_and_pool(view, event.name, event.reason, event.message)
        case Noticed(event=event):
            yield from warning_on(view, event.kind, event.name, event.reason, event.message)


def warning_on(view: View, kind: str, name: str, reason: str, message: str) -> Iterator[KubeEvent]:
    """Yields a warning about the object, unless it is gone."""
    if stored := view.objects.get(kind, name):
        uid = msgspec.json.decode(stored.body, type=Object).metadata.uid
        yield KubeEvent(kind, name, uid, reason, message, True)


def warnings_on_claim_and_pool(
    view: View, claim: str, reason: str, message: str
) -> Iterator[KubeEvent]:
    yield from warning_on(view, "NodeClaim", claim, reason, message)
    if (entry := view.plans.nodes.get(claim)) and entry.pool:
        yield from warning_on(view, "NodePool", entry.pool, reason, f"NodeClaim {claim}: {message}")


def _on_pod(entry: PodEntry) -> KubeEvent | None:
    about = "Pod", entry.pod, entry.uid
    if entry.status == "Planned":
        return KubeEvent(*about, "Nominated", f"Tenon has planned this pod onto {entry.node}")
    if entry.status == "Unschedulable":
        return KubeEvent(*about, "FailedScheduling", f"{entry.reason}: {entry.message}", True)
    return None


def _on_claim_and_node(view: View, inventory: Inventory, entry: NodeEntry) -> Iterator[KubeEvent]:
    """Uses the inventory, because a node may be `Ready` before intake has copied its Node."""
    name, said = entry.node.name, (entry.phase, _described(view, entry), entry.phase == "Failed")
    for kind, obj in (("NodeClaim", inventory.claims.get(name)), ("Node", inventory.node_of(name))):
        if obj:
            yield KubeEvent(kind, obj.key, obj.metadata.uid, *said)


def _described(view: View, entry: NodeEntry) -> str:
    node_labels = entry.node.labels
    kind, zone, capacity_type = (
        node_labels.get(k) for k in (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE)
    )
    pool = view.objects.pool(entry.pool)
    offered = view.offerings.offered.get(pool.node_class) if pool else None
    is_estimate = offered and offered.catalog.is_estimate(
        kind, capacity_type, tenancy_of(node_labels)
    )
    at = "at an estimated" if is_estimate else "at"
    price = "" if entry.price is None else f" {at} ${entry.price:.4f} an hour"
    return ": ".join(
        filter(None, (f"{capacity_type} {kind} in {zone}{price}", entry.reason, entry.message))
    )
