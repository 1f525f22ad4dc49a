"""Copies Nodes and NodeClaims as the model's nodes.

One that has a claim goes by the claim's name.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from tenon_intake.admission.staging import StagedObjects, body_of
from tenon_kube.manifests import Seen
from tenon_manifests.kinds import Manifest
from tenon_manifests.node_pairing import NodePairing
from tenon_manifests.nodes import node_of
from tenon_manifests.objects import cluster
from tenon_manifests.objects.karpenter import NodeClaim
from tenon_manifests.objects.pods import Pod
from tenon_manifests.objects.storage import CSINode
from tenon_model import labels
from tenon_model.node import ExpectedPod, Node, WaitingDaemon
from tenon_state.objects import Deleted, Stored

T = TypeVar("T")


class NodeCopier:
    """Joins each Node to its NodeClaim, CSINode and DaemonSet pods, and stages the result."""

    def __init__(self, staged: StagedObjects, live: Mapping[str, Mapping[str, Seen]]) -> None:
        self._staged = staged
        self._live = live
        self.names: dict[str, str] = {}  # The name that Tenon uses for each Node.
        self.deleting: set[str] = set()  # Claims that are being deleted, or whose Nodes are.
        self._pairing = NodePairing()
        self._pods_on: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._awaited: dict[str, dict[str, ExpectedPod | WaitingDaemon]] = {}  # By Node and pod.
        self._awaiting: dict[str, str] = {}  # The Node that awaits each of those pods.
        self._expecting: set[str] = set()  # The Nodes for which that has changed.

    def node_name(self, name: str) -> str:
        """The name of the Node that Tenon knows by this name."""
        claim = self._get(NodeClaim, name)
        return self._pairing.node_for(claim.status.provider_id) if claim else name

    def expect(self, pod: str, node_name: str, awaited: ExpectedPod | WaitingDaemon | None) -> None:
        """Notes that an unbound pod is meant for a Node, or with None that it no longer is."""
        if earlier := self._awaiting.pop(pod, None):
            self._expecting.add(earlier)
            del self._awaited[earlier][pod]
            if not self._awaited[earlier]:
                del self._awaited[earlier]
        if awaited and node_name:
            self._expecting.add(node_name)
            self._awaiting[pod] = node_name
            self._awaited.setdefault(node_name, {})[pod] = awaited

    def take_expecting(self) -> list[tuple[str, str]]:
        """The kind and key of each object that must be copied again after calls to `expect`."""
        names, self._expecting = sorted(self._expecting), set()
        return [each for name in names for each in self._both(self._get(cluster.Node, name))]

    def affected(self, old: Manifest | None, new: Manifest | None) -> Iterator[tuple[str, str]]:
        """Notes a change, and yields the kind and key of each object that must be copied again."""
        for obj, is_new in ((old, False), (new, True)):
            if isinstance(obj, Pod) and (name := obj.spec.node_name):
                self._note_pod(obj, is_new)
                if obj.is_node_bound:
                    yield from self._both(self._get(cluster.Node, name))
            elif isinstance(obj, CSINode):
                yield from self._both(self._get(cluster.Node, obj.key))
            elif isinstance(obj, cluster.Node):
                yield from self._both(obj)
                note_node = self._pairing.add_node if is_new else self._pairing.remove_node
                note_node(obj.key, obj.spec.provider_id)
            elif isinstance(obj, NodeClaim):
                yield from self._both(obj)
                note_claim = self._pairing.add_claim if is_new else self._pairing.remove_claim
                note_claim(obj.key, obj.status.provider_id)

    def _note_pod(self, pod: Pod, is_there: bool) -> None:
        neighbours = self._pods_on[pod.spec.node_name]
        if is_there:
            neighbours[pod.key] = pod
        elif neighbours.pop(pod.key, None) and not neighbours:
            del self._pods_on[pod.spec.node_name]

    def _both(self, obj: cluster.Node | NodeClaim | None) -> Iterator[tuple[str, str]]:
        if obj is None:
            return
        if claim := self._pairing.claim_for(_provider_id(obj)):
            yield "NodeClaim", claim
        if node := self._pairing.node_for(_provider_id(obj)):
            yield "Node", node
        yield obj.kind, obj.key

    def copy(self, kind: str, key: str) -> Iterable[str]:
        """Stores a Node or a NodeClaim. Returns the pods whose node now goes by another name."""
        seen = self._live[kind].get(key)
        obj, was = seen.manifest if seen else None, self.names.get(key)
        if kind == "Node":
            self.names.pop(key, None)
        if obj is None:
            if self._staged.objects.get(kind, key):
                self._staged.add(Deleted(kind, key))
        else:
            model = self._of_node(obj) if isinstance(obj, cluster.Node) else self._of_claim(obj)
            self._staged.store(Stored(kind, key, body_of(obj), obj.metadata.labels, node=model))
        is_renamed = kind == "Node" and self.names.get(key) != was
        return list(self._pods_on.get(key, ())) if is_renamed else ()

    def _of_node(self, node: cluster.Node) -> Node | None:
        """Returns the model's node for a Node, or None if a claim has it or is about to."""
        owners = (e.name for e in node.metadata.owner_references if e.kind == "NodeClaim")
        if claim := self._pairing.claim_for(node.spec.provider_id, next(owners, "")):
            self.names[node.key] = claim
            if node.is_deleting:
                self.deleting.add(claim)
            return None
        if any(each.key == labels.UNREGISTERED_TAINT for each in node.spec.taints):
            return None
        self.names[node.key] = node.key
        return self._joined(node, None)

    def _of_claim(self, claim: Manifest) -> Node | None:
        assert isinstance(claim, NodeClaim)
        if claim.is_deleting:
            self.deleting.add(claim.key)
        node = self._get(cluster.Node, self._pairing.node_for(claim.status.provider_id))
        return replace(self._joined(node, claim), name=claim.key) if node else node_of(None, claim)

    def _joined(self, node: cluster.Node, claim: NodeClaim | None) -> Node:
        pool = self._staged.objects.pool(node.metadata.labels.get(labels.POOL))
        model = node_of(node, claim, pool, self._get(CSINode, node.key))
        if awaited := self._awaited.get(node.key):
            model = model.awaiting(awaited.values())
        owners = (each.owner for each in self._pods_on.get(node.key, {}).values())
        daemons = {each.partition("/")[2] for each in owners if each.startswith("DaemonSet/")}
        return replace(
            model, node_name=node.key, daemons_due=True, daemons_present=tuple(sorted(daemons))
        )

    def _get(self, struct: type[T], key: str) -> T | None:
        seen = self._live[struct.__name__].get(key)
        return seen.manifest if seen and isinstance(seen.manifest, struct) else None


def _provider_id(obj: cluster.Node | NodeClaim) -> str:
    return obj.spec.provider_id if isinstance(obj, cluster.Node) else obj.status.provider_id
