"""What a node class's selectors come to in a cloud, and how an instance drifts from that."""

from typing import Literal

from msgspec import Struct

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.node_class import NodeClass, Reservation

Hardware = Literal["plain", "gpu", "accelerator"]


class Subnet(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    zone: str
    zone_id: str | None = None


class SecurityGroup(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    name: str = ""


class Image(Struct, frozen=True, gc=False, omit_defaults=True):
    """A machine image (AMI) that a node class selects."""

    id: str
    arch: str
    name: str = ""
    hardware: tuple[Hardware, ...] = ()  # What it has drivers for. Empty means anything.
    deprecated: bool = False

    def suits(self, machine: Labels) -> bool:
        kind = "plain"
        if labels.GPU_COUNT in machine:
            kind = "gpu"
        elif labels.ACCELERATOR_COUNT in machine:
            kind = "accelerator"
        return machine.get(labels.ARCH) == self.arch and kind in (self.hardware or (kind,))


class ControlPlane(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a new node must know to join. None of it is secret."""

    name: str
    endpoint: str
    certificate_authority: str  # In base64.
    service_cidr: str
    version: str


class Condition(Struct, frozen=True, gc=False, omit_defaults=True):
    """One condition of a node class's status."""

    type: str  # As Karpenter names it, such as `SubnetsReady`.
    holds: bool = True
    reason: str = ""
    message: str = ""


class ClassStatus(Struct, frozen=True, gc=False, omit_defaults=True):
    """What the selectors of a node class resolve to, and whether it can launch."""

    subnets: tuple[Subnet, ...] = ()
    security_groups: tuple[SecurityGroup, ...] = ()
    images: tuple[Image, ...] = ()  # Best first.
    reservations: tuple[Reservation, ...] = ()
    instance_profile: str = ""
    control_plane: ControlPlane | None = None
    conditions: tuple[Condition, ...] = ()  # All but `Ready`, which is their sum.
    warnings: tuple[str, ...] = ()  # Each names data that is not live, and what stands in for it.
    memory: dict[str, int] = {}  # By instance type: the capacity that its nodes have reported.

    @property
    def ready(self) -> bool:
        return all(each.holds for each in self.conditions)

    @property
    def why_not_ready(self) -> str:
        return "; ".join(dict.fromkeys(each.message for each in self.conditions if not each.holds))

    def image_for(self, machine: Labels) -> Image | None:
        return next((each for each in self.images if each.suits(machine)), None)


class Origin(Struct, frozen=True, gc=False, omit_defaults=True):
    """What an instance was launched from. A value that is not known is empty, and never drifts."""

    class_hash: str = ""
    image: str = ""
    subnet: str = ""
    security_groups: tuple[str, ...] = ()


def class_drift(
    origin: Origin, machine: Labels, node_class: NodeClass, status: ClassStatus | None
) -> str | None:
    """Why the class would no longer launch this node, whose labels are `machine`.

    A class that is not ready drifts nothing: it could launch no replacement.
    """
    if not (status.ready if status else node_class.ready):
        return None
    if origin.class_hash not in ("", node_class.settings_hash()):
        return f"its node class {node_class.name} has changed"
    if status is None:
        return None
    image = status.image_for(machine)
    if origin.image and (image is None or image.id != origin.image):
        return f"its image {origin.image} is no longer the one that its node class selects"
    if origin.subnet and all(each.id != origin.subnet for each in status.subnets):
        return f"its subnet {origin.subnet} is no longer selected"
    groups = {each.id for each in status.security_groups}
    if origin.security_groups and set(origin.security_groups) != groups:
        return f"its node class now selects the security groups {', '.join(sorted(groups))}"
    return None
