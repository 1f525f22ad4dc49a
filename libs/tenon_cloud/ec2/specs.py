"""The hardware of EC2 instance types, as DescribeInstanceTypes reports it."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec import Struct

ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_STRATEGIES = ("cluster", "partition", "spread")
# High-memory families put their size before the generation: `u-6tb1` is category u, generation 1.
_FAMILY = re.compile(r"(?P<category>[a-z]+)(?:-[0-9]+tb)?(?P<generation>[0-9]+)")


class Device(Struct, frozen=True, gc=False, omit_defaults=True):
    """An instance type's GPUs or accelerators, which are all of one model."""

    name: str
    maker: str
    count: int
    memory_mib: int = 0  # Of each device.
    neuron_cores: int = 0  # Of each device.


class InstanceSpec(Struct, frozen=True, gc=False, omit_defaults=True):
    """One instance type's hardware, independent of any node class."""

    name: str
    vcpus: int
    memory_mib: int
    cpu_maker: str
    clock_mhz: int
    interfaces: int  # On the default network card, the only one that the VPC CNI uses.
    addresses: int  # IPv4 addresses for each interface.
    arch: str = "amd64"
    hypervisor: str = "nitro"  # Empty on metal.
    network_mbps: int = 0
    efas: int = 0
    encrypts_in_transit: bool = False
    enclaves: bool = False
    ebs_mbps: int = 0  # Zero unless the type is EBS-optimized by default.
    ebs_attachments: int = 0  # Zero if unknown.
    ebs_shared: bool = False  # Whether each further network interface takes one of those.
    disk_gb: int = 0  # All instance store volumes together.
    disk_is_nvme: bool = False
    gpu: Device | None = None
    accelerator: Device | None = None
    spot: bool = True
    other_cards: tuple[int, ...] = ()  # How many interfaces each further network card takes.
    ena: bool = True
    nested_virtualization: bool = False
    placement_strategies: tuple[str, ...] = _STRATEGIES

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def category(self) -> str:
        """The letters before the generation. Empty if the name is not of the usual form."""
        return _name_parts(self.family)[0]

    @property
    def generation(self) -> int:
        return _name_parts(self.family)[1]


@cache
def _name_parts(family: str) -> tuple[str, int]:
    parts = _FAMILY.match(family)
    return (parts["category"], int(parts["generation"])) if parts else ("", 0)


def read_spec(description: Mapping[str, Any]) -> InstanceSpec | None:
    """Parses one item of DescribeInstanceTypes. Returns None for an unsupported architecture."""
    processor, network = description["ProcessorInfo"], description["NetworkInfo"]
    supported = processor["SupportedArchitectures"]
    arch = next((ARCHITECTURES[name] for name in supported if name in ARCHITECTURES), None)
    if arch is None:
        return None
    cards = {card["NetworkCardIndex"]: card for card in network["NetworkCards"]}
    ebs, disks = description.get("EbsInfo", {}), description.get("InstanceStorageInfo", {})
    optimized = ebs.get("EbsOptimizedSupport") == "default"
    strategies = tuple(
        sorted(description.get("PlacementGroupInfo", {}).get("SupportedStrategies", ()))
    )
    hypervisor = description.get("Hypervisor", "")
    return InstanceSpec(
        name=description["InstanceType"],
        vcpus=description["VCpuInfo"]["DefaultVCpus"],
        memory_mib=description["MemoryInfo"]["SizeInMiB"],
        cpu_maker=processor.get("Manufacturer", ""),
        clock_mhz=round(processor.get("SustainedClockSpeedInGhz", 0) * 1000),
        interfaces=cards[network["DefaultNetworkCardIndex"]]["MaximumNetworkInterfaces"],
        addresses=network["Ipv4AddressesPerInterface"],
        arch=arch,
        hypervisor=hypervisor,
        network_mbps=_network_mbps(network),
        efas=network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        encrypts_in_transit=network.get("EncryptionInTransitSupported", False),
        enclaves=description.get("NitroEnclavesSupport") == "supported",
        ebs_mbps=ebs.get("EbsOptimizedInfo", {}).get("MaximumBandwidthInMbps", 0) * optimized,
        ebs_attachments=ebs.get("MaximumEbsAttachments", 0),
        # EC2 calls Xen's limit shared too, but there the interfaces do not count against it.
        ebs_shared=ebs.get("AttachmentLimitType") == "shared" and hypervisor != "xen",
        disk_gb=disks.get("TotalSizeInGB", 0),
        disk_is_nvme=disks.get("NvmeSupport", "unsupported") != "unsupported",
        gpu=_device(description.get("GpuInfo", {}).get("Gpus")),
        accelerator=_device(
            description.get("NeuronInfo", {}).get("NeuronDevices")
            or description.get("InferenceAcceleratorInfo", {}).get("Accelerators")
        ),
        spot="spot" in description["SupportedUsageClasses"],
        other_cards=tuple(cards[each]["MaximumNetworkInterfaces"] for each in sorted(cards)[1:]),
        ena=network.get("EnaSupport") != "unsupported",
        nested_virtualization="nested-virtualization" in processor.get("SupportedFeatures", ()),
        # Only the default itself is left out when a spec is written.
        placement_strategies=_STRATEGIES if strategies == _STRATEGIES else strategies,
    )


def _network_mbps(network: Mapping[str, Any]) -> int:
    cards = network["NetworkCards"]
    gigabits: float = sum(card.get("BaselineBandwidthInGbps", 0) for card in cards)
    # Several cards may share one link, and then each reports the whole of it.
    whole = re.fullmatch(r"([0-9]+) Gigabit", network.get("NetworkPerformance", ""))
    if whole and len(cards) > 1:
        gigabits = min(gigabits, int(whole[1]))
    return round(gigabits * 1000)


def _device(models: list[Mapping[str, Any]] | None) -> Device | None:
    if not models:
        return None
    model = models[0]
    return Device(
        name=model["Name"],
        maker=model.get("Manufacturer", "AWS"),  # Neuron devices name none.
        count=model["Count"],
        memory_mib=model.get("MemoryInfo", {}).get("SizeInMiB", 0),
        neuron_cores=model.get("CoreInfo", {}).get("Count", 0),
    )
