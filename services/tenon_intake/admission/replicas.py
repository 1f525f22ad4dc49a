"""Stands in for the workload controllers, by keeping pods `NAME-0`, `NAME-1` and so on."""

from itertools import count, islice

from msgspec.structs import replace

from tenon_intake.admission.staging import StagedObjects, body_of, digest, manifest_of
from tenon_manifests import input_limits
from tenon_manifests.admission import AdmissionControl
from tenon_manifests.errors import Refused
from tenon_manifests.expansion import is_replica, owner_name
from tenon_manifests.job_retries import retries_left
from tenon_manifests.objects.base import Metadata
from tenon_manifests.objects.pods import Pod
from tenon_manifests.objects.workloads import Job, ReplicaSet, StatefulSet, Workload
from tenon_model.pod import PodShape
from tenon_state.objects import Admission, Deleted, Stored


class WorkloadController:
    """Creates and removes the pods of Deployments, StatefulSets, Jobs and the like.

    Pods that were sent with a workload as their owner count toward it, as in `tenon plan`.
    """

    def __init__(self, staged: StagedObjects, control: AdmissionControl) -> None:
        self._staged = staged
        self._control = control

    def put(self, workload: Workload) -> None:
        """Stores a workload, and removes the pods of an old template or beyond a lower count.

        Raises `Refused`, with nothing changed, if its new pods would be rejected.
        """
        staged, spec = self._staged, workload.spec
        stored = staged.objects.get(workload.kind, workload.key)
        template = digest(spec.template)
        is_rollout = stored is not None and stored.template != template
        members = self._members(workload)
        missing = self._wanted(workload) - (0 if is_rollout else len(members))
        if missing > 0:
            self._template(workload, self._wanted(workload) - len(members))
        mounts = bool(spec.template.spec.volumes or getattr(spec, "volume_claim_templates", ()))
        labels = workload.metadata.labels
        after = Stored(workload.kind, workload.key, body_of(workload), labels, template, mounts)
        retries = retries_left(workload) if isinstance(workload, Job) else None
        staged.store(replace(after, retries=retries))
        if is_rollout:
            self._remove(members)
        elif stored and missing < 0 and getattr(manifest_of(stored), "wanted", 0) > workload.wanted:
            self._remove(members[missing:])

    def delete(self, kind: str, key: str) -> None:
        self._remove(sorted(self._staged.members(f"{kind}/{key}"), key=_by_index))

    def reconcile(self, workload: Workload) -> None:
        """Adds or removes replicas until the workload has the right number. Raises `Refused`."""
        staged, members = self._staged, self._members(workload)
        missing = self._wanted(workload) - len(members)
        if missing < 0:
            staged.remove([pod for pod in members if not staged.objects.get("Pod", pod)][missing:])
        elif missing > 0:
            template = self._template(workload, missing)
            names = (f"{workload.key}-{index}" for index in count())
            free = (
                n
                for n in names
                if n not in staged.objects.pods and not staged.objects.get("Pod", n)
            )
            uid, owner = staged.new_uid(), owner_name(workload)
            for group in self._control.groups(workload, list(islice(free, missing)), template):
                admission = Admission(uid, group.shape.id, owner, template.spec.node_name)
                staged.admit(list(group.pods), group.shape, admission)

    def reshape(self, workload: Workload) -> None:
        """Updates the replicas' volumes after a change to storage, and nothing else about them."""
        objects, own, template = self._staged.objects, workload.metadata, workload.spec.template
        unadmitted = Pod("v1", Metadata(name=own.name, namespace=own.namespace), template.spec)
        replicas = [pod for pod in self._members(workload) if not objects.get("Pod", pod)]
        for group in self._control.groups(workload, replicas, unadmitted):
            together: dict[Admission, list[str]] = {}
            for pod in group.pods:
                together.setdefault(objects.pods[pod], []).append(pod)
            for before, pods in together.items():
                shape = _with_volumes_of(objects.shapes[before.shape], group.shape)
                if shape.id != before.shape:
                    self._staged.admit(pods, shape, replace(before, shape=shape.id))

    def _members(self, workload: Workload) -> list[str]:
        """Returns the workload's live pods, with the highest index last."""
        pods = self._staged.objects.pods
        live = (
            pod
            for pod in self._staged.members(owner_name(workload))
            if not pods[pod].terminating or is_replica(workload, pod, is_terminating=True)
        )
        return sorted(live, key=_by_index)

    def _wanted(self, workload: Workload) -> int:
        is_managed = type(workload) is ReplicaSet and workload.owner.startswith("Deployment/")
        if is_managed and self._staged.objects.get("Deployment", workload.owner.partition("/")[2]):
            return 0
        return workload.wanted

    def _template(self, workload: Workload, more: int) -> Pod:
        if len(self._staged.objects.pods) + more > input_limits.PODS:
            field = "spec.parallelism" if workload.kind == "Job" else "spec.replicas"
            raise Refused(
                f"{field}: the cluster would be over its limit of {input_limits.PODS:,} pods"
            )
        try:
            return self._control.template(workload)
        except Refused as refusal:
            raise Refused(f"its pods are refused: {refusal}") from None

    def _remove(self, pods: list[str]) -> None:
        for pod in pods:
            if self._staged.objects.get("Pod", pod):
                self._staged.add(Deleted("Pod", pod))
        self._staged.remove(pods)


def reconcile_order(workload: Workload) -> bool:
    """Sorts StatefulSets first.

    Their pods really are named `NAME-0` and so on, so they get those names when workloads of two
    kinds share one.
    """
    return type(workload) is not StatefulSet


def _by_index(pod: str) -> tuple[int, str]:
    return len(pod), pod


def _with_volumes_of(shape: PodShape, other: PodShape) -> PodShape:
    rules = replace(shape.rules, volume_choices=other.rules.volume_choices)
    return replace(
        shape, rules=rules, attachments=other.attachments, obstacle=other.obstacle
    ).identified()
