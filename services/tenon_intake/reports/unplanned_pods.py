"""An API server's pending pods that Tenon does not plan, and why it does not."""

from collections.abc import Iterator
from time import time

from tenon_intake.admission.staging import manifest_of
from tenon_intake.reports.nodes import explain_node
from tenon_intake.reports.pods import PodExplanation
from tenon_manifests.daemons import node_awaited_by
from tenon_manifests.objects.pods import Pod
from tenon_manifests.requests import effective_requests
from tenon_model.node import Node, WaitingDaemon
from tenon_model.quantity import format_resources
from tenon_state.view import View


def waiting_daemons(view: View) -> Iterator[tuple[Node, WaitingDaemon]]:
    """Each DaemonSet pod that kube-scheduler cannot put on its node, with that node."""
    for kind in ("NodeClaim", "Node"):
        for stored in view.objects.stored.get(kind, {}).values():
            if node := stored.node:
                yield from ((node, each) for each in node.waiting_daemons)


def explain_unplanned(view: View, key: str) -> PodExplanation | None:
    """Explains a pod that is stored but not admitted. It is None unless that pod is pending."""
    stored = view.objects.get("Pod", key) if view.capabilities.owns_objects else None
    pod = manifest_of(stored) if stored else None
    if not isinstance(pod, Pod) or pod.spec.node_name or not pod.is_live:
        return None
    requests = format_resources(effective_requests(pod.spec))
    return PodExplanation(key, "Pending", *_why_unplanned(view, pod), requests, pod.owner)


def _why_unplanned(view: View, pod: Pod) -> tuple[str, str]:
    if node_name := node_awaited_by(pod):
        message = f"kube-scheduler cannot put it on {node_name}, the only node that it can run on."
        names = (node.name for node, each in waiting_daemons(view) if each.pod == pod.key)
        if entry := view.plans.nodes.get(next(names, "")):
            node = explain_node(view, entry, time())
            message += f" For that node, Tenon's verdict is {node.reason}. {node.message}"
        return "DaemonPodPending", message
    if node_name := pod.status.nominated_node_name:
        return "Nominated", f"Its scheduler is making room for it on {node_name}."
    if pod.spec.scheduling_gates:
        return "SchedulingGated", "It waits for its scheduling gates to be lifted."
    return "NotUnschedulable", "Its scheduler has not found it Unschedulable, so it needs no node."
