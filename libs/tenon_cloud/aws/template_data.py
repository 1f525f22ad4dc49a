"""Builds a launch template's content: all of an instance's settings but its type and subnet."""

from base64 import b64encode
from typing import NamedTuple

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Json, without_none
from tenon_cloud.aws.bootstrap.node import NodeSetup
from tenon_cloud.aws.bootstrap.user_data import user_data
from tenon_cloud.aws.selectors import CAPACITY_BLOCK
from tenon_cloud.ec2.ami_families import TRAITS
from tenon_cloud.registration import registration
from tenon_model import labels
from tenon_model.class_status import ClassStatus
from tenon_model.launch import LaunchRequest
from tenon_model.node_class import BlockDevice, NodeClass
from tenon_model.quantity import GIBIBYTE

_BOTTLEROCKET_SYSTEM_GIB = 4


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
    setup = NodeSetup(node_class, status.control_plane, known, taints, variant.max_pods)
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
        "MetadataOptions": {
            "HttpEndpoint": metadata.endpoint,
            "HttpProtocolIpv6": metadata.ipv6,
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


def _interfaces(node_class: NodeClass, status: ClassStatus, efas: int) -> list[Json]:
    launch = node_class.launch
    is_ipv6 = status.control_plane is not None and ":" in status.control_plane.service_cidr
    first = {
        "DeviceIndex": 0,
        "Groups": [each.id for each in status.security_groups],
        "InterfaceType": "efa" if efas else None,
        "AssociatePublicIpAddress": launch.public_ip,
        "Ipv6PrefixCount" if is_ipv6 else "Ipv4PrefixCount": launch.ip_prefix_count or None,
    } | ({"Ipv6AddressCount": 1, "PrimaryIpv6": True} if is_ipv6 else {})
    further = {"DeviceIndex": 1, "Groups": first["Groups"], "InterfaceType": "efa"}
    return [without_none(first), *(further | {"NetworkCardIndex": i} for i in range(1, efas))]


def _reservation(variant: Variant) -> Json | None:
    if variant.capacity_type == labels.SPOT:
        return None
    # Do not use up an open reservation that the class did not select.
    if variant.reservation_id is None:
        return {"CapacityReservationPreference": "none"}
    target = {"CapacityReservationTarget": {"CapacityReservationId": variant.reservation_id}}
    only = {"CapacityReservationPreference": "capacity-reservations-only"}
    return target if variant.is_block else target | only
