"""Gives one workload event its effect, as an API server and its controllers would."""

from msgspec.structs import replace

from tenon_intake.admission import external_nodes
from tenon_intake.admission.pods import GivenPods
from tenon_intake.admission.replicas import Replicas, settling_order
from tenon_intake.admission.staging import Draft, body_of, digest, manifest_of
from tenon_intake.admission.user_data import unhidden
from tenon_manifests.admission import Admission
from tenon_manifests.cancellation import checkpoint
from tenon_manifests.errors import Refused
from tenon_manifests.kinds import Manifest
from tenon_manifests.node_classes import node_class_of
from tenon_manifests.objects import cluster, karpenter, storage, workloads
from tenon_manifests.objects.pods import Pod
from tenon_manifests.objects.workloads import Workload
from tenon_manifests.pdbs import pod_budget_of
from tenon_manifests.pools import overlay_of, pool_of
from tenon_manifests.reader import Deletion
from tenon_model.plan import Rejection
from tenon_state.objects import Deleted, Stored

Change = Manifest | Deletion

_ORDER = {"PersistentVolumeClaim": 1, "DaemonSet": 2, "Deployment": 3, "Pod": 5}
_ORDER |= dict.fromkeys(("ReplicaSet", "ReplicationController", "StatefulSet", "Job"), 4)


def in_order(changes: list[Change]) -> list[Change]:
    """The last change to each object, with whatever bears on a pod ahead of the pod."""
    last = {(each.kind, each.key): each for each in changes}
    return sorted(last.values(), key=lambda each: _ORDER.get(each.kind, 0))


class Admitter:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        stored = draft.objects.stored
        held = (each for kind in Admission.KINDS for each in stored.get(kind, {}).values())
        self._rules = Admission(map(manifest_of, held))
        self._pods = GivenPods(draft, self._rules)
        self._replicas = Replicas(draft, self._rules)
        self._mounting: dict[str, set[tuple[str, str]]] = {}  # Kinds and keys, by namespace.
        for of_kind in stored.values():
            for each in of_kind.values():
                self._note_mounts(each.kind, each.name)
        self._storage_changed_in: set[str] = set()

    def apply(self, changes: list[Change]) -> tuple[int, list[Rejection]]:
        """How many objects were accepted, and why the others were not."""
        rejected: list[Rejection] = []
        owners: set[str] = set()
        changes = in_order(changes) if len(changes) > 1 else changes
        for change in changes:
            checkpoint()
            try:
                owners |= (
                    self._delete(change) if isinstance(change, Deletion) else self._put(change)
                )
            except Refused as refusal:
                rejected.append(Rejection(change.kind, change.key, str(refusal)))
            else:
                self._note_mounts(change.kind, change.key)
        accepted = len(changes) - len(rejected)
        if names := {each.key for each in changes if each.kind in external_nodes.KINDS}:
            external_nodes.rejoin(self._draft, names)
        owners.discard("")
        for workload in self._workloads(owners) if owners else ():
            checkpoint()
            try:
                self._replicas.settle(workload)
            except Refused as refusal:
                rejected.append(Rejection(workload.kind, workload.key, str(refusal)))
        return accepted, rejected

    def check_encodable(self) -> None:
        self._draft.check_encodable()

    def follow_storage(self) -> None:
        """Reshapes the pods whose volumes may have changed. Once a commit is often enough."""
        namespaces, self._storage_changed_in = self._storage_changed_in, set()
        for namespace in list(self._mounting) if "" in namespaces else namespaces:
            for kind, key in sorted(self._mounting.get(namespace, ())):
                checkpoint()
                stored = self._draft.objects.get(kind, key)
                manifest = manifest_of(stored) if stored else None
                if isinstance(manifest, Pod):
                    self._pods.reshape(manifest)
                elif isinstance(manifest, Workload):
                    self._replicas.reshape(manifest)

    def _put(self, manifest: Manifest) -> set[str]:
        """Returns the controllers that may now have too few pods, or too many."""
        if isinstance(manifest, Pod):
            return self._pods.put(manifest)
        if isinstance(manifest, Workload):
            self._replicas.put(manifest)
            return {f"{manifest.kind}/{manifest.key}"}
        if isinstance(manifest, karpenter.EC2NodeClass):
            manifest = unhidden(manifest, self._draft.objects.get(manifest.kind, manifest.key))
        stored = self._meaning(manifest)
        if manifest.kind in external_nodes.KINDS and (
            before := self._draft.objects.get(stored.kind, stored.name)
        ):
            stored = replace(stored, node=before.node)
        self._draft.store(stored)
        self._rules.put(manifest)
        self._rules_changed(manifest.kind, manifest.key)
        return set()

    def _meaning(self, manifest: Manifest) -> Stored:
        stored = Stored(manifest.kind, manifest.key, body_of(manifest), manifest.metadata.labels)
        before = self._draft.objects.get(stored.kind, stored.name)
        match manifest:
            case karpenter.NodePool():
                return replace(stored, pool=pool_of(manifest))
            case karpenter.NodeOverlay():
                return replace(stored, overlay=overlay_of(manifest))
            case karpenter.EC2NodeClass():
                return replace(stored, node_class=node_class_of(manifest))
            case cluster.PodDisruptionBudget():
                return replace(stored, budget=pod_budget_of(manifest))
            case storage.PersistentVolumeClaim() if before is None:
                self._rules.check_claim(manifest)
            case workloads.DaemonSet() if not manifest.is_deleting:
                template = digest(manifest.spec.template)
                kept = before.daemon_set if before and before.template == template else None
                return replace(
                    stored, template=template, daemon_set=kept or self._rules.daemon_set(manifest)
                )
        return stored

    def _delete(self, deletion: Deletion) -> set[str]:
        draft, kind, key = self._draft, deletion.kind, deletion.key
        if draft.objects.get(kind, key):
            draft.add(Deleted(kind, key))
        if kind == "Pod" and (admission := draft.objects.pods.get(key)):
            draft.remove([key])
            return {admission.owner}
        self._replicas.delete(kind, key)
        self._rules.drop(kind, key)
        self._rules_changed(kind, key)
        return set()

    def _rules_changed(self, kind: str, key: str) -> None:
        if kind in Admission.KINDS:
            self._pods.rules_changed()
        if kind in Admission.VOLUME_KINDS:
            self._storage_changed_in.add(key.rpartition("/")[0])

    def _note_mounts(self, kind: str, key: str) -> None:
        stored, namespace = self._draft.objects.get(kind, key), key.rpartition("/")[0]
        if stored and stored.mounts:
            self._mounting.setdefault(namespace, set()).add((kind, key))
        elif namespace in self._mounting:
            self._mounting[namespace].discard((kind, key))
            if not self._mounting[namespace]:
                del self._mounting[namespace]

    def _workloads(self, owners: set[str]) -> list[Workload]:
        stored = (self._draft.objects.get(*owner.split("/", 1)) for owner in sorted(owners))
        manifests = map(manifest_of, filter(None, stored))
        return sorted(
            (each for each in manifests if isinstance(each, Workload)), key=settling_order
        )
