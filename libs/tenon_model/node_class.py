"""An EC2NodeClass: what its nodes can be, what they hold and how they are launched."""

from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct

from tenon_model.catalog import Zone
from tenon_model.quantity import Resources

AmiFamily = Literal[
    "AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022", "Windows2025"
]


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

    def settings_hash(self) -> str:
        """Changes when nodes must be replaced to follow the class, selectors aside."""
        launch = msgspec.structs.replace(self.launch, ip_prefix_count=None)
        disks = (self.block_devices, self.instance_store_policy)
        settings = (self.ami_family, self.kubelet, disks, launch)
        return sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:16]
