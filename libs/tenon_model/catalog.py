"""What a cloud sells to one node class: instance types, and where and how each is offered."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.quantity import Resources
from tenon_model.text import counted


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
    dedicated: bool = False  # Whether the reservation is for dedicated tenancy.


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


class CatalogOptions(Struct, frozen=True, gc=False, kw_only=True):
    """The settings that shape the EC2 catalog of every node class."""

    prices: dict[str, float] = {}  # On-demand, by instance type. They replace all others.
    reserved_enis: int = 0  # Network interfaces that give pods no address.
    vm_memory_overhead: float = 0.075  # Karpenter's estimate of the share that a guest never sees.
    isolated_vpc: bool = False  # The Pricing API cannot be reached.


DEFAULT_OPTIONS = CatalogOptions()


class Catalog(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """Every instance type that one node class can launch in a region."""

    region: str
    zones: tuple[Zone, ...]
    instance_types: tuple[InstanceType, ...]
    prices_dated: str | None = None  # Set for a snapshot, and shown beside its prices.
    spot_estimated: bool = False
    on_demand_estimated: tuple[str, ...] = ()  # The types whose on-demand price is an estimate.
    dedicated_prices: dict[str, float] = {}  # On-demand, for the types that can be dedicated.
    dedicated_estimated: bool = False

    def is_estimate(
        self, instance_type: str | None, capacity_type: str | None, tenancy: str | None = None
    ) -> bool:
        """Whether the price of such a node is an estimate."""
        if capacity_type == labels.SPOT:
            return self.spot_estimated
        if capacity_type == labels.ON_DEMAND and tenancy == labels.DEDICATED:
            return self.dedicated_estimated
        return capacity_type == labels.ON_DEMAND and instance_type in self.on_demand_estimated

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


def estimated_types_note(instance_types: Sequence[str]) -> str:
    """The caveat for a total that includes estimated on-demand prices."""
    if len(instance_types) == 1:
        return f"the on-demand price of {instance_types[0]} is an estimate"
    first, others = instance_types[0], counted(len(instance_types) - 1, "more type")
    return f"the on-demand prices of {first} and {others} are estimates"
