"""The settings of a node class that few set-ups need, from the catalog to the launch."""

import json
import tomllib
from base64 import b64decode

import pytest
from msgspec import Raw

from tenon_catalog.service import news
from tenon_cloud.aws.cloud import AwsCloud
from tenon_cloud.aws.control_plane import GivenCluster
from tenon_cloud.ec2.snapshot import bundled_catalog
from tenon_cloud.protocol import LaunchRefused
from tenon_kube.manifests import reader_of
from tenon_manifests.node_classes import node_class_of
from tenon_model import labels
from tenon_model.launch import Choice
from tenon_model.taint import Taint
from tests.support.aws.account import interfaces, read_class
from tests.support.aws.launches import A, B, fleet_of, launch
from tests.support.builders import a_node_class

BOTTLEROCKET = {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}
BOTTLEROCKET_IMAGE = "/aws/service/bottlerocket/aws-k8s-1.33/x86_64/latest/image_id"
EFA = "vpc.amazonaws.com/efa"


async def launched_with(cloud, account, node_class, *choices, **fields):
    """The data of the template that a launch makes, with its user data as text."""
    async with fleet_of(cloud, node_class) as fleet:
        await launch(fleet, *choices, **fields)
    data = account.proxy.sent("ec2:CreateLaunchTemplate")[-1]["LaunchTemplateData"]
    return data | {"UserData": b64decode(data.get("UserData", "")).decode()}


async def types_for(cloud, node_class):
    offered = await cloud.offer("c", node_class, None, ())
    assert offered.status.ready, offered.status.why_not_ready
    return {each.name: each for each in offered.catalog.instance_types}


def planned_types(**spec):
    catalog = bundled_catalog(read_class(a_node_class(**spec)))
    return {each.name: each for each in catalog.instance_types}


async def test_an_archive_that_ends_as_karpenters_example_does_launches(cloud, account):
    head = 'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n'
    given = f"{head}--//\nContent-Type: text/x-shellscript\n\necho hello\n--//\n"
    data = await launched_with(cloud, account, account.node_class(userData=given))
    assert data["UserData"].count("Content-Type") == 3
    assert "\necho hello\n" in data["UserData"]


async def test_bottlerocket_gets_no_unknown_key_and_no_taint_of_its_user_data(cloud, account):
    account.publish(BOTTLEROCKET_IMAGE)
    given = """
        [settings.kubernetes]
        kube-api-qbs = 30
        registry-qps = 20
        node-taints = {mine = ["a:NoSchedule"]}
    """
    node_class = account.node_class(userData=given, **BOTTLEROCKET)
    data = await launched_with(cloud, account, node_class, taints=(Taint("web", "NoSchedule"),))
    settings = tomllib.loads(data["UserData"])["settings"]["kubernetes"]
    assert (settings["registry-qps"], "kube-api-qbs" in settings) == (20, False)
    assert sorted(settings["node-taints"]) == ["karpenter.sh/unregistered", "web"]
    offered = await cloud.offer("c", node_class, None, ())
    misspelt, taints = news(None, offered)
    assert (misspelt.reason, taints.reason) == ("SettingIgnored", "SettingIgnored")
    assert "kube-api-qbs is left out" in misspelt.message
    assert "kube-api-qps" in misspelt.message
    assert "node-taints is left out" in taints.message
    assert list(news(offered, offered)) == []


@pytest.mark.parametrize(("version", "names_folders"), [("1.45.0", True), ("1.46.0", False)])
async def test_a_recent_bottlerocket_chooses_what_goes_on_the_instance_store(
    cloud, account, version, names_folders
):
    name = f"bottlerocket-aws-k8s-1.33-x86_64-v{version}-{account.name}"
    account.gaps.parameters[BOTTLEROCKET_IMAGE] = account.add_image(name)
    node_class = account.node_class(instanceStorePolicy="RAID0", **BOTTLEROCKET)
    data = await launched_with(cloud, account, node_class)
    [mount] = tomllib.loads(data["UserData"])["settings"]["bootstrap-commands"].values()
    assert ("--dirs" in mount["commands"][1]) == names_folders


async def test_further_kubelet_fields_reach_al2023_and_size_its_nodes(cloud, account):
    kubelet = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1,2,1", "registryPullQPS": 0}
    kubelet |= {"memorySwap": {"swapBehavior": "NoSwap"}, "systemReserved": {"cpu": "100m"}}
    node_class = account.node_class(kubelet=kubelet)
    types = await types_for(cloud, node_class)
    assert types["m5.xlarge"].allocatable["cpu"] == 1000
    assert "m5.large" not in types  # It has no CPU 2.
    data = await launched_with(cloud, account, node_class, Choice("m5.xlarge", "on-demand", (A,)))
    for line in (
        *("cpuManagerPolicy: static", "reservedSystemCPUs: '0-1,2,1'", "registryPullQPS: 0"),
        *("swapBehavior: NoSwap", "kubeReservedCgroup: ''", "systemReservedCgroup: ''"),
    ):
        assert f" {line}\n" in data["UserData"]


def test_a_node_that_does_not_isolate_local_storage_has_none_to_request():
    kind = planned_types(kubelet={"localStorageCapacityIsolation": False})["m5.large"]
    assert kind.allocatable["ephemeral-storage"] == 0


def test_a_field_that_only_the_api_server_knows_is_unsupported():
    text = json.dumps(a_node_class(kubelet={"newField": 1}, newSetting={})).encode()
    seen = reader_of("EC2NodeClass")(Raw(text))
    assert node_class_of(seen.manifest).unsupported == ("spec.kubelet.newField", "spec.newSetting")


async def test_a_custom_class_of_an_ipv6_cluster_gets_ipv6_addresses(cloud, account):
    known = {name: account.cluster[name] for name in ("endpoint", "certificateAuthority")}
    account.gaps.cluster = known | {"kubernetesNetworkConfig": {"serviceIpv6Cidr": "fd00::/108"}}
    node_class = account.node_class(
        amiFamily="Custom", amiSelectorTerms=[{"id": account.image}], ipPrefixCount=1
    )
    [interface] = (await launched_with(cloud, account, node_class))["NetworkInterfaces"]
    assert (interface["PrimaryIpv6"], interface["Ipv6PrefixCount"]) == (True, 1)
    for code, warnings in (("ResourceNotFoundException", 0), ("AccessDeniedException", 1)):
        account.proxy.fail("eks:DescribeCluster", code)
        status = (await cloud.offer("c", node_class, None, ())).status
        assert (status.ready, len(status.warnings)) == (True, warnings)


@pytest.mark.parametrize(("given", "sent"), [("disabled", None), ("enabled", "enabled")])
async def test_ipv6_metadata_is_mentioned_only_to_enable_it(cloud, account, given, sent):
    node_class = account.node_class(metadataOptions={"httpProtocolIPv6": given})
    data = await launched_with(cloud, account, node_class)
    assert data["MetadataOptions"].get("HttpProtocolIpv6") == sent


async def test_a_given_endpoint_and_authority_replace_those_of_eks(account):
    given = GivenCluster("https://api.shop.example", "TVkg\nQ0E=")
    cloud = AwsCloud(account.region, account.name, given=given)
    text = (await launched_with(cloud, account, account.node_class()))["UserData"]
    await cloud.close()
    assert "apiServerEndpoint: https://api.shop.example\n" in text
    assert "certificateAuthority: TVkgQ0E=\n" in text


async def test_a_class_launches_its_own_interfaces_and_plans_by_them(cloud, account):
    spec = interfaces((0, 1, "efa-only"), (0, 0, "interface"))
    node_class = account.node_class(connectionTracking={"udpTimeout": 40}, ipPrefixCount=1, **spec)
    [kind] = (await types_for(cloud, node_class)).values()
    assert (kind.name, kind.capacity[EFA]) == ("c5n.18xlarge", 1000)
    assert kind.capacity["pods"] == (14 * 49 + 2) * 1000  # One of its 15 has no addresses.
    data = await launched_with(cloud, account, node_class, Choice(kind.name, "on-demand", (A,)))
    tracked = {"ConnectionTrackingSpecification": {"UdpTimeout": 40}, "Ipv4PrefixCount": 1}
    assert data["NetworkInterfaces"] == [
        {"DeviceIndex": 0, "Groups": [account.group]} | tracked,
        {"DeviceIndex": 1, "Groups": [account.group], "InterfaceType": "efa-only"},
    ]


def test_a_plan_has_only_the_types_with_the_hardware_that_the_class_needs():
    types = planned_types(**interfaces((0, 0, "interface"), (1, 1, "efa-only"), (2, 1, "efa-only")))
    assert types["p5.48xlarge"].capacity[EFA] == 2000
    assert "c5n.18xlarge" not in types
    assert EFA not in planned_types(**interfaces((0, 0, "interface")))["c5n.18xlarge"].capacity
    assert {"m4.large", "m5.large"} & planned_types(connectionTracking={}).keys() == {"m5.large"}


async def test_enclaves_narrow_the_types_and_are_asked_for(cloud, account):
    node_class = account.node_class(enclaveOptions={"enabled": True})
    assert "m5.large" not in await types_for(cloud, node_class)
    data = await launched_with(cloud, account, node_class, Choice("m5.xlarge", "on-demand", (A,)))
    assert data["EnclaveOptions"] == {"Enabled": True}


async def test_nested_virtualization_narrows_the_types_and_is_asked_for(cloud, account):
    account.gaps.processor_features["m5.large"] = ["nested-virtualization"]
    node_class = account.node_class(cpuOptions={"nestedVirtualization": "enabled"})
    assert list(await types_for(cloud, node_class)) == ["m5.large"]
    await launched_with(cloud, account, node_class)
    parameter = b"&LaunchTemplateData.CpuOptions.NestedVirtualization=enabled"
    assert any(parameter in each for each in account.proxy.bodies)


def placement_group(account, strategy):
    group = {"GroupId": "pg-1", "GroupName": "mine", "State": "available", "Strategy": strategy}
    account.gaps.placement_groups.append(group)
    return account.node_class(placementGroupSelector={"name": "mine"})


async def test_a_cluster_placement_group_keeps_nodes_in_the_zone_of_its_first(cloud, account):
    node_class = placement_group(account, "cluster")
    kind = (await types_for(cloud, node_class))["m5.large"]
    assert kind.labels[labels.PLACEMENT_GROUP_ID] == "pg-1"
    assert {each.zone for each in kind.offerings} == {A, B}
    data = await launched_with(cloud, account, node_class, Choice("m5.large", "on-demand", (B,)))
    assert data["Placement"] == {"GroupId": "pg-1"}
    assert {each.zone for each in (await types_for(cloud, node_class))["m5.large"].offerings} == {B}
    elsewhere = account.node_class(
        placementGroupSelector={"id": "pg-1"}, subnetSelectorTerms=[{"id": account.subnets["a"]}]
    )
    status = (await cloud.offer("c", elsewhere, None, ())).status
    assert status.why_not_ready == f"placement group pg-1 is in {B}, where no subnet is selected"


async def test_a_node_launches_in_the_partition_that_its_label_names(cloud, account):
    third = {labels.PLACEMENT_PARTITION: "3"}
    data = await launched_with(cloud, account, placement_group(account, "partition"), labels=third)
    assert data["Placement"] == {"GroupId": "pg-1", "PartitionNumber": 3}
    async with fleet_of(cloud, account.node_class()) as fleet:
        with pytest.raises(LaunchRefused, match="needs a partition placement group"):
            await launch(fleet, labels=third)


async def test_a_missing_placement_group_holds_the_class_not_ready(cloud, account):
    node_class = account.node_class(placementGroupSelector={"name": "absent"})
    status = (await cloud.offer("c", node_class, None, ())).status
    assert status.why_not_ready == "spec.placementGroupSelector selects nothing"
