"""The next step of a pod or a node, from what the other logs say. No step here needs the solver."""

from collections.abc import Iterator

from msgspec.structs import replace

from tenon_model import labels
from tenon_model.node import Node
from tenon_scheduler.landings import adoption_step, landing_step, observation_step
from tenon_scheduler.stamp import Stamp
from tenon_state.instances import Launch, PodsHandled
from tenon_state.plans import NodeAmended, NodeChanged, NodeEntry, PodEntry
from tenon_state.view import View

NODE_NOT_FOUND = "NodeNotFound"


def node_step(view: View, name: str, stamp: Stamp) -> NodeChanged | NodeAmended | None:
    """One step only, so that every phase is announced even if the launcher is several ahead."""
    entry = view.plans.nodes.get(name)
    launch = view.instances.launches.get(name)
    if entry is None or not entry.claimed_at:
        if launch is None or not view.capabilities.shares_nodes:
            return _given_node_step(view, name, entry, stamp)
        if entry is None:  # A claim that has ended may still be on the API server for a moment.
            return None if launch.ended else _given_node_step(view, name, entry, stamp)
        return adoption_step(entry, launch, stamp) or _launch_step(entry, launch, stamp)
    if launch is None and entry.phase != "Planned" and view.capabilities.shares_nodes:
        return NodeAmended(replace(entry, claimed_at=0))  # The launcher has handed it back.
    if launch is not None and (step := _launch_step(entry, launch, stamp)):
        return step
    move = view.disruptions.moves.get(entry.move)
    if entry.phase in ("Launched", "Ready") and move is not None and move.phase == "Draining":
        return stamp.phase(entry, "Draining", reason=move.reason, message=move.message)
    return observation_step(view, entry) or _standing_step(view, entry, launch)


def _standing_step(view: View, entry: NodeEntry, launch: Launch | None) -> NodeAmended | None:
    """Follows its health and its price. A Node that an API server has keeps its own labels.

    With no API server, a Node that is sent under its name says only how it is protected.
    """
    node, price = entry.node, entry.price
    if launch is not None and launch.node is not None:
        price, sold_as = launch.price, launch.node.labels.get(labels.CAPACITY_TYPE)
        if not node.node_name and sold_as != node.labels.get(labels.CAPACITY_TYPE):
            node = replace(node, labels=launch.node.labels)
    if node.closed != view.must_close(entry):
        node = replace(node, closed=not node.closed)
    after = replace(entry, node=node, price=price)
    if not view.capabilities.reports_nodes:
        sent = _sent_node(view, node.name)
        sources = (sent, launch.node if launch else None)  # The launch has its pool's annotations.
        node = replace(
            node,
            do_not_disrupt=any(each and each.do_not_disrupt for each in sources),
            do_not_repair=any(each and each.do_not_repair for each in sources),
        )
        after = replace(after, node=node, has_namesake=sent is not None)
    return None if after == entry else NodeAmended(after)


def _sent_node(view: View, name: str) -> Node | None:
    stored = (view.objects.get(kind, name) for kind in ("Node", "NodeClaim"))
    return next((each.node for each in stored if each and each.node), None)


def _launch_step(entry: NodeEntry, launch: Launch, stamp: Stamp) -> NodeChanged | None:
    if launch.phase in ("Terminated", "Failed"):
        reason = launch.reason or entry.reason
        return stamp.phase(entry, launch.phase, claim=None, reason=reason, message=launch.message)
    if entry.phase == "Planned" and launch.node is not None:
        node = replace(
            launch.node, closed=entry.node.closed, template_hash=entry.node.template_hash
        )
        return stamp.phase(entry, "Launched", node=node, claim=None, price=launch.price)
    if entry.phase == "Launched" and launch.phase == "Ready":
        return stamp.phase(entry, "Ready", node=replace(entry.node, initialized=True))
    return None


def _given_node_step(
    view: View, name: str, entry: NodeEntry | None, stamp: Stamp
) -> NodeChanged | NodeAmended | None:
    """A Node that a user sent is ready for as long as it is stored, unless Tenon launched it."""
    node = _sent_node(view, name)
    if entry is None:
        ended = view.plans.ended.get(name)
        if ended and ended.claimed_at and not view.capabilities.reports_nodes:
            is_freed = ended.has_namesake and node is None
            return NodeAmended(replace(ended, has_namesake=False)) if is_freed else None
        return NodeChanged(NodeEntry(node, "Ready", *stamp)) if node else None
    if node is None:
        return stamp.phase(entry, "Terminated", reason="Deleted")
    return NodeAmended(replace(entry, node=node)) if node != entry.node else None


def pod_step(view: View, pod: str, stamp: Stamp) -> PodEntry | None:
    """Brings the pod's placement in line with its admission."""
    admission, entry = view.objects.pods.get(pod), view.plans.pods.get(pod)
    if entry is not None and (admission is None or admission.uid != entry.uid):
        return stamp.pod(pod, entry, "Removed", entry.node if entry.holds_room else "")
    if admission is None:
        return None
    if admission.node and view.capabilities.binds_pods:
        return landing_step(view, pod, admission, entry, stamp)
    if entry is not None and entry.holds_room:
        if (admission.shape, admission.terminating) == (entry.shape, entry.terminating):
            return None
        return stamp.pod(pod, admission, entry.status, entry.node)
    if (host := view.plans.nodes.get(admission.node)) and not host.move:
        return stamp.pod(
            pod, admission, "Bound" if host.phase == "Ready" else "Planned", admission.node
        )
    if admission.node and (entry is None or entry.status != "Unschedulable"):
        message = (
            f"spec.nodeName is {admission.node}, and that node does not exist or is being given up"
        )
        return stamp.pod(pod, admission, "Unschedulable", "", NODE_NOT_FOUND, message)
    return None


def needs_a_node(view: View, pod: str) -> bool:
    admission, entry = view.objects.pods.get(pod), view.plans.pods.get(pod)
    if admission is None or admission.node:
        return False
    return entry is None or (entry.uid == admission.uid and not entry.holds_room)


def outcomes(view: View, handled: PodsHandled, stamp: Stamp) -> Iterator[PodEntry]:
    """What the launcher did, for each pod whose placement is still the one that it acted on."""
    for pod, revision in handled.pods.items():
        entry = view.plans.pods.get(pod)
        if entry is None or entry.revision != revision:
            continue
        host = view.plans.nodes.get(entry.node) if handled.outcome == "Evicted" else None
        why = (host.reason, f"its node {entry.node} is being given up") if host else ()
        yield stamp.pod(pod, entry, handled.outcome, entry.node, *why)


def displaced(view: View, ended: NodeEntry, stamp: Stamp) -> Iterator[PodEntry]:
    """The pods of a node that has ended."""
    name = ended.node.name
    message = f"its node {name} " + ("failed" if ended.phase == "Failed" else "is gone")
    message += f": {ended.message}" if ended.message else ""
    for pod, entry in view.plans.pods_on.get(name, {}).items():
        yield stamp.pod(pod, entry, "Evicted", name, ended.reason or "NodeLost", message)
