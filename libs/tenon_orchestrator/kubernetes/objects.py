"""The API server's Nodes, NodeClaims and NodePools, with the fields that a controller needs.

Unlike the types in `tenon_manifests`, these keep finalizers, owner references and whole conditions.
"""

from datetime import UTC, datetime

from msgspec import Struct, field

from tenon_kube.client import Json
from tenon_model import labels
from tenon_model.labels import Labels

FINALIZER = "karpenter.sh/termination"
OUT_OF_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"

Amounts = dict[str, str | int | float]


class _Part(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    pass


class Owner(_Part, frozen=True):
    """An entry of `metadata.ownerReferences`."""

    api_version: str
    kind: str
    name: str
    uid: str
    block_owner_deletion: bool = False
    controller: bool = False


class Metadata(_Part, frozen=True):
    name: str
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: Labels = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()


class Object(_Part, frozen=True):
    """Any Kubernetes object, of which only the metadata is read."""

    metadata: Metadata

    @property
    def key(self) -> str:
        namespace, name = self.metadata.namespace, self.metadata.name
        return f"{namespace}/{name}" if namespace else name

    @property
    def is_deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None


class Condition(_Part, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str | None = None
    last_transition_time: str | None = None
    observed_generation: int = 0


class Taint(_Part, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeSpec(_Part, frozen=True):
    provider_id: str = field(default="", name="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeStatus(_Part, frozen=True):
    allocatable: Amounts = {}
    conditions: tuple[Condition, ...] = ()


class Node(Object, frozen=True):
    """A Kubernetes Node."""

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def claim(self) -> str:
        """The name of the NodeClaim that owns the Node, or "" before registration."""
        return next((e.name for e in self.metadata.owner_references if e.kind == "NodeClaim"), "")

    @property
    def instance_id(self) -> str:
        return self.spec.provider_id.rpartition("/")[2]

    @property
    def is_ready(self) -> bool:
        return _is_true(self.status.conditions, "Ready")

    @property
    def is_registered(self) -> bool:
        """Whether the Node has been joined to its claim. A kubelet could set the label itself."""
        return (
            self.metadata.labels.get(labels.REGISTERED) == "true"
            and (bool(self.claim) or FINALIZER in self.metadata.finalizers)
            and all(each.key != labels.UNREGISTERED_TAINT for each in self.spec.taints)
        )

    @property
    def is_initialized(self) -> bool:
        return self.is_registered and self.metadata.labels.get(labels.INITIALIZED) == "true"

    @property
    def is_disrupted(self) -> bool:
        """Whether the Node has the `karpenter.sh/disrupted` taint."""
        return any(each.key == labels.DISRUPTED_TAINT for each in self.spec.taints)

    @property
    def is_withdrawn(self) -> bool:
        """Whether the Node is both tainted as disrupted and excluded from load balancers."""
        return self.is_disrupted and OUT_OF_BALANCERS in self.metadata.labels

    @property
    def held_since(self) -> float | None:
        """When Tenon's hold began, or None if the Node has no hold annotation."""
        if (mark := self.metadata.annotations.get(labels.HOLD)) is None:
            return None
        try:
            return datetime.fromisoformat(mark).timestamp()
        except ValueError:
            return 0.0

    @property
    def is_held(self) -> bool:
        return self.spec.unschedulable and self.held_since is not None


class Requests(_Part, frozen=True):
    requests: Amounts = {}


class ClaimSpec(_Part, frozen=True):
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    resources: Requests = Requests()


class ClaimStatus(_Part, frozen=True):
    provider_id: str = field(default="", name="providerID")
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class Claim(Object, frozen=True):
    """A Karpenter NodeClaim."""

    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    def has(self, condition: str) -> bool:
        """Whether the status condition of this type is true."""
        return _is_true(self.status.conditions, condition)


class StatusObject(Object, frozen=True):
    """A NodePool or an EC2NodeClass, of which Tenon writes only the status."""

    status: Json = {}


def _is_true(conditions: tuple[Condition, ...], name: str) -> bool:
    return any(each.type == name and each.status == "True" for each in conditions)


def timestamp_text(seconds: float) -> str:
    """Formats a Unix time as a Kubernetes timestamp."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
