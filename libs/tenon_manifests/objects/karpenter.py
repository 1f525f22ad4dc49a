"""Karpenter's kinds. A field that a CRD requires is None where the object leaves it out."""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

from msgspec import field

from tenon_manifests.objects.base import (
    ANYTHING,
    Condition,
    Expression,
    Int32,
    Int64,
    Object,
    Part,
    Quantities,
    Quantity,
    Resources,
    Taint,
)
from tenon_manifests.objects.kubelet import FurtherKubelet
from tenon_model.labels import Labels

NEVER = "Never"


class PoolExpression(Expression, frozen=True):
    min_values: Int64 | None = None


class NodeClassRef(Part, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""


class NodeTemplateSpec(Part, frozen=True):
    node_class_ref: NodeClassRef | None = None
    requirements: tuple[PoolExpression, ...] | None = None
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    expire_after: str = "720h"
    termination_grace_period: str | None = None


class NodeTemplateMetadata(Part, frozen=True):
    labels: Labels = {}
    annotations: dict[str, str] = {}


class NodeTemplate(Part, frozen=True):
    metadata: NodeTemplateMetadata = NodeTemplateMetadata()
    spec: NodeTemplateSpec = NodeTemplateSpec()


class Budget(Part, frozen=True):
    nodes: str = "10%"
    reasons: tuple[str, ...] = ()
    schedule: str | None = None
    duration: str | None = None


class Disruption(Part, frozen=True):
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str | None = None
    budgets: tuple[Budget, ...] = (Budget(),)


class NodePoolSpec(Part, frozen=True):
    template: NodeTemplate = NodeTemplate()
    disruption: Disruption = Disruption(consolidate_after="0s")
    limits: Quantities = {}
    weight: Int32 | None = None
    replicas: Int64 | None = None


class NodePool(Object, frozen=True):
    spec: NodePoolSpec = NodePoolSpec()


class NodeClaimSpec(NodeTemplateSpec, frozen=True):
    resources: Resources = Resources()


class NodeClaimStatus(Part, frozen=True):
    unread = ANYTHING

    node_name: str = ""
    provider_id: str = field(default="", name="providerID")
    capacity: Quantities = {}
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()


class NodeClaim(Object, frozen=True):
    spec: NodeClaimSpec = NodeClaimSpec()
    status: NodeClaimStatus = NodeClaimStatus()


class NodeOverlaySpec(Part, frozen=True):
    requirements: tuple[Expression, ...] | None = None
    weight: Int32 | None = None
    price: str | None = None
    price_adjustment: str | None = None
    capacity: Quantities = {}


class NodeOverlay(Object, frozen=True):
    spec: NodeOverlaySpec = NodeOverlaySpec()


class Kubelet(FurtherKubelet, frozen=True):
    max_pods: Int32 | None = None
    pods_per_core: Int32 | None = None
    kube_reserved: Quantities = {}
    system_reserved: Quantities = {}
    eviction_hard: dict[str, str] = {}
    eviction_soft: dict[str, str] = {}
    eviction_soft_grace_period: dict[str, str] = {}
    eviction_max_pod_grace_period: Int32 | None = None
    image_gc_high: Int32 | None = field(default=None, name="imageGCHighThresholdPercent")
    image_gc_low: Int32 | None = field(default=None, name="imageGCLowThresholdPercent")
    cpu_cfs_quota: bool | None = field(default=None, name="cpuCFSQuota")
    cluster_dns: tuple[str, ...] = field(default=(), name="clusterDNS")


class Disk(Part, frozen=True):
    volume_size: Quantity | None = None
    volume_type: str | None = None
    iops: Int64 | None = None
    throughput: Int64 | None = None
    encrypted: bool | None = None
    kms_key_id: str | None = field(default=None, name="kmsKeyID")
    snapshot_id: str | None = field(default=None, name="snapshotID")
    delete_on_termination: bool | None = None
    volume_initialization_rate: Int32 | None = None


class BlockDeviceMapping(Part, frozen=True):
    device_name: str = ""
    ebs: Disk = Disk()
    root_volume: bool = False


class SubnetTerm(Part, frozen=True):
    id: str = ""
    tags: dict[str, str] = {}


class SecurityGroupTerm(SubnetTerm, frozen=True):
    name: str = ""


class ImageTerm(SecurityGroupTerm, frozen=True):
    alias: str = ""
    owner: str = ""
    ssm_parameter: str = ""


class ReservationTerm(SubnetTerm, frozen=True):
    owner_id: str = field(default="", name="ownerID")
    instance_match_criteria: str = ""


class MetadataOptions(Part, frozen=True):
    http_endpoint: str = "enabled"
    http_protocol_ipv6: str = field(default="disabled", name="httpProtocolIPv6")
    http_put_response_hop_limit: Int64 = 1
    http_tokens: str = "required"


class EnclaveOptions(Part, frozen=True):
    enabled: bool = False


class ConnectionTracking(Part, frozen=True):
    tcp_established_timeout: Int32 | None = None
    udp_stream_timeout: Int32 | None = None
    udp_timeout: Int32 | None = None


class CpuOptions(Part, frozen=True):
    nested_virtualization: str | None = None


class NetworkInterface(Part, frozen=True):
    network_card_index: Int32 = 0
    device_index: Int32 = 0
    interface_type: str = ""


class PlacementGroupSelector(Part, frozen=True):
    id: str = ""
    name: str = ""


class EC2NodeClassSpec(Part, frozen=True):
    ami_family: str = ""
    ami_selector_terms: tuple[ImageTerm, ...] = ()
    subnet_selector_terms: tuple[SubnetTerm, ...] = ()
    security_group_selector_terms: tuple[SecurityGroupTerm, ...] = ()
    capacity_reservation_selector_terms: tuple[ReservationTerm, ...] = ()
    role: str = ""
    instance_profile: str = ""
    user_data: str = ""
    tags: dict[str, str] = {}
    kubelet: Kubelet = Kubelet()
    block_device_mappings: tuple[BlockDeviceMapping, ...] = ()
    instance_store_policy: str = ""
    metadata_options: MetadataOptions = MetadataOptions()
    detailed_monitoring: bool = False
    associate_public_ip: bool | None = field(default=None, name="associatePublicIPAddress")
    ip_prefix_count: Int32 | None = None
    context: str = ""
    connection_tracking: ConnectionTracking | None = None
    cpu_options: CpuOptions | None = None
    enclave_options: EnclaveOptions = EnclaveOptions()
    network_interfaces: tuple[NetworkInterface, ...] = ()
    placement_group_selector: PlacementGroupSelector | None = None


class Subnet(Part, frozen=True):
    unread = ANYTHING

    zone: str = ""
    zone_id: str = field(default="", name="zoneID")


class CapacityReservation(Part, frozen=True):
    unread = ANYTHING

    id: str = ""
    instance_type: str = ""
    availability_zone: str = ""
    available_instance_count: Int32 = 1
    reservation_type: str = "default"
    state: str = "active"


class EC2NodeClassStatus(Part, frozen=True):
    unread = ANYTHING

    subnets: tuple[Subnet, ...] = ()
    capacity_reservations: tuple[CapacityReservation, ...] = ()
    conditions: tuple[Condition, ...] = ()


class EC2NodeClass(Object, frozen=True):
    spec: EC2NodeClassSpec = EC2NodeClassSpec()
    status: EC2NodeClassStatus = EC2NodeClassStatus()
