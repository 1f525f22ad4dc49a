"""A node class's image, kubelet settings and disks decide what its nodes hold."""

import pytest

from tenon_cloud.ec2.snapshot import bundled_catalog
from tenon_model.catalog import DEFAULT_OPTIONS, CatalogOptions
from tenon_model.node_class import BlockDevice, Kubelet, NodeClass, Threshold
from tenon_model.quantity import MEBIBYTE, ONE, parse_quantity, parse_resources

CUSTOM_NETWORKING = CatalogOptions(reserved_enis=1)


def a_type(name="m5.large", options=DEFAULT_OPTIONS, **settings):
    catalog = bundled_catalog(NodeClass("default", **settings), options=options)
    return next(kind for kind in catalog.instance_types if kind.name == name)


def disk(device, size, **more):
    return BlockDevice(device, parse_quantity(size), **more)


def hard(signal, **level):
    return Kubelet(eviction_hard={signal: Threshold(**level)})


# An m5.large has 2 vCPUs, 7577Mi of visible memory and addresses for 29 pods.
KUBELET_CASES = {
    "defaults": ("AL2023", Kubelet(), {"cpu": "1930m", "memory": "6903Mi", "pods": "29"}),
    "AL2023 reserves by interfaces": (
        "AL2023",
        Kubelet(max_pods=110),
        {"pods": "110", "memory": "6903Mi"},
    ),
    "Bottlerocket reserves by maxPods": (
        "Bottlerocket",
        Kubelet(max_pods=110),
        {"pods": "110", "memory": "6012Mi"},
    ),
    "no pods at all": ("AL2023", Kubelet(max_pods=0), {"pods": "0"}),
    "podsPerCore lowers": ("AL2023", Kubelet(pods_per_core=5), {"pods": "10"}),
    "podsPerCore never raises": ("AL2023", Kubelet(max_pods=8, pods_per_core=5), {"pods": "8"}),
    "podsPerCore of zero is off": ("AL2023", Kubelet(pods_per_core=0), {"pods": "29"}),
    "Bottlerocket ignores podsPerCore": ("Bottlerocket", Kubelet(pods_per_core=5), {"pods": "29"}),
    "Windows": (
        "Windows2022",
        Kubelet(),
        {"pods": "110", "memory": "6012Mi", "vpc.amazonaws.com/PrivateIPv4Address": "9"},
    ),
    "kubeReserved replaces only what it names": (
        "AL2023",
        Kubelet(kube_reserved=parse_resources({"cpu": "200m"})),
        {"cpu": "1800m", "memory": "6903Mi"},
    ),
    "systemReserved adds": (
        "AL2023",
        Kubelet(system_reserved=parse_resources({"cpu": "100m", "ephemeral-storage": "2Gi"})),
        {"cpu": "1830m", "ephemeral-storage": "15Gi"},
    ),
    "a reservation above capacity leaves nothing": (
        "AL2023",
        Kubelet(system_reserved=parse_resources({"memory": "1Ti"})),
        {"memory": "0"},
    ),
    "hard eviction as an amount": (
        "AL2023",
        hard("memory.available", amount=parse_quantity("500Mi")),
        {"memory": "6503Mi"},
    ),
    "hard eviction as a share": (
        "AL2023",
        hard("nodefs.available", percent=25),
        {"ephemeral-storage": "14Gi", "memory": "6903Mi"},
    ),
    "100% turns a signal off": (
        "AL2023",
        hard("memory.available", percent=100),
        {"memory": "7003Mi"},
    ),
    "soft eviction takes nothing": (
        "AL2023",
        Kubelet(eviction_soft={"memory.available": Threshold(percent=20)}),
        {"memory": "6903Mi"},
    ),
}


@pytest.mark.parametrize(("family", "kubelet", "wanted"), KUBELET_CASES.values(), ids=KUBELET_CASES)
def test_allocatable_follows_the_kubelet_settings(family, kubelet, wanted):
    allocatable = a_type(ami_family=family, kubelet=kubelet).allocatable
    assert {name: allocatable[name] for name in wanted} == parse_resources(wanted)


TWO_DISKS = (disk("/dev/xvda", "30Gi"), disk("/dev/xvdb", "100Gi"))


@pytest.mark.parametrize(
    ("family", "devices", "size"),
    [
        ("AL2023", (), "20Gi"),
        ("Windows2019", (), "50Gi"),
        ("AL2023", TWO_DISKS, "30Gi"),
        ("Bottlerocket", TWO_DISKS, "100Gi"),
        ("Bottlerocket", TWO_DISKS[:1], "20Gi"),
        ("Custom", TWO_DISKS, "100Gi"),
        ("AL2023", (*TWO_DISKS, disk("/dev/xvdc", "7Gi", root_volume=True)), "7Gi"),
        ("AL2023", (BlockDevice("/dev/xvda"),), "20Gi"),
    ],
)
def test_ephemeral_storage_is_the_disk_that_the_kubelet_uses(family, devices, size):
    kind = a_type(ami_family=family, block_devices=devices)
    assert kind.capacity["ephemeral-storage"] == parse_quantity(size)


@pytest.mark.parametrize(("name", "size"), [("m5d.4xlarge", "600G"), ("m5.large", "20Gi")])
def test_raid0_uses_the_instance_store_of_a_type_that_has_one(name, size):
    kind = a_type(name, instance_store_policy="RAID0")
    assert kind.capacity["ephemeral-storage"] == parse_quantity(size)


@pytest.mark.parametrize(
    ("name", "settings", "limit"),
    [
        ("m5.large", {}, 25),
        ("m5.large", {"options": CUSTOM_NETWORKING}, 24),
        ("m7i.large", {"options": CUSTOM_NETWORKING}, 31),
        ("m4.large", {}, 39),
        ("m7i.large", {}, 31),
        ("m7i.large", {"ami_family": "Bottlerocket"}, 30),
        ("m7i.large", {"block_devices": (*TWO_DISKS, disk("/dev/xvdc", "1Gi"))}, 29),
    ],
)
def test_a_nodes_own_disks_and_shared_interfaces_count_against_its_ebs_attachments(
    name, settings, limit
):
    assert a_type(name, **settings).attach_limits == {"ebs.csi.aws.com": limit}


@pytest.mark.parametrize(
    ("reserved", "settings", "pods", "pods_reserved_for"),
    [
        (1, {}, 20, 29),
        (1, {"ami_family": "Bottlerocket"}, 20, 20),
        (1, {"kubelet": Kubelet(max_pods=110)}, 110, 29),
        (3, {}, 0, 29),
    ],
)
def test_a_reserved_interface_gives_pods_no_address(reserved, settings, pods, pods_reserved_for):
    kind = a_type(options=CatalogOptions(reserved_enis=reserved), **settings)
    assert kind.allocatable["pods"] == pods * ONE
    assert kind.allocatable["memory"] == (7577 - 355 - 11 * pods_reserved_for) * MEBIBYTE


@pytest.mark.parametrize(("share", "mib"), [(0, 8192), (0.05, 7782), (0.125, 7168)])
def test_the_memory_overhead_comes_off_capacity(share, mib):
    kind = a_type(options=CatalogOptions(vm_memory_overhead=share))
    assert kind.capacity["memory"] == mib * MEBIBYTE


# As pkg/aws/vpc/limits.go of AWS's VPC resource controller has them.
BRANCH_INTERFACES = {
    "c7g.medium": 4,
    "c5.large": 9,
    "c5.xlarge": 18,
    "c5.2xlarge": 38,
    "c5.12xlarge": 54,
    "c5.metal": 107,
    "c7g.12xlarge": 54,
    "c7a.8xlarge": 84,
    "c7a.12xlarge": 114,
    "c7i-flex.large": 3,
    "c7i-flex.8xlarge": 54,
    "g5.xlarge": 4,
    "g6e.24xlarge": 102,
    "t3.large": 0,
    "c3.large": 0,
    "i4i.large": 0,
    "u-6tb1.56xlarge": 0,
    "hpc7g.4xlarge": 0,
}


def test_each_type_has_its_own_room_for_pods_with_security_groups():
    resource = "vpc.amazonaws.com/pod-eni"
    found = {name: a_type(name).allocatable.get(resource, 0) / ONE for name in BRANCH_INTERFACES}
    assert found == BRANCH_INTERFACES
    assert resource not in a_type(ami_family="Windows2022").allocatable
