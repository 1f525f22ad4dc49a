"""The rules in the EC2NodeClass CRD.

Planning needs no role and no selector, so they may be left out here. A cloud that needs them
reports such a class as not ready.
"""

import re
from collections.abc import Sequence
from typing import get_args

import msgspec

from tenon_manifests.durations import parse_duration
from tenon_manifests.errors import quoted
from tenon_manifests.node_classes import FAMILY_OF_ALIAS, threshold_of
from tenon_manifests.objects import karpenter
from tenon_manifests.validation.bounds import count_problems, pattern_problems, range_problems
from tenon_manifests.validation.names import Problems, bad_choice
from tenon_manifests.validation.resources import negative_problems
from tenon_model import labels
from tenon_model.node_class import AmiFamily, cpu_ranges
from tenon_model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY

_RESERVABLE = (CPU, MEMORY, EPHEMERAL_STORAGE, "pid")
_SIGNALS = (
    *("memory.available", "nodefs.available", "nodefs.inodesFree"),
    *("imagefs.available", "imagefs.inodesFree", "pid.available"),
)
_VOLUME_TYPES = ("standard", "io1", "io2", "gp2", "sc1", "st1", "gp3")
_SWITCH = ("enabled", "disabled")
_INTERFACE_TYPES = ("interface", "efa-only")
_CPU_RANGE = r"[0-9]{1,4}(-[0-9]{1,4})?"
_CPU_LIST = rf"{_CPU_RANGE}(,{_CPU_RANGE}){{,255}}"
_RESTRICTED_TAGS = (
    labels.POOL,
    labels.NODE_CLASS,
    "karpenter.sh/nodeclaim",
    "eks:eks-cluster-name",
)
_RESTRICTED_TAG_PREFIXES = ("kubernetes.io/cluster", "tenon.sh/")


def node_class_problems(node_class: karpenter.EC2NodeClass) -> Problems:
    spec = node_class.spec
    if spec.ami_family and spec.ami_family not in get_args(AmiFamily):
        yield bad_choice("spec.amiFamily", spec.ami_family, get_args(AmiFamily))
    for index, term in enumerate(spec.ami_selector_terms):
        if term.alias:
            yield from _alias_problems(f"spec.amiSelectorTerms[{index}].alias", term.alias, spec)
    if spec.instance_store_policy not in ("", "RAID0"):
        yield bad_choice("spec.instanceStorePolicy", spec.instance_store_policy, ["RAID0"])
    yield from _selector_problems(spec)
    yield from _disk_problems("spec.blockDeviceMappings", spec.block_device_mappings)
    yield from _launch_problems(spec)
    yield from _hardware_problems(spec)
    yield from _interface_problems("spec.networkInterfaces", spec.network_interfaces)
    yield from _metadata_problems("spec.metadataOptions", spec.metadata_options)
    yield from _kubelet_problems("spec.kubelet", spec.kubelet)
    yield from _eviction_problems("spec.kubelet", spec.kubelet)


def _alias_problems(at: str, alias: str, spec: karpenter.EC2NodeClassSpec) -> Problems:
    family, _, version = alias.partition("@")
    if not version:
        yield f"{at}: {quoted(alias)} must be family@version, such as al2023@latest"
    elif family not in FAMILY_OF_ALIAS:
        yield bad_choice(at, family, FAMILY_OF_ALIAS)
    elif spec.ami_family not in ("", "Custom", FAMILY_OF_ALIAS[family]):
        yield f"spec.amiFamily: must be {FAMILY_OF_ALIAS[family]} or Custom with this alias"
    elif family.startswith("windows") and version != "latest":
        yield f"{at}: a Windows alias may only have the version latest"
    if len(spec.ami_selector_terms) > 1:
        yield f"{at}: an alias cannot be combined with other amiSelectorTerms"


def _kubelet_problems(at: str, kubelet: karpenter.Kubelet) -> Problems:
    for field, count in (("maxPods", kubelet.max_pods), ("podsPerCore", kubelet.pods_per_core)):
        if count is not None and count < 0:
            yield f"{at}.{field}: must be greater than or equal to 0"
    reserved = {"kubeReserved": kubelet.kube_reserved, "systemReserved": kubelet.system_reserved}
    for field, amounts in reserved.items():
        yield from negative_problems(f"{at}.{field}", amounts)
        for name in amounts:
            if name not in _RESERVABLE:
                yield bad_choice(f"{at}.{field}", name, _RESERVABLE)
    high, low = kubelet.image_gc_high, kubelet.image_gc_low
    yield from range_problems(f"{at}.imageGCHighThresholdPercent", high, 0, 100)
    yield from range_problems(f"{at}.imageGCLowThresholdPercent", low, 0, 100)
    if high is not None and low is not None and high <= low:
        yield f"{at}: imageGCHighThresholdPercent must be greater than imageGCLowThresholdPercent"
    cpus = kubelet.reservedSystemCPUs
    if cpus and not (re.fullmatch(_CPU_LIST, cpus) and all(cpu_ranges(cpus))):
        yield f"{at}.reservedSystemCPUs: {quoted(cpus)} is not a list of CPUs such as 0-1,4"


def _eviction_problems(at: str, kubelet: karpenter.Kubelet) -> Problems:
    evictions = {"evictionHard": kubelet.eviction_hard, "evictionSoft": kubelet.eviction_soft}
    for field, levels in evictions.items():
        for signal, level in levels.items():
            if signal not in _SIGNALS:
                yield bad_choice(f"{at}.{field}", signal, _SIGNALS)
            elif threshold_of(level) is None:
                yield f"{at}.{field}.{signal}: {quoted(level)} is not a quantity or a percentage"
    periods = kubelet.eviction_soft_grace_period
    for signal in sorted(periods.keys() ^ kubelet.eviction_soft.keys()):
        yield f"{at}: {quoted(signal)} must be in both evictionSoft and evictionSoftGracePeriod"
    for period in periods.values():
        try:
            parse_duration(period)
        except ValueError:
            yield f"{at}.evictionSoftGracePeriod: {quoted(period)} is not a duration such as 1m30s"


def _selector_problems(spec: karpenter.EC2NodeClassSpec) -> Problems:
    reservations = spec.capacity_reservation_selector_terms
    at = "spec.capacityReservationSelectorTerms"
    yield from _term_problems("spec.subnetSelectorTerms", spec.subnet_selector_terms, "subnet")
    yield from _term_problems(
        "spec.securityGroupSelectorTerms", spec.security_group_selector_terms, "sg", "name"
    )
    yield from _term_problems("spec.amiSelectorTerms", spec.ami_selector_terms, "ami", "alias")
    yield from _term_problems(at, reservations, "cr")
    for index, term in enumerate(reservations):
        here, criteria = f"{at}[{index}]", term.instance_match_criteria
        owner = term.owner_id or None
        yield from pattern_problems(f"{here}.ownerID", owner, "[0-9]{12}", "an account's 12 digits")
        if criteria not in ("", "open", "targeted"):
            yield bad_choice(f"{here}.instanceMatchCriteria", criteria, ("open", "targeted"))


def _term_problems(
    at: str, terms: Sequence[karpenter.SubnetTerm], id_prefix: str, exclusive: str = ""
) -> Problems:
    yield from count_problems(at, len(terms), 30)
    for index, term in enumerate(terms):
        here, given = f"{at}[{index}]", msgspec.to_builtins(term).keys()
        if not given - {"owner", "ownerID"}:
            fields = (each for each in term.__struct_encode_fields__ if "owner" not in each)
            yield f"{here}: expected at least one of {', '.join(fields)}"
        for field in ("id", exclusive):
            if field in given and len(given) > 1:
                yield f"{here}: {field} cannot be combined with other fields in one term"
        # A line break is ruled out first, so that a long ID cannot make the match backtrack.
        pattern = rf"(?!.*\n).*{id_prefix}-[0-9a-z].*"
        expected = f"an ID such as {id_prefix}-0a1b2c3d"
        yield from pattern_problems(f"{here}.id", term.id or None, pattern, expected)
        yield from count_problems(f"{here}.tags", len(term.tags), 20)
        if not all(key and value for key, value in term.tags.items()):
            yield f"{here}.tags: empty tag keys or values are not supported"


def _disk_problems(at: str, mappings: Sequence[karpenter.BlockDeviceMapping]) -> Problems:
    yield from count_problems(at, len(mappings), 50)
    if sum(each.root_volume for each in mappings) > 1:
        yield f"{at}: only one may have rootVolume"
    for index, mapping in enumerate(mappings):
        here, disk = f"{at}[{index}].ebs", mapping.ebs
        size, rate = disk.volume_size, disk.volume_initialization_rate
        expected = "a whole number of Gi or Ti"
        yield from pattern_problems(f"{here}.volumeSize", size, r"[1-9][0-9]*[GT]i?", expected)
        yield from range_problems(f"{here}.volumeInitializationRate", rate, 100, 300)
        if disk != karpenter.Disk() and not (size or disk.snapshot_id):
            yield f"{here}: snapshotID or volumeSize must be defined"
        if rate is not None and not disk.snapshot_id:
            yield f"{here}: snapshotID must be set with volumeInitializationRate"
        if disk.volume_type is not None and disk.volume_type not in _VOLUME_TYPES:
            yield bad_choice(f"{here}.volumeType", disk.volume_type, _VOLUME_TYPES)


def _launch_problems(spec: karpenter.EC2NodeClassSpec) -> Problems:
    if spec.role and spec.instance_profile:
        yield "spec: must have exactly one of role and instanceProfile"
    if spec.ami_selector_terms and not (spec.ami_family or spec.ami_selector_terms[0].alias):
        yield "spec.amiFamily: is required when amiSelectorTerms has no alias"
    if spec.ip_prefix_count is not None and spec.ip_prefix_count < 0:
        yield "spec.ipPrefixCount: must be greater than or equal to 0"
    for key in spec.tags:
        if not key:
            yield "spec.tags: empty tag keys are not supported"
        elif key in _RESTRICTED_TAGS or key.startswith(_RESTRICTED_TAG_PREFIXES):
            yield f"spec.tags: {quoted(key)} is restricted"


def _hardware_problems(spec: karpenter.EC2NodeClassSpec) -> Problems:
    nested = spec.cpu_options.nested_virtualization if spec.cpu_options else None
    if nested is not None and nested not in _SWITCH:
        yield bad_choice("spec.cpuOptions.nestedVirtualization", nested, _SWITCH)
    if idle := spec.connection_tracking:
        at = "spec.connectionTracking"
        established = idle.tcp_established_timeout
        yield from range_problems(f"{at}.tcpEstablishedTimeout", established, 60, 432_000)
        yield from range_problems(f"{at}.udpStreamTimeout", idle.udp_stream_timeout, 60, 180)
        yield from range_problems(f"{at}.udpTimeout", idle.udp_timeout, 30, 60)
    if group := spec.placement_group_selector:
        at = "spec.placementGroupSelector"
        if bool(group.id) == bool(group.name):
            yield f"{at}: must have exactly one of name and id"
        expected = "an ID such as pg-0a1b2c3d"
        yield from pattern_problems(f"{at}.id", group.id or None, "pg-[0-9a-z]+", expected)


def _interface_problems(at: str, interfaces: Sequence[karpenter.NetworkInterface]) -> Problems:
    yield from count_problems(at, len(interfaces), 150)
    types: dict[tuple[int, int], str] = {}
    for index, each in enumerate(interfaces):
        here, place = f"{at}[{index}]", (each.network_card_index, each.device_index)
        if each.interface_type not in _INTERFACE_TYPES:
            yield bad_choice(f"{here}.interfaceType", each.interface_type, _INTERFACE_TYPES)
        if min(place) < 0:
            yield f"{here}: networkCardIndex and deviceIndex must be greater than or equal to 0"
        if place in types:
            yield f"{here}: an earlier interface has the same networkCardIndex and deviceIndex"
        types[place] = each.interface_type
    if interfaces and types.get((0, 0)) != "interface":
        yield f"{at}: must have the primary interface, of type interface, at device 0 of card 0"
    efa_cards = [card for (card, _), kind in types.items() if kind == "efa-only"]
    if len(set(efa_cards)) < len(efa_cards):
        yield f"{at}: a network card can have only one efa-only interface"


def _metadata_problems(at: str, options: karpenter.MetadataOptions) -> Problems:
    for field, value, choices in (
        ("httpEndpoint", options.http_endpoint, _SWITCH),
        ("httpProtocolIPv6", options.http_protocol_ipv6, _SWITCH),
        ("httpTokens", options.http_tokens, ("required", "optional")),
    ):
        if value not in choices:
            yield bad_choice(f"{at}.{field}", value, choices)
    hops = options.http_put_response_hop_limit
    yield from range_problems(f"{at}.httpPutResponseHopLimit", hops, 1, 64)
