"""An EC2NodeClass: what its nodes can be, what they hold and how they are launched."""

from functools import lru_cache
from hashlib import sha256
from itertools import permutations
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tenon_model.catalog import Zone
from tenon_model.quantity import Resources

AmiFamily = Literal[
    "AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022", "Windows2025"
]

_MOST_DEVICES_REORDERED = 6  # Each of their 720 orders is hashed.


class Threshold(Struct, frozen=True, gc=False, omit_defaults=True):
    """The level of an eviction signal: an amount, or else a percentage of capacity."""

    amount: int = 0  # In thousandths, like every quantity.
    percent: float | None = None  # 5.0 is "5%".


class Kubelet(Struct, frozen=True, gc=False, omit_defaults=True):
    """A node class's `spec.kubelet`."""

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: Resources = {}
    system_reserved: Resources = {}
    eviction_hard: dict[str, Threshold] = {}  # By signal, such as `memory.available`.
    eviction_soft: dict[str, Threshold] = {}
    eviction_soft_grace_period: dict[str, str] = {}  # Durations, such as `1m30s`.
    eviction_max_pod_grace_period: int | None = None
    image_gc_high_percent: int | None = None
    image_gc_low_percent: int | None = None
    cpu_cfs_quota: bool | None = None
    cluster_dns: tuple[str, ...] = ()


class BlockDevice(Struct, frozen=True, gc=False, omit_defaults=True):
    """One of a node class's `blockDeviceMappings`."""

    device_name: str = ""
    volume_size: int | None = None  # In thousandths of a byte.
    root_volume: bool = False  # The kubelet's folder is on this volume.
    volume_type: str | None = None
    iops: int | None = None
    throughput: int | None = None
    encrypted: bool | None = None
    kms_key_id: str | None = None
    snapshot_id: str | None = None
    delete_on_termination: bool | None = None
    initialization_rate: int | None = None


class Reservation(Struct, frozen=True, gc=False, omit_defaults=True):
    """A capacity reservation."""

    id: str
    instance_type: str
    zone: str
    count: int = 1  # Instances that are still free.
    type: str = "default"  # Or `capacity-block`.
    state: str = "active"  # Only an active one takes new nodes.
    owner: str = ""
    match_criteria: str = ""  # `open` or `targeted`.
    ends_at: float | None = None
    dedicated: bool = False


class Term(Struct, frozen=True, gc=False, omit_defaults=True):
    """Selects what matches every field that is set. A list of terms selects their union."""

    id: str = ""
    name: str = ""
    owner: str = ""
    tags: dict[str, str] = {}  # The value `*` matches any.
    alias: str = ""
    ssm_parameter: str = ""
    match_criteria: str = ""


class Selectors(Struct, frozen=True, gc=False, omit_defaults=True):
    """A node class's selector terms."""

    subnets: tuple[Term, ...] = ()
    security_groups: tuple[Term, ...] = ()
    images: tuple[Term, ...] = ()
    reservations: tuple[Term, ...] = ()
    placement_group: Term | None = None


class MetadataOptions(Struct, frozen=True, gc=False, omit_defaults=True):
    endpoint: str = "enabled"
    ipv6: str = "disabled"
    hop_limit: int = 1
    tokens: str = "required"


class LaunchSettings(Struct, frozen=True, gc=False, omit_defaults=True):
    """What an instance is launched with, though it changes no catalog."""

    role: str = ""
    instance_profile: str = ""
    user_data: str = ""
    tags: dict[str, str] = {}
    metadata_options: MetadataOptions = MetadataOptions()
    detailed_monitoring: bool = False
    public_ip: bool | None = None  # None leaves it to the subnet.
    ip_prefix_count: int | None = None
    context: str = ""


class NetworkInterface(Struct, frozen=True, gc=False, omit_defaults=True):
    """One of a node class's `networkInterfaces`."""

    card: int = 0
    device: int = 0
    type: str = "interface"  # Or `efa-only`, which has no IP address, or `efa`, which is both.


class ConnectionTracking(Struct, frozen=True, gc=False, omit_defaults=True):
    """How many seconds security groups track an idle connection. None leaves it to EC2."""

    tcp_established: int | None = None
    udp_stream: int | None = None
    udp: int | None = None


class FurtherSettings(Struct, frozen=True, gc=False, omit_defaults=True):
    """The settings that `settings_hash` leaves out. A new setting of a class belongs here.

    Running nodes carry that hash, so adding to it would drift them at an upgrade.
    """

    kubelet: dict[str, Any] = {}  # Fields of KubeletConfiguration that `Kubelet` lacks, as JSON.
    interfaces: tuple[NetworkInterface, ...] = ()  # The primary one is first.
    connection_tracking: ConnectionTracking | None = None
    nested_virtualization: str | None = None  # `enabled` or `disabled`.
    enclaves: bool = False


class NodeClass(Struct, frozen=True, gc=False, omit_defaults=True):
    """An EC2NodeClass."""

    name: str
    ami_family: AmiFamily = "AL2023"
    kubelet: Kubelet = Kubelet()
    block_devices: tuple[BlockDevice, ...] = ()
    instance_store_policy: Literal["RAID0"] | None = None
    zones: tuple[Zone, ...] = ()  # Of its subnets. Empty means the catalog's own zones.
    reservations: tuple[Reservation, ...] = ()
    ready: bool = True  # A class that is not ready offers nothing.
    selectors: Selectors = Selectors()
    launch: LaunchSettings = LaunchSettings()
    unsupported: tuple[str, ...] = ()  # Fields that are set, and that no launch can honour.
    deleting: bool = False
    further: FurtherSettings = FurtherSettings()

    def settings_hash(self) -> str:
        """Changes when nodes must be replaced, unless for a selector or a further setting."""
        launch = msgspec.structs.replace(self.launch, ip_prefix_count=None)
        disks = (self.block_devices, self.instance_store_policy)
        settings = (self.ami_family, self.kubelet, disks, launch)
        return digest(settings)

    def has_settings(self, settings_hash: str) -> bool:
        """Whether that is the class's hash, in whatever order its block devices were listed."""
        if settings_hash == self.settings_hash():
            return True
        can_reorder = 1 < len(self.block_devices) <= _MOST_DEVICES_REORDERED
        return can_reorder and settings_hash in _reordered_hashes(msgspec.json.encode(self))


@lru_cache(maxsize=64)
def _reordered_hashes(encoded: bytes) -> frozenset[str]:
    node_class = msgspec.json.decode(encoded, type=NodeClass)
    return frozenset(
        msgspec.structs.replace(node_class, block_devices=order).settings_hash()
        for order in permutations(node_class.block_devices)
    )


def digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def cpu_ranges(cpu_list: str) -> list[range]:
    """Parses a valid list of CPUs such as `0-1,4`, which is how `reservedSystemCPUs` is written."""
    ends = (each.split("-") for each in cpu_list.split(",") if each)
    return [range(int(each[0]), int(each[-1]) + 1) for each in ends]
