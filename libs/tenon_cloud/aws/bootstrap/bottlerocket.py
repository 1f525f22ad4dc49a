"""Bottlerocket: TOML. The user's settings stay, unless Tenon sets them or they would do harm."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

import tomli_w

from tenon_cloud.aws.bootstrap.bottlerocket_keys import KUBERNETES_KEYS
from tenon_cloud.aws.bootstrap.node import BadUserData, NodeSetup
from tenon_manifests.errors import excerpt, suggestion

_SETTINGS = {
    "maxPods": "max-pods",
    "clusterDNS": "cluster-dns-ip",
    "kubeReserved": "kube-reserved",
    "systemReserved": "system-reserved",
    "evictionHard": "eviction-hard",
    "evictionSoft": "eviction-soft",
    "evictionSoftGracePeriod": "eviction-soft-grace-period",
    "evictionMaxPodGracePeriod": "eviction-max-pod-grace-period",
    "imageGCHighThresholdPercent": "image-gc-high-threshold-percent",
    "imageGCLowThresholdPercent": "image-gc-low-threshold-percent",
    "cpuCFSQuota": "cpu-cfs-quota-enforced",
}
_STORAGE = ["apiclient", "ephemeral-storage"]
_FOLDERS = ["/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]
_FIRST_TO_CHOOSE_FOLDERS = (1, 46)
_PASSED_ON = KUBERNETES_KEYS - {"node-taints"}


def render(setup: NodeSetup) -> str:
    given, _ = _read(setup.node_class.launch.user_data)
    settings: dict[str, Any] = {"kubernetes": _kubernetes(setup)}
    if setup.node_class.instance_store_policy == "RAID0":
        settings["bootstrap-commands"] = {"000-mount-instance-storage": _mount(setup.image_name)}
    merged = _merged(given, {"settings": settings})
    merged["settings"]["kubernetes"].setdefault("cluster-dns-ip", setup.dns_address)
    return tomli_w.dumps(merged)


def ignored(user_data: str) -> Iterator[str]:
    """Yields a message for each of the user's settings that `render` leaves out."""
    for key in _read(user_data)[1]:
        why = f"Bottlerocket has no such key{suggestion(key, KUBERNETES_KEYS)}"
        if key == "node-taints":
            why = "nodes get only their NodePool's taints"
        yield f"spec.userData: settings.kubernetes.{excerpt(key, 63)} is left out: {why}"


def _read(user_data: str) -> tuple[dict[str, Any], list[str]]:
    """Returns the settings to pass on, and the keys that were taken out of them."""
    try:
        given = tomllib.loads(user_data)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadUserData(
            f"spec.userData is not the TOML that Bottlerocket reads: {error}"
        ) from None
    given = _merged(given, {"settings": {"kubernetes": {}}})
    kubernetes = given["settings"]["kubernetes"]
    left_out = [key for key in kubernetes if key not in _PASSED_ON]
    for key in left_out:
        del kubernetes[key]
    return given, left_out


def _mount(image_name: str) -> dict[str, Any]:
    """Puts the instance store under the folders that the image chooses, if it is able to."""
    version = re.search(r"^bottlerocket-.*-v([0-9]+)\.([0-9]+)\.", image_name)
    can_choose = version and tuple(map(int, version.groups())) >= _FIRST_TO_CHOOSE_FOLDERS
    folders = [] if can_choose else ["--dirs", *_FOLDERS]
    commands = [[*_STORAGE, "init"], [*_STORAGE, "bind", *folders]]
    return {"commands": commands, "mode": "always", "essential": True}


def _kubernetes(setup: NodeSetup) -> dict[str, Any]:
    taints: dict[str, list[str]] = {}
    for taint in setup.taints:
        taints.setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    return {
        "cluster-name": setup.cluster.name,
        "api-server": setup.cluster.endpoint,
        "cluster-certificate": setup.cluster.certificate_authority,
        "node-labels": setup.kubelet_labels,
        "node-taints": taints,
    } | {_SETTINGS[name]: value for name, value in setup.kubelet_config().items()}


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = under | over
    for key, value in over.items():
        if isinstance(value, dict):
            if not isinstance(beneath := under.get(key, {}), dict):
                raise BadUserData(f"spec.userData: {key} must be a table")
            merged[key] = _merged(beneath, value)
    return dict(sorted(merged.items()))
