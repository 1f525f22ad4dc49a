"""Builds a launch template's content: all of an instance's settings but its type and subnet."""

from base64 import b64encode
from typing import NamedTuple

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Json, without_none
from tenon_cloud.aws.bootstrap.node import BadUserData, NodeSetup
from tenon_cloud.aws.bootstrap.user_data import user_data
from tenon_cloud.aws.selectors import CAPACITY_BLOCK
from tenon_cloud.ec2.ami_families import TRAITS
from tenon_cloud.registration import registration
from tenon_model import labels
from tenon_model.class_status import ClassStatus
from tenon_model.launch import LaunchRequest
from tenon_model.node_class import BlockDevice, NetworkInterface, NodeClass
from tenon_model.quantity import GIBIBYTE
from tenon_model.tenancy import tenancy_of

_BOTTLEROCKET_SYSTEM_GIB = 4
_PARTITIONS = tuple("1234567")


class Variant(NamedTuple):
    """What differs among the templates of one request."""

    image: str
    max_pods: int
    efas: int
    capacity_type: str
    reservation_id: str | None
    is_block: bool


def template_data(
    owner: tags.Owner,
    request: LaunchRequest,
    node_class: NodeClass,
    status: ClassStatus,
    variant: Variant,
) -> Json:
    """Builds the `LaunchTemplateData` of one variant. Raises `BadUserData`."""
    launch, metadata = node_class.launch, node_class.launch.metadata_options
    known, taints = registration(
        request.labels, request.taints, variant.capacity_type, launch.user_data
    )
    image_name = next((each.name for each in status.images if each.id == variant.image), "")
    setup = NodeSetup(node_class, status.control_plane, known, taints, variant.max_pods, image_name)
    nested = node_class.further.nested_virtualization
    tagged = ["network-interface"]
    if variant.capacity_type == labels.SPOT:
        tagged.append("spot-instances-request")
    data = {
        "ImageId": variant.image,
        "IamInstanceProfile": {"Name": status.instance_profile},
        "UserData": b64encode(user_data(setup)).decode() or None,
        "BlockDeviceMappings": [_mapping(each) for each in _disks(node_class)] or None,
        "NetworkInterfaces": _interfaces(node_class, status, variant.efas),
        "Monitoring": {"Enabled": launch.detailed_monitoring},
        "Placement": _placement(request, status) or None,
        "CpuOptions": {"NestedVirtualization": nested} if nested else None,
        "EnclaveOptions": {"Enabled": True} if node_class.further.enclaves else None,
        "MetadataOptions": {
            "HttpEndpoint": metadata.endpoint,
            # It is disabled by default, and the isolated regions refuse the field.
            **({"HttpProtocolIpv6": "enabled"} if metadata.ipv6 == "enabled" else {}),
            "HttpPutResponseHopLimit": metadata.hop_limit,
            "HttpTokens": metadata.tokens,
            "InstanceMetadataTags": "disabled",  # EC2 refuses keys with a slash otherwise.
        },
        "CapacityReservationSpecification": _reservation(variant),
        "InstanceMarketOptions": {"MarketType": CAPACITY_BLOCK} if variant.is_block else None,
        "TagSpecifications": tags.specifications(
            owner.pool_tags(node_class, request.pool), *tagged
        ),
    }
    return without_none(data)


def _disks(node_class: NodeClass) -> list[BlockDevice]:
    traits = TRAITS[node_class.ami_family]
    if node_class.block_devices or traits.data_device is None:
        return list(node_class.block_devices)
    sizes = {traits.data_device: traits.data_gib}
    if node_class.ami_family == "Bottlerocket":
        sizes["/dev/xvda"] = _BOTTLEROCKET_SYSTEM_GIB
    return [
        BlockDevice(name, gib * GIBIBYTE, volume_type="gp3", encrypted=True)
        for name, gib in sorted(sizes.items())
    ]


def _mapping(disk: BlockDevice) -> Json:
    volume = {
        "VolumeSize": disk.volume_size and -(-disk.volume_size // GIBIBYTE),
        "VolumeType": disk.volume_type,
        "Iops": disk.iops,
        "Throughput": disk.throughput,
        "Encrypted": disk.encrypted,
        "KmsKeyId": disk.kms_key_id,
        "SnapshotId": disk.snapshot_id,
        "DeleteOnTermination": disk.delete_on_termination,
        "VolumeInitializationRate": disk.initialization_rate,
    }
    return without_none(
        {"DeviceName": disk.device_name or None, "Ebs": without_none(volume) or None}
    )


def _placement(request: LaunchRequest, status: ClassStatus) -> Json:
    group, partition = status.placement_group, request.labels.get(labels.PLACEMENT_PARTITION)
    if partition and not (group and group.strategy == "partition" and partition in _PARTITIONS):
        raise BadUserData(
            f"{labels.PLACEMENT_PARTITION}={partition} needs a partition placement group, "
            "and a number from 1 to 7"
        )
    placement = {
        "Tenancy": "dedicated" if tenancy_of(request.labels) == labels.DEDICATED else None,
        "GroupId": group.id if group else None,
        "PartitionNumber": int(partition) if partition else None,
    }
    return without_none(placement)


def _interfaces(node_class: NodeClass, status: ClassStatus, efas: int) -> list[Json]:
    """Lists the class's own interfaces, or else an EFA on each of `efas` cards, or a plain one."""
    for_efas = [NetworkInterface(card, min(card, 1), "efa") for card in range(efas)]
    interfaces = node_class.further.interfaces or for_efas or [NetworkInterface()]
    primary, *others = (_interface(each, node_class, status) for each in interfaces)
    launch = node_class.launch
    is_ipv6 = status.control_plane is not None and ":" in status.control_plane.service_cidr
    addresses = {
        "AssociatePublicIpAddress": launch.public_ip,
        "Ipv6PrefixCount" if is_ipv6 else "Ipv4PrefixCount": launch.ip_prefix_count or None,
    } | ({"Ipv6AddressCount": 1, "PrimaryIpv6": True} if is_ipv6 else {})
    return [primary | without_none(addresses), *others]


def _interface(interface: NetworkInterface, node_class: NodeClass, status: ClassStatus) -> Json:
    tracking = None
    if (idle := node_class.further.connection_tracking) and interface.type != "efa-only":
        timeouts = {
            "TcpEstablishedTimeout": idle.tcp_established,
            "UdpStreamTimeout": idle.udp_stream,
            "UdpTimeout": idle.udp,
        }
        tracking = without_none(timeouts) or None
    fields = {
        "NetworkCardIndex": interface.card or None,
        "DeviceIndex": interface.device,
        "InterfaceType": None if interface.type == "interface" else interface.type,
        "Groups": [each.id for each in status.security_groups],
        "ConnectionTrackingSpecification": tracking,
    }
    return without_none(fields)


def _reservation(variant: Variant) -> Json | None:
    if variant.capacity_type == labels.SPOT:
        return None
    # Do not use up an open reservation that the class did not select.
    if variant.reservation_id is None:
        return {"CapacityReservationPreference": "none"}
    target = {"CapacityReservationTarget": {"CapacityReservationId": variant.reservation_id}}
    only = {"CapacityReservationPreference": "capacity-reservations-only"}
    return target if variant.is_block else target | only
