"""What a node class's selectors come to in a cloud, and how an instance drifts from that."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.node_class import NodeClass, Reservation, digest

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
    peers: tuple[str, ...] = ()  # Other selected images that are just as new.

    def suits(self, machine: Labels) -> bool:
        kind = "plain"
        if labels.GPU_COUNT in machine:
            kind = "gpu"
        elif labels.ACCELERATOR_COUNT in machine:
            kind = "accelerator"
        return machine.get(labels.ARCH) == self.arch and kind in (self.hardware or (kind,))


class PlacementGroup(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    strategy: str  # `cluster`, `partition` or `spread`.
    zone: str = ""  # Of a cluster group, once it has an instance.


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
    placement_group: PlacementGroup | None = None
    unavailable_images: tuple[Image, ...] = ()  # Variants of an alias that the account cannot use.
    profile_is_assumed: bool = False  # Shadow mode names the instance profile, but creates none.
    ignored: tuple[str, ...] = ()  # Each names a setting that nodes do not get, and why.

    @property
    def ready(self) -> bool:
        return all(each.holds for each in self.conditions)

    @property
    def why_not_ready(self) -> str:
        return "; ".join(dict.fromkeys(each.message for each in self.conditions if not each.holds))

    def image_for(self, machine: Labels) -> Image | None:
        return next((each for each in self.images if each.suits(machine)), None)

    def selects_image(self, image_id: str, machine: Labels) -> bool:
        """Whether a node may keep that image. It may if the one to follow it is unavailable."""
        if image := self.image_for(machine):
            return image_id in (image.id, *image.peers)
        return any(each.suits(machine) for each in self.unavailable_images)


class Origin(Struct, frozen=True, gc=False, omit_defaults=True):
    """What an instance was launched from. A value that is not known is empty, and never drifts."""

    class_hash: str = ""
    image: str = ""
    subnet: str = ""
    security_groups: tuple[str, ...] = ()
    further_hash: str = ""  # Of the class's further settings and its placement group.
    authority_hash: str = ""  # Of the cluster's certificate authority, as the node was given it.

    def completed_by(self, other: "Origin") -> "Origin":
        """Takes each value that is not known from the other origin."""
        values = zip(astuple(self), astuple(other), strict=True)
        return Origin(*(own or theirs for own, theirs in values))


def class_origin(node_class: NodeClass, status: ClassStatus | None) -> Origin:
    """Returns the hashes in the origin of any instance that the class launches now."""
    resolved = status or ClassStatus()
    group, plane = resolved.placement_group, resolved.control_plane
    is_given_authority = node_class.ami_family != "Custom"
    return Origin(
        class_hash=node_class.settings_hash(),
        # A class that is not ready may not have found its group.
        further_hash=digest((node_class.further, group and group.id)) if resolved.ready else "",
        authority_hash=digest(plane.certificate_authority) if plane and is_given_authority else "",
    )


def class_drift(
    origin: Origin, machine: Labels, node_class: NodeClass, status: ClassStatus | None
) -> str | None:
    """Why the class would no longer launch this node, whose labels are `machine`.

    A class that is not ready drifts nothing: it could launch no replacement.
    """
    if not (status.ready if status else node_class.ready):
        return None
    now = class_origin(node_class, status)
    has_settings = not origin.class_hash or node_class.has_settings(origin.class_hash)
    if not has_settings or origin.further_hash not in ("", now.further_hash):
        return f"its node class {node_class.name} has changed"
    if status is None:
        return None
    if now.authority_hash and origin.authority_hash not in ("", now.authority_hash):
        return "the cluster's certificate authority has changed"
    if origin.image and not status.selects_image(origin.image, machine):
        return f"its image {origin.image} is no longer the one that its node class selects"
    if origin.subnet and all(each.id != origin.subnet for each in status.subnets):
        return f"its subnet {origin.subnet} is no longer selected"
    groups = {each.id for each in status.security_groups}
    if origin.security_groups and set(origin.security_groups) != groups:
        return f"its node class now selects the security groups {', '.join(sorted(groups))}"
    return None
