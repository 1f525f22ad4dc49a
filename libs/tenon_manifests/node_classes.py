"""Converts an EC2NodeClass to the model's `NodeClass`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from tenon_manifests.decoding import field_of
from tenon_manifests.objects import karpenter
from tenon_manifests.objects.base import status_of
from tenon_manifests.objects.kubelet import FurtherKubelet
from tenon_model.catalog import Zone
from tenon_model.labels import UNKNOWN_FIELDS
from tenon_model.node_class import (
    AmiFamily,
    BlockDevice,
    ConnectionTracking,
    FurtherSettings,
    Kubelet,
    LaunchSettings,
    MetadataOptions,
    NetworkInterface,
    NodeClass,
    Reservation,
    Selectors,
    Term,
    Threshold,
)
from tenon_model.quantity import QuantityError, parse_quantity, parse_resources

_FAMILIES: dict[str, AmiFamily] = {each: each for each in get_args(AmiFamily)}
FAMILY_OF_ALIAS = {each.lower(): each for each in _FAMILIES.values() if each != "Custom"}
# With Custom, the user data must give the kubelet these, like all of its settings.
_WITH_FURTHER_KUBELET = ("AL2023", "Custom")


def node_class_of(node_class: karpenter.EC2NodeClass) -> NodeClass:
    spec, status = node_class.spec, node_class.status
    zones = {each.zone: each.zone_id or None for each in status.subnets if each.zone}
    return NodeClass(
        name=node_class.metadata.name,
        ami_family=_family(spec),
        kubelet=_kubelet(spec.kubelet),
        block_devices=tuple(map(_block_device, spec.block_device_mappings)),
        instance_store_policy="RAID0" if spec.instance_store_policy else None,
        zones=tuple(Zone(name, zones[name]) for name in sorted(zones)),
        reservations=tuple(map(_reservation, status.capacity_reservations)),
        ready=not node_class.is_deleting and status_of(status.conditions, "Ready") != "False",
        selectors=_selectors(spec),
        launch=_launch_settings(spec),
        unsupported=(*_unknown_fields(node_class), *unsupported_fields(spec)),
        deleting=node_class.is_deleting,
        further=_further_settings(spec),
    )


def noting_unknown_fields(
    node_class: karpenter.EC2NodeClass, warnings: Sequence[str]
) -> karpenter.EC2NodeClass:
    """Records the spec's unknown fields in an annotation, since decoding has dropped them.

    Each may be a setting of a later Karpenter, without which a node must not be launched.
    """
    metadata = node_class.metadata
    annotations = {key: each for key, each in metadata.annotations.items() if key != UNKNOWN_FIELDS}
    if unknown := [field_of(each) for each in warnings if each.startswith("spec.")]:
        annotations[UNKNOWN_FIELDS] = ",".join(unknown)
    return replace(node_class, metadata=replace(metadata, annotations=annotations))


def _unknown_fields(node_class: karpenter.EC2NodeClass) -> list[str]:
    noted = node_class.metadata.annotations.get(UNKNOWN_FIELDS)
    return noted.split(",") if noted else []


def unsupported_fields(spec: karpenter.EC2NodeClassSpec) -> list[str]:
    """Lists the fields that Tenon knows, but that the class's AMI family cannot be given."""
    if (family := _family(spec)) in _WITH_FURTHER_KUBELET:
        return []
    return [f"spec.kubelet.{each} on {family}" for each in _further_kubelet(spec.kubelet)]


def threshold_of(level: str) -> Threshold | None:
    """Parses an eviction threshold. Returns None unless it is a quantity or a percentage."""
    if re.fullmatch(r"([0-9]{1,2}(\.[0-9]{1,9})?|100(\.0{1,9})?)%", level):
        return Threshold(percent=float(level[:-1]))
    try:
        amount = parse_quantity(level)
    except QuantityError:
        return None
    return Threshold(amount) if amount >= 0 else None


def _thresholds(levels: Mapping[str, str]) -> dict[str, Threshold]:
    return {signal: each for signal, level in levels.items() if (each := threshold_of(level))}


def _family(spec: karpenter.EC2NodeClassSpec) -> AmiFamily:
    alias = next((each.alias for each in spec.ami_selector_terms if each.alias), "")
    return _FAMILIES.get(spec.ami_family) or FAMILY_OF_ALIAS.get(alias.partition("@")[0], "AL2023")


def _kubelet(kubelet: karpenter.Kubelet) -> Kubelet:
    return Kubelet(
        max_pods=kubelet.max_pods,
        pods_per_core=kubelet.pods_per_core,
        kube_reserved=parse_resources(kubelet.kube_reserved),
        system_reserved=parse_resources(kubelet.system_reserved),
        eviction_hard=_thresholds(kubelet.eviction_hard),
        eviction_soft=_thresholds(kubelet.eviction_soft),
        eviction_soft_grace_period=kubelet.eviction_soft_grace_period,
        eviction_max_pod_grace_period=kubelet.eviction_max_pod_grace_period,
        image_gc_high_percent=kubelet.image_gc_high,
        image_gc_low_percent=kubelet.image_gc_low,
        cpu_cfs_quota=kubelet.cpu_cfs_quota,
        cluster_dns=kubelet.cluster_dns,
    )


def _block_device(mapping: karpenter.BlockDeviceMapping) -> BlockDevice:
    disk = mapping.ebs
    return BlockDevice(
        device_name=mapping.device_name,
        volume_size=parse_quantity(disk.volume_size) if disk.volume_size else None,
        root_volume=mapping.root_volume,
        volume_type=disk.volume_type,
        iops=disk.iops,
        throughput=disk.throughput,
        encrypted=disk.encrypted,
        kms_key_id=disk.kms_key_id,
        snapshot_id=disk.snapshot_id,
        delete_on_termination=disk.delete_on_termination,
        initialization_rate=disk.volume_initialization_rate,
    )


def _selectors(spec: karpenter.EC2NodeClassSpec) -> Selectors:
    group = spec.placement_group_selector
    return Selectors(
        subnets=tuple(Term(each.id, tags=each.tags) for each in spec.subnet_selector_terms),
        security_groups=tuple(
            Term(each.id, each.name, tags=each.tags) for each in spec.security_group_selector_terms
        ),
        images=tuple(
            Term(each.id, each.name, each.owner, each.tags, each.alias, each.ssm_parameter)
            for each in spec.ami_selector_terms
        ),
        reservations=tuple(
            Term(each.id, "", each.owner_id, each.tags, match_criteria=each.instance_match_criteria)
            for each in spec.capacity_reservation_selector_terms
        ),
        placement_group=Term(group.id, group.name) if group else None,
    )


def _launch_settings(spec: karpenter.EC2NodeClassSpec) -> LaunchSettings:
    metadata = spec.metadata_options
    return LaunchSettings(
        role=spec.role,
        instance_profile=spec.instance_profile,
        user_data=spec.user_data,
        tags=spec.tags,
        metadata_options=MetadataOptions(
            endpoint=metadata.http_endpoint,
            ipv6=metadata.http_protocol_ipv6,
            hop_limit=metadata.http_put_response_hop_limit,
            tokens=metadata.http_tokens,
        ),
        detailed_monitoring=spec.detailed_monitoring,
        public_ip=spec.associate_public_ip,
        ip_prefix_count=spec.ip_prefix_count,
        context=spec.context,
    )


def _further_settings(spec: karpenter.EC2NodeClassSpec) -> FurtherSettings:
    timeouts = spec.connection_tracking
    tracking = ConnectionTracking(*msgspec.structs.astuple(timeouts)) if timeouts else None
    interfaces = sorted(map(msgspec.structs.astuple, spec.network_interfaces))
    return FurtherSettings(
        kubelet=_further_kubelet(spec.kubelet) if _family(spec) in _WITH_FURTHER_KUBELET else {},
        interfaces=tuple(NetworkInterface(*each) for each in interfaces),
        connection_tracking=tracking,
        nested_virtualization=spec.cpu_options.nested_virtualization if spec.cpu_options else None,
        enclaves=spec.enclave_options.enabled,
    )


def _further_kubelet(kubelet: karpenter.Kubelet) -> dict[str, Any]:
    """Returns plain JSON, so that a class equals itself once it has been stored and read back."""
    written = msgspec.json.decode(msgspec.json.encode(kubelet))
    return {name: written[name] for name in FurtherKubelet.__struct_fields__ if name in written}


def _reservation(each: karpenter.CapacityReservation) -> Reservation:
    return Reservation(
        id=each.id,
        instance_type=each.instance_type,
        zone=each.availability_zone,
        count=max(each.available_instance_count, 0),
        type=each.reservation_type,
        state=each.state,
    )
