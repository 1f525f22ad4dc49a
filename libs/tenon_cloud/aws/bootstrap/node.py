"""The node settings that every AMI family's user data is rendered from."""

from collections.abc import Mapping
from ipaddress import ip_network
from typing import Any

from msgspec import Struct

from tenon_cloud.registration import kubelet_labels
from tenon_manifests.validation.names import EFFECTS, is_label_key, is_label_value
from tenon_model.class_status import ControlPlane
from tenon_model.labels import Labels
from tenon_model.node_class import NodeClass, Threshold
from tenon_model.quantity import MEMORY, format_quantity, format_resources
from tenon_model.taint import Taint


class BadUserData(ValueError):
    """Valid user data cannot be built from the node class and the node's settings."""


class NodeSetup(Struct, frozen=True):
    """What a node needs in order to join: its cluster, labels, taints and kubelet settings."""

    node_class: NodeClass
    control_plane: ControlPlane | None  # Only the Custom family can do without.
    labels: Labels
    taints: tuple[Taint, ...]
    max_pods: int
    image_name: str = ""

    def __post_init__(self) -> None:
        """Labels and taints end up on a command line, so only Kubernetes' syntax gets through."""
        for key, value in (*self.labels.items(), *((t.key, t.value) for t in self.taints)):
            if not (is_label_key(key) and is_label_value(value)):
                raise BadUserData(f"{key!r}={value!r} is not a valid label or taint")
        for taint in self.taints:
            if taint.effect not in EFFECTS:
                raise BadUserData(f"{taint.effect!r} is not a taint effect")

    @property
    def cluster(self) -> ControlPlane:
        assert self.control_plane is not None
        return self.control_plane

    @property
    def dns_address(self) -> str:
        """The address of cluster DNS on EKS. Without it, an image may assume a default range."""
        return str(ip_network(self.cluster.service_cidr, strict=False)[10])

    @property
    def kubelet_labels(self) -> Labels:
        return kubelet_labels(self.labels)

    def kubelet_config(self) -> dict[str, Any]:
        """Returns the kubelet settings that are set, under their KubeletConfiguration names."""
        kubelet = self.node_class.kubelet
        config = {
            "maxPods": self.max_pods,  # The planned value, which includes `podsPerCore`.
            "clusterDNS": list(kubelet.cluster_dns),
            "kubeReserved": format_resources(kubelet.kube_reserved),
            "systemReserved": format_resources(kubelet.system_reserved),
            "evictionHard": _levels(kubelet.eviction_hard),
            "evictionSoft": _levels(kubelet.eviction_soft),
            "evictionSoftGracePeriod": kubelet.eviction_soft_grace_period,
            "evictionMaxPodGracePeriod": kubelet.eviction_max_pod_grace_period,
            "imageGCHighThresholdPercent": kubelet.image_gc_high_percent,
            "imageGCLowThresholdPercent": kubelet.image_gc_low_percent,
            "cpuCFSQuota": kubelet.cpu_cfs_quota,
        }
        return {name: value for name, value in config.items() if value not in (None, {}, [])}


def pairs(mapping: Mapping[str, str], sign: str = "=") -> str:
    return ",".join(f"{key}{sign}{value}" for key, value in sorted(mapping.items()))


def _levels(thresholds: Mapping[str, Threshold]) -> dict[str, str]:
    return {signal: _level(signal, each) for signal, each in thresholds.items()}


def _level(signal: str, threshold: Threshold) -> str:
    if threshold.percent is not None:
        return f"{threshold.percent:g}%"
    is_count = signal == "pid.available" or signal.endswith("inodesFree")
    return format_quantity(threshold.amount, "" if is_count else MEMORY)
