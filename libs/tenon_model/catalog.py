"""What a cloud sells to one node class: instance types, and where and how each is offered."""

from collections.abc import Mapping

from msgspec import Struct

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.quantity import Resources


class Zone(Struct, frozen=True, gc=False, omit_defaults=True):
    """An availability zone."""

    name: str
    id: str | None = None


class Offering(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """An instance type in one zone and of one capacity type, with its price."""

    zone: str
    capacity_type: str
    price: float  # Dollars an hour.
    reservation_id: str | None = None
    reservation_type: str | None = None
    count: int | None = None  # Instances of the reservation that are still free.


def instances_left(reservation: str, count: int, in_use: Mapping[str, int]) -> int:
    """How many more instances a reservation of `count` can give, with `in_use` by reservation."""
    return max(count - in_use.get(reservation, 0), 0)


class InstanceType(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """A kind of machine: its labels, its resources and its offerings."""

    name: str
    capacity: Resources
    allocatable: Resources
    offerings: tuple[Offering, ...]
    labels: Labels = {}
    operating_systems: tuple[str, ...] = ("linux",)
    attach_limits: dict[str, int] = {}  # CSI driver to volumes. A driver not listed has no limit.


class Catalog(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """Every instance type that one node class can launch in a region."""

    region: str
    zones: tuple[Zone, ...]
    instance_types: tuple[InstanceType, ...]
    prices_dated: str | None = None  # Set for a snapshot, and shown beside its prices.
    spot_estimated: bool = False

    def offering_labels(self, kind: InstanceType, offering: Offering, system: str) -> Labels:
        """The labels that a node takes from the catalog."""
        facts = {
            labels.INSTANCE_TYPE: kind.name,
            labels.OS: system,
            labels.REGION: self.region,
            labels.ZONE: offering.zone,
            labels.ZONE_ID: next((z.id for z in self.zones if z.name == offering.zone), None),
            labels.CAPACITY_TYPE: offering.capacity_type,
            labels.RESERVATION_ID: offering.reservation_id,
            labels.RESERVATION_TYPE: offering.reservation_type,
            # EC2 refuses Tenon's launches into an interruptible reservation.
            labels.RESERVATION_INTERRUPTIBLE: offering.reservation_id and "false",
        }
        return kind.labels | {key: value for key, value in facts.items() if value}
