"""How each family of node images sets up the kubelet and its disks."""

from msgspec import Struct

from tenon_model.node_class import AmiFamily


class ImageTraits(Struct, frozen=True):
    """The defaults of an AMI family that affect a node's capacity."""

    data_device: str | None = "/dev/xvda"  # Holds the kubelet's folder. None if unknown.
    data_gib: int = 20  # Its size when the node class gives none.
    volumes: int = 1  # EBS volumes that a node boots with when the node class lists none.
    fixed_pods: int | None = None  # None means as many as the network interfaces can address.
    honours_pods_per_core: bool = True
    # Whether kube-reserved memory follows `maxPods`, and not the network interfaces' limit.
    reserves_by_max_pods: bool = False
    windows_build: str | None = None
    unbootable_families: tuple[str, ...] = ()  # Of instance types.


def _windows(build: str) -> ImageTraits:
    return ImageTraits(
        data_device="/dev/sda1",
        data_gib=50,
        fixed_pods=110,
        reserves_by_max_pods=True,
        windows_build=build,
    )


TRAITS: dict[AmiFamily, ImageTraits] = {
    "AL2": ImageTraits(),
    "AL2023": ImageTraits(unbootable_families=("a1",)),  # It needs Graviton2 or later.
    "Bottlerocket": ImageTraits(
        data_device="/dev/xvdb", volumes=2, honours_pods_per_core=False, reserves_by_max_pods=True
    ),
    "Custom": ImageTraits(data_device=None),
    "Windows2019": _windows("10.0.17763"),
    "Windows2022": _windows("10.0.20348"),
    "Windows2025": _windows("10.0.26100"),
}
