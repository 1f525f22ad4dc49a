"""Explains why a pod is on its node or is pending.

For an unschedulable pod it quotes the solver.
"""

from tenon_intake.reports.node_offering import NodeOffering, offering_fields
from tenon_model.messages import NodeMessage
from tenon_model.quantity import format_resources
from tenon_state.objects import Admission
from tenon_state.plans import NodeEntry, PodEntry, node_message
from tenon_state.view import View


class PodExplanation(NodeOffering):
    """Why a pod is on its node, or why it has none."""

    pod: str
    status: str
    reason: str
    message: str
    requests: dict[str, str]
    owner: str = ""
    node: str | None = None


def explain_pod(view: View, pod: str) -> PodExplanation:
    admission, entry = view.objects.pods[pod], view.plans.pods.get(pod)
    requests = format_resources(view.objects.shapes[admission.shape].requests)
    if entry is None or entry.uid != admission.uid:
        reason, message = _why_unplanned(view)
        return PodExplanation(pod, "Pending", reason, message, requests, admission.owner)
    host = view.plans.nodes.get(entry.node) if entry.holds_room else None
    if host is None:
        message = entry.message + (
            _unready_classes(view) if entry.status == "Unschedulable" else ""
        )
        return PodExplanation(pod, entry.status, entry.reason, message, requests, admission.owner)
    node = node_message(host)
    reason, message = _why_there(admission, entry, host, node)
    if entry.status == "Planned":
        message += f" It is bound once the node, now {host.phase}, is Ready."
    return PodExplanation(
        *(pod, entry.status, reason, message, requests, admission.owner),
        node=node.node,
        **offering_fields(view, host),
    )


def _why_unplanned(view: View) -> tuple[str, str]:
    if view.objects.synced.mode == "shadow":
        return "ShadowMode", "In shadow mode Tenon places no pod. Its report says what it would do."
    return "Batching", "It has been admitted, and waits for the scheduler's next batch."


def _unready_classes(view: View) -> str:
    return "".join(
        f"; the node class {name} is not ready: {each.status.why_not_ready}"
        for name, each in sorted(view.offerings.offered.items())
        if each.status and not each.status.ready
    )


def _why_there(
    admission: Admission, entry: PodEntry, host: NodeEntry, node: NodeMessage
) -> tuple[str, str]:
    if admission.node:
        return "NodeNamed", f"Its spec.nodeName names {node.node}."
    if not host.claimed_at:
        return "FreeRoom", f"The given node {node.node} had room for it and meets its rules."
    price = "" if node.price_per_hour is None else f", at ${node.price_per_hour:g} an hour"
    described = f"{node.node} ({node.instance_type}, {node.capacity_type}, in {node.zone}{price})"
    if entry.planned_at == host.claimed_at:
        return "NewNode", (
            f"The pool {node.node_pool} launched {described} for the batch that it came in, "
            "as part of the cheapest fleet found for those pods."
        )
    return "FreeRoom", f"{described} had room for it and meets its rules, so nothing was launched."
