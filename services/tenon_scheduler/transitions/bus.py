"""Steps for a cluster with no API server, where every object is one that a user sent."""

from msgspec.structs import replace

from tenon_scheduler.stamp import Stamp
from tenon_scheduler.transitions.lifecycle import (
    NodeStep,
    phase_step,
    refreshed,
    stored_node,
    unmanaged_node_step,
)
from tenon_state.instances import Launch
from tenon_state.objects import Admission
from tenon_state.plans import NodeAmended, NodeEntry, PodEntry
from tenon_state.view import View

NODE_NOT_FOUND = "NodeNotFound"


def node_step(view: View, name: str, stamp: Stamp) -> NodeStep | None:
    entry, launch = view.plans.nodes.get(name), view.instances.launches.get(name)
    if entry is None and (ended := view.plans.ended.get(name)) and ended.claimed_at:
        # A Node that was sent to annotate one of Tenon's must not outlive it as a node of its own.
        was_deleted = ended.has_sent_node and stored_node(view, name) is None
        return NodeAmended(replace(ended, has_sent_node=False)) if was_deleted else None
    if entry is None or not entry.claimed_at:
        return unmanaged_node_step(view, name, entry, stamp)
    if step := phase_step(view, entry, launch, stamp):
        return step
    after = _with_annotations(view, refreshed(view, entry, launch), launch)
    return None if after == entry else NodeAmended(after)


def _with_annotations(view: View, entry: NodeEntry, launch: Launch | None) -> NodeEntry:
    """Applies `do-not-disrupt` and `do-not-repair` from the pool and from a Node of the same name.

    Sending such a Node is how a user annotates one of Tenon's nodes. Nothing else in it is read.
    """
    sent = stored_node(view, entry.node.name)
    sources = (sent, launch.node if launch else None)  # The launch has its pool's annotations.
    node = replace(
        entry.node,
        do_not_disrupt=any(each and each.do_not_disrupt for each in sources),
        do_not_repair=any(each and each.do_not_repair for each in sources),
    )
    return replace(entry, node=node, has_sent_node=sent is not None)


def pinned_pod_step(
    view: View, pod: str, admission: Admission, entry: PodEntry | None, stamp: Stamp
) -> PodEntry | None:
    """Places a pod on the node that its `spec.nodeName` asks for, or reports that it cannot."""
    if (host := view.plans.nodes.get(admission.node)) and not host.move:
        return stamp.pod(
            pod, admission, "Bound" if host.phase == "Ready" else "Planned", admission.node
        )
    if entry is None or entry.status != "Unschedulable":
        message = (
            f"spec.nodeName is {admission.node}, and that node does not exist or is being removed"
        )
        return stamp.pod(pod, admission, "Unschedulable", "", NODE_NOT_FOUND, message)
    return None
