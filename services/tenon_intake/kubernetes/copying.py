"""Copies the objects that the API server's watches report into the `objects` slice."""

from collections import defaultdict
from collections.abc import Mapping
from time import time

from msgspec.structs import replace

from tenon_intake.admission.admitting import Admitter
from tenon_intake.admission.staging import StagedObjects, body_of
from tenon_intake.kubernetes.nodes import NodeCopier
from tenon_kube.manifests import Seen
from tenon_manifests.admission import AdmissionControl
from tenon_manifests.expansion import running_pod
from tenon_manifests.job_retries import retries_left
from tenon_manifests.objects.base import status_of
from tenon_manifests.objects.karpenter import EC2NodeClass, NodePool
from tenon_manifests.objects.pods import DEFAULT_SCHEDULER, Pod
from tenon_manifests.objects.workloads import Job
from tenon_manifests.pools import is_managed_elsewhere
from tenon_manifests.reader import Deletion
from tenon_model.node_class import NodeClass
from tenon_model.plan import Event
from tenon_state.objects import Admission, Deleted, Stored
from tenon_state.slice import Noticed

KINDS = (
    *("Namespace", "LimitRange", "PriorityClass", "RuntimeClass", "PodDisruptionBudget"),
    *("StorageClass", "PersistentVolume", "PersistentVolumeClaim", "DaemonSet", "Job"),
    *("EC2NodeClass", "NodeOverlay", "NodePool", "CSINode", "NodeClaim", "Node", "Pod"),
)
"""What is watched, ordered so that each kind comes before those that it affects."""

OPTIONAL_KINDS = frozenset({"Job"})
"""The kinds that Tenon does without if its role may not read them."""

_NODE_KINDS = ("NodeClaim", "Node")


class ObjectCopier:
    """Keeps a queue of changed objects, and stages a record for each.

    It is true while any waits.
    """

    def __init__(self, staged: StagedObjects, live: Mapping[str, Mapping[str, Seen]]) -> None:
        """`live` has the watches' objects, by kind and key.

        Call `changed` for each change to it.
        """
        self._staged = staged
        self._live = live
        self._admitter = Admitter(staged)
        self._control = AdmissionControl()
        self._nodes = NodeCopier(staged, live)
        # Whatever the log has is checked once, so that what was deleted meanwhile is dropped.
        self._due: dict[str, dict[str, None]] = {kind: {} for kind in KINDS}
        for kind, stored in staged.objects.stored.items():
            self._due.setdefault(kind, {}).update(dict.fromkeys(stored))
        self._due["Pod"].update(dict.fromkeys(staged.objects.pods))
        self._mounting: dict[str, set[str]] = defaultdict(set)  # Pods with volumes, by namespace.
        self.unjudged: set[str] = set()  # Pods that kube-scheduler has yet to try.
        self.deleting = self._nodes.deleting

    def __bool__(self) -> bool:
        return any(self._due.values())

    def changed(self, before: Seen | None, after: Seen | None) -> None:
        old, new = (each.manifest if each else None for each in (before, after))
        if either := new or old:
            self._due[either.kind][either.key] = None
            for kind, key in self._nodes.affected(old, new):
                self._due[kind][key] = None

    def copy(self, most: int) -> None:
        """Stages the records for at most that many of the changed objects."""
        for kind, due in self._due.items():
            keys = [key for key, _ in zip(due, range(most), strict=False)]
            most -= len(keys)
            for key in keys:
                del due[key]
                seen = self._live.get(kind, {}).get(key)
                if kind == "Pod":
                    self._copy_pod(key, seen)
                elif kind == "Job":
                    self._copy_job(key, seen)
                elif kind in _NODE_KINDS:
                    self._due["Pod"].update(dict.fromkeys(self._nodes.copy(kind, key)))
                else:
                    self._copy_other(kind, key, seen)

    def _copy_job(self, key: str, seen: Seen | None) -> None:
        """Stores a Job for its retries alone. Its pods come from the API server."""
        job = seen.manifest if seen and not seen.refusal else None
        if isinstance(job, Job) and not job.is_finished:
            labels = job.metadata.labels
            self._staged.store(Stored("Job", key, body_of(job), labels, retries=retries_left(job)))
        elif self._staged.objects.get("Job", key):
            self._staged.add(Deleted("Job", key))

    def _copy_other(self, kind: str, key: str, seen: Seen | None) -> None:
        if kind == "CSINode":  # It matters only through its Node.
            self._staged.add(
                Stored(kind, key, body_of(seen.manifest)) if seen else Deleted(kind, key)
            )
        elif seen is None:
            self._admitter.apply([Deletion(kind, key)])
            self._control.drop(kind, key)
        elif refusal := seen.refusal or _why_managed_elsewhere(seen):
            self._refuse(seen, refusal)
        else:
            self._control.put(seen.manifest)
            for rejection in self._admitter.apply([seen.manifest])[1]:
                self._refuse(seen, rejection.message)
        if kind in AdmissionControl.VOLUME_KINDS:
            namespace = key.rpartition("/")[0]
            for each in [namespace] if namespace else self._mounting:
                self._due["Pod"].update(dict.fromkeys(self._mounting.get(each, ())))

    def _refuse(self, seen: Seen, refusal: str) -> None:
        """Stores an object as rejected, so that an unreadable pool is not taken to be deleted."""
        obj, before = seen.manifest, self._staged.objects.get(seen.manifest.kind, seen.key)
        stored = Stored(obj.kind, obj.key, body_of(obj), obj.metadata.labels, refusal=refusal)
        if isinstance(obj, EC2NodeClass):
            stored = replace(stored, node_class=NodeClass(obj.key, ready=False))
        self._staged.store(stored)
        if before is None or before.refusal != refusal:
            self._staged.add(Noticed(Event(obj.kind, obj.key, "Rejected", refusal), time()))

    def _copy_pod(self, key: str, seen: Seen | None) -> None:
        staged, namespace = self._staged, key.partition("/")[0]
        before, pod = staged.objects.pods.get(key), seen.manifest if seen else None
        self.unjudged.discard(key)
        if seen is None or not isinstance(pod, Pod):
            self._mounting.get(namespace, set()).discard(key)
            if staged.objects.get("Pod", key):
                staged.add(Deleted("Pod", key))
            staged.remove([key] if before else [])
            return
        staged.store(Stored("Pod", key, body_of(pod), pod.metadata.labels))
        if pod.spec.volumes:
            self._mounting[namespace].add(key)
        node = self._nodes.names.get(pod.spec.node_name, "")
        is_known = before is not None and before.uid == pod.metadata.uid
        if not (node or (pod.is_pending and (is_known or self._is_unschedulable(pod, seen)))):
            staged.remove([key] if before else [])
            return
        shape = self._control.shape(pod)
        after = Admission(pod.metadata.uid, shape.id, pod.owner, node, pod.is_deleting)
        if node:
            running = running_pod(pod, shape)
            after = replace(after, ready=running.ready, started_at=running.started_at)
        if after != before:
            staged.admit([key], shape, after)

    def _is_unschedulable(self, pod: Pod, seen: Seen) -> bool:
        """Whether the pod's scheduler has found no node for it, not even by preempting others."""
        scheduled = status_of(pod.status.conditions, "PodScheduled")
        if scheduled is None and pod.spec.scheduler_name in ("", DEFAULT_SCHEDULER):
            self.unjudged.add(pod.key)
        return scheduled == "False" and not seen.is_nominated


def _why_managed_elsewhere(seen: Seen) -> str:
    pool = seen.manifest
    if isinstance(pool, NodePool) and is_managed_elsewhere(pool.spec.template.spec.node_class_ref):
        return "it is a pool of EKS Auto Mode, which Tenon leaves alone"
    return ""
