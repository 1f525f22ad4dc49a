"""Computes a node's capacity and allocatable resources from its instance type and node class."""

import math

from tenon_cloud.ec2.ami_families import TRAITS
from tenon_cloud.ec2.branch_interfaces import branch_interfaces
from tenon_cloud.ec2.specs import InstanceSpec
from tenon_model.catalog import CatalogOptions
from tenon_model.node_class import NodeClass, Threshold, cpu_ranges
from tenon_model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    GIBIBYTE,
    MEBIBYTE,
    MEMORY,
    ONE,
    PODS,
    Resources,
    add_to,
)

EBS_DRIVER = "ebs.csi.aws.com"
EFA = "vpc.amazonaws.com/efa"
POD_ENI = "vpc.amazonaws.com/pod-eni"

_GPU_RESOURCES = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}
_GRAVITON_RESERVED_MIB = 64
_HARD_EVICTION = {
    MEMORY: ("memory.available", Threshold(amount=100 * MEBIBYTE)),
    EPHEMERAL_STORAGE: ("nodefs.available", Threshold(percent=10)),
}


def capacity_of(spec: InstanceSpec, node_class: NodeClass, options: CatalogOptions) -> Resources:
    counts = {
        CPU: spec.vcpus,
        PODS: _max_pods(spec, node_class, options),
        **_devices(spec, node_class),
    }
    if TRAITS[node_class.ami_family].windows_build:
        counts["vpc.amazonaws.com/PrivateIPv4Address"] = spec.addresses - 1
    elif branches := branch_interfaces(spec):
        counts[POD_ENI] = branches
    counts_storage = node_class.further.kubelet.get("localStorageCapacityIsolation", True)
    return {name: count * ONE for name, count in counts.items()} | {
        MEMORY: _visible_memory(spec, options.vm_memory_overhead),
        EPHEMERAL_STORAGE: _data_disk(spec, node_class) if counts_storage else 0,
    }


def allocatable_of(spec: InstanceSpec, node_class: NodeClass, capacity: Resources) -> Resources:
    """Subtracts kube-reserved, system-reserved and the hard eviction thresholds from capacity."""
    kubelet = node_class.kubelet
    withheld = _default_kube_reserved(spec, node_class, capacity) | kubelet.kube_reserved
    add_to(withheld, kubelet.system_reserved)
    if cpus := node_class.further.kubelet.get("reservedSystemCPUs"):  # It replaces both.
        withheld[CPU] = len(set().union(*cpu_ranges(cpus))) * ONE
    for name, (signal, default) in _HARD_EVICTION.items():
        withheld[name] += _level(kubelet.eviction_hard.get(signal, default), capacity[name])
    return {name: max(0, amount - withheld.get(name, 0)) for name, amount in capacity.items()}


def attach_limits_of(
    spec: InstanceSpec, node_class: NodeClass, options: CatalogOptions
) -> dict[str, int]:
    """Returns how many EBS volumes pods can attach, beyond the node's own disks and interfaces."""
    if not spec.ebs_attachments:
        return {}
    own = max(len(node_class.block_devices), TRAITS[node_class.ami_family].volumes)
    if spec.ebs_shared:
        # EC2's limit allows for the first interface. The VPC CNI has attached a spare one by the
        # time that the EBS driver counts them and tells the scheduler what is left.
        own += min(1 + options.reserved_enis, spec.interfaces - 1)
    return {EBS_DRIVER: max(0, spec.ebs_attachments - own)}


def _visible_memory(spec: InstanceSpec, overhead: float) -> int:
    mib = spec.memory_mib - (_GRAVITON_RESERVED_MIB if spec.arch == "arm64" else 0)
    # Without the rounding, a float's last digit could cost a whole MiB.
    return (mib - math.ceil(round(mib * overhead, 6))) * MEBIBYTE


def _efa_only_on_first_card(node_class: NodeClass) -> int:
    return sum(each.type == "efa-only" and not each.card for each in node_class.further.interfaces)


def _addressable_pods(spec: InstanceSpec, taken: int = 0) -> int:
    usable = spec.interfaces - taken
    # An interface keeps one address for itself; the CNI and kube-proxy pods need none.
    return usable * (spec.addresses - 1) + 2 if usable > 0 else 0


def _max_pods(spec: InstanceSpec, node_class: NodeClass, options: CatalogOptions) -> int:
    traits, kubelet = TRAITS[node_class.ami_family], node_class.kubelet
    pods = kubelet.max_pods
    if pods is None:
        taken = options.reserved_enis + _efa_only_on_first_card(node_class)
        pods = traits.fixed_pods or _addressable_pods(spec, taken)
    if kubelet.pods_per_core and traits.honours_pods_per_core:
        return min(pods, kubelet.pods_per_core * spec.vcpus)
    return pods


def _devices(spec: InstanceSpec, node_class: NodeClass) -> dict[str, int]:
    counts = {}
    if spec.gpu and spec.gpu.maker in _GPU_RESOURCES:
        counts[_GPU_RESOURCES[spec.gpu.maker]] = spec.gpu.count
    if spec.accelerator and spec.accelerator.neuron_cores:
        counts["aws.amazon.com/neuron"] = spec.accelerator.count
        counts["aws.amazon.com/neuroncore"] = spec.accelerator.count * spec.accelerator.neuron_cores
    interfaces = node_class.further.interfaces
    if efas := sum(each.type == "efa-only" for each in interfaces) if interfaces else spec.efas:
        counts[EFA] = efas
    return counts


def _data_disk(spec: InstanceSpec, node_class: NodeClass) -> int:
    """The size of the file system under the kubelet's folder."""
    if node_class.instance_store_policy == "RAID0" and spec.disk_gb:
        return spec.disk_gb * 10**9 * ONE
    traits, devices = TRAITS[node_class.ami_family], node_class.block_devices
    candidates = [device for device in devices if device.root_volume]
    if traits.data_device is None:
        candidates += devices[-1:]
    else:
        candidates += [device for device in devices if device.device_name == traits.data_device]
    return next((d.volume_size for d in candidates if d.volume_size), traits.data_gib * GIBIBYTE)


def _default_kube_reserved(
    spec: InstanceSpec, node_class: NodeClass, capacity: Resources
) -> Resources:
    by_max_pods = TRAITS[node_class.ami_family].reserves_by_max_pods
    pods = capacity[PODS] // ONE if by_max_pods else _addressable_pods(spec)
    # 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
    millicores = sum((60, 10, 5, 5)[: spec.vcpus]) + max(0, spec.vcpus - 4) * 5 // 2
    return {CPU: millicores, MEMORY: (255 + 11 * pods) * MEBIBYTE, EPHEMERAL_STORAGE: GIBIBYTE}


def _level(threshold: Threshold, capacity: int) -> int:
    if threshold.percent is None:
        return threshold.amount
    if threshold.percent == 100:  # The kubelet's way of turning a signal off.
        return 0
    return math.ceil(capacity // ONE * threshold.percent / 100) * ONE
