"""What a DaemonSet's real pods say: how large they are, and where one waits for room."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tenon_manifests.objects.pods import Pod
from tenon_model.node import WaitingDaemon
from tenon_model.pod import DaemonSet, PodShape
from tenon_model.quantity import Resources, raise_to


class DaemonPod(NamedTuple):
    """The age and size of one of a DaemonSet's pods."""

    started_at: float | None
    requests: Resources


def charged(daemon_set: DaemonSet, pods: Iterable[DaemonPod]) -> DaemonSet:
    """Sizes a DaemonSet at the larger of its template and its newest pod.

    A webhook or a LimitRange may make every pod larger than the template.
    """
    pods = list(pods)
    newest = max((each.started_at or 0.0 for each in pods), default=0.0)
    template = daemon_set.template or daemon_set.shape
    requests = dict(template.requests)
    for each in pods:
        if (each.started_at or 0.0) == newest:
            raise_to(requests, each.requests)
    if requests == template.requests:
        return DaemonSet(daemon_set.name, template)
    raised = replace(template, requests=dict(sorted(requests.items())))
    return DaemonSet(daemon_set.name, raised.identified(), template)


def node_awaited_by(pod: Pod) -> str:
    """The Node on which kube-scheduler has found no room for this DaemonSet pod, if any.

    A pod that has been nominated is about to get room by preemption.
    """
    spec, status = pod.spec, pod.status
    if spec.node_name or not (pod.is_live and pod.owner.startswith("DaemonSet/")):
        return ""
    if not status.is_unschedulable or status.nominated_node_name:
        return ""
    affinity = spec.affinity.node_affinity if spec.affinity else None
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    pins = (each for term in terms for each in term.match_fields if each.operator == "In")
    return next((each.values[0] for each in pins if each.values), "")


def waiting_daemon(pod: Pod, shape: PodShape) -> WaitingDaemon:
    created = pod.metadata.creation_timestamp
    name = pod.owner.removeprefix("DaemonSet/")
    return WaitingDaemon(pod.key, name, shape.requests, created.timestamp() if created else 0.0)
