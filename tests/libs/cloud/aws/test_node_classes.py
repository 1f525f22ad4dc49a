import json
from datetime import UTC, datetime, timedelta

import pytest

from tenon_cloud.aws.cloud import AwsCloud
from tenon_cloud.aws.images import alias_parameters
from tenon_cloud.aws.resolving import refusals
from tenon_cloud.protocol import LaunchRefused
from tenon_manifests.reader import read_event
from tenon_model.class_status import class_drift
from tenon_model.node_class import NodeClass
from tests.support.aws.account import AL2023, interfaces, read_class
from tests.support.aws.launches import A, B, fleet_of, launch
from tests.support.builders import a_node_class

MACHINE = {"kubernetes.io/arch": "amd64"}


async def offer(cloud, node_class, last=None):
    return await cloud.offer("c", node_class, last, ())


def ids(items):
    return {each.id for each in items}


async def test_terms_select_their_union_and_a_term_needs_all_of_its_tags(cloud, account):
    tier = f"tier-{account.name}"
    both = account.add_subnet("a", tags={tier: "web", "size": "large"})
    account.add_subnet("b", tags={tier: "web"})
    by_id, named = account.add_subnet("c", tags={}), account.add_security_group("named", {})
    offered = await offer(
        cloud,
        account.node_class(
            subnetSelectorTerms=[{"tags": {tier: "*", "size": "large"}}, {"id": by_id}],
            securityGroupSelectorTerms=[{"name": f"{account.name}-named"}, {"id": account.group}],
        ),
    )
    status = offered.status
    assert (status.ready, status.warnings) == (True, ())
    assert (ids(status.subnets), ids(status.security_groups)) == (
        {both, by_id},
        {named, account.group},
    )
    assert [(each.name, each.id[:7]) for each in offered.catalog.zones] == [
        (A, "use1-az"),
        ("us-east-1c", "use1-az"),
    ]


async def test_an_alias_gives_each_type_the_image_with_its_drivers_or_leaves_it_out(cloud, account):
    nvidia = account.publish(f"{AL2023}/x86_64/nvidia/recommended/image_id")
    arm = account.publish(f"{AL2023}/arm64/standard/recommended/image_id")
    offered = await offer(cloud, account.node_class())
    images = {
        each.name: offered.status.image_for(each.labels).id
        for each in offered.catalog.instance_types
    }
    assert [images[name] for name in ("m5.large", "m6g.large", "g4dn.xlarge")] == [
        *(account.image, arm, nvidia)
    ]
    assert "inf1.xlarge" not in images


@pytest.mark.parametrize(
    ("alias", "parameter"),
    [
        (
            "al2023@v20250704",
            f"{AL2023}/x86_64/neuron/amazon-eks-node-al2023-x86_64-neuron-1.33-v20250704/image_id",
        ),
        ("bottlerocket@latest", "/aws/service/bottlerocket/aws-k8s-1.33/arm64/latest/image_id"),
        (
            "bottlerocket@v1.42.0",
            "/aws/service/bottlerocket/aws-k8s-1.33-nvidia/x86_64/1.42.0/image_id",
        ),
        (
            "windows2022@latest",
            "/aws/service/ami-windows-latest/"
            "Windows_Server-2022-English-Core-EKS_Optimized-1.33/image_id",
        ),
    ],
)
def test_an_alias_names_the_parameters_that_aws_publishes(alias, parameter):
    assert parameter in dict(alias_parameters(alias, "1.33"))


async def test_the_newest_selected_image_that_is_not_deprecated_is_used(cloud, account):
    def image(suffix, year, **fields):
        created = f"{year}-01-01T00:00:00.000Z"
        return account.add_image(f"{account.name}-{suffix}", CreationDate=created, **fields)

    old, new = image("old", 2020, tags=account.discovery), image("new", 2021)
    deprecated = image("deprecated", 2022, DeprecationTime="2023-01-01T00:00:00.000Z")
    parameter = f"/images/{account.name}"
    account.client("ssm").put_parameter(Name=parameter, Value=old, Type="String")
    for terms, expected in [
        ([{"id": each} for each in (old, deprecated, new)], new),
        ([{"id": deprecated}], deprecated),
        ([{"name": f"{account.name}-new"}], new),
        ([{"name": f"{account.name}-new", "owner": "999999999999"}], None),
        ([{"tags": account.discovery}], old),
        ([{"ssmParameter": parameter}], old),
    ]:
        node_class = account.node_class(amiFamily="AL2023", amiSelectorTerms=terms)
        found = (await offer(cloud, node_class)).status.image_for(MACHINE)
        assert (found and found.id) == expected, terms
    by_name = [each for each in account.proxy.sent("ec2:DescribeImages") if "Owners" in each]
    assert by_name[0]["Owners"] == ["self", "amazon"]


async def test_only_reservations_that_nodes_can_use_are_offered(cloud, account):
    soon = datetime.now(UTC) + timedelta(minutes=35)
    usable = account.reserve("m5.large", 3)
    ending = account.reserve("g4dn.xlarge", 1, ReservationType="capacity-block", EndDate=soon)
    account.publish(f"{AL2023}/x86_64/nvidia/recommended/image_id")
    account.reserve("m5.large", 1, State="expired")
    account.reserve("m5.large", 1, InstancePlatform="Windows")
    account.reserve("m5.large", 1, OwnerId="999999999999")
    terms = [{"tags": account.discovery, "ownerID": "123456789012"}, {"id": "cr-0gone"}]
    offered = await offer(cloud, account.node_class(capacityReservationSelectorTerms=terms))
    offerings = (each for kind in offered.catalog.instance_types for each in kind.offerings)
    counts = {each.reservation_id: each.count for each in offerings if each.reservation_id}
    assert counts == {usable: 3, ending: 0}


async def test_a_role_gets_one_profile_and_a_given_profile_needs_no_iam_call(cloud, account):
    given = await offer(cloud, account.node_class(role=None, instanceProfile="mine"))
    assert given.status.instance_profile == "mine"
    assert [name for name, _ in account.proxy.calls if name.startswith("iam:")] == []
    account.proxy.fail("iam:AddRoleToInstanceProfile", "AccessDenied", times=1, status=403)
    statuses = [(await offer(cloud, account.node_class())).status for _ in range(3)]
    assert [each.ready for each in statuses] == [False, True, True]
    profile = account.iam.get_instance_profile(InstanceProfileName=statuses[2].instance_profile)
    assert [each["RoleName"] for each in profile["InstanceProfile"]["Roles"]] == [account.role]
    assert len(account.proxy.sent("iam:CreateInstanceProfile")) == 1


async def test_a_class_that_is_not_ready_launches_nothing_and_says_why(cloud, account):
    for spec, condition, cause in [
        ({"subnetSelectorTerms": [{"id": "subnet-0"}]}, "SubnetsReady", "selects nothing"),
        ({"securityGroupSelectorTerms": [{"name": "x"}]}, "SecurityGroupsReady", "selects nothing"),
        ({"amiSelectorTerms": [{"alias": "al2023@v1"}]}, "AMIsReady", "selects nothing"),
        ({"role": "absent"}, "InstanceProfileReady", "NoSuchEntity"),
        ({"userData": "x" * 16300}, "ValidationSucceeded", "EC2 takes 16,384"),
    ]:
        offered = await offer(cloud, account.node_class(**spec))
        assert [each.type for each in offered.status.conditions if not each.holds] == [condition]
        assert offered.catalog.instance_types == ()
        async with fleet_of(cloud, offered.node_class) as fleet:
            with pytest.raises(LaunchRefused, match=cause):
                await launch(fleet)
    assert account.proxy.sent("ec2:CreateFleet") == []


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"amiSelectorTerms": [{"alias": "al2@latest"}]}, "the AL2 family"),
        ({"amiSelectorTerms": [{"alias": "al2@latest"}], "amiFamily": "Custom"}, "the AL2 family"),
        ({"cpuOptions": {"coreCount": 2}}, "spec.cpuOptions.coreCount is not supported"),
        ({"licenseConfigurations": []}, "spec.licenseConfigurations is not supported"),
        ({"kubelet": {"registerWithTaints": []}}, "spec.kubelet.registerWithTaints is not"),
        (
            {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}], "kubelet": {"eventBurst": 0}},
            "spec.kubelet.eventBurst on Bottlerocket is not supported",
        ),
        (
            {
                "associatePublicIPAddress": True,
                **interfaces((0, 0, "interface"), (0, 1, "efa-only")),
            },
            "cannot be true with several",
        ),
        ({"role": ""}, "spec.role or spec.instanceProfile is required"),
        ({"subnetSelectorTerms": []}, "spec.subnetSelectorTerms is required"),
        ({"tags": {"aws:mine": "a"}}, "spec.tags"),
        ({"tags": {f"tag-{number}": "a" for number in range(42)}}, "only 41 fit"),
    ],
)
def test_what_cannot_be_launched_is_refused_by_name(spec, cause):
    [refusal] = refusals(read_class(a_node_class(**spec)))
    assert cause in refusal


def test_a_pool_whose_class_is_missing_is_told_so():
    assert list(refusals(NodeClass("gpu"))) == ["there is no EC2NodeClass gpu, or it is empty"]


def test_the_hash_that_running_instances_are_tagged_with_never_changes():
    assert NodeClass("any").settings_hash() == "907cc7c25a49a801"
    selected = read_class(a_node_class(subnetSelectorTerms=[{"id": "subnet-1"}]))
    assert selected.settings_hash() == read_class(a_node_class()).settings_hash()


def disk(**ebs):
    return {"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": ebs}]}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"instanceProfile": "too"}, "exactly one of role and instanceProfile"),
        ({"subnetSelectorTerms": [{}]}, "expected at least one of id, tags"),
        ({"subnetSelectorTerms": [{"id": "vpc-1"}]}, "an ID such as subnet-"),
        ({"subnetSelectorTerms": [{"id": "subnet-1", "tags": {"a": "b"}}]}, "id cannot be"),
        ({"subnetSelectorTerms": [{"tags": {"a": ""}}]}, "empty tag"),
        ({"subnetSelectorTerms": [{"id": "subnet-1"}] * 31}, "limit of 30"),
        ({"securityGroupSelectorTerms": [{"name": "a", "tags": {"a": "b"}}]}, "name cannot be"),
        ({"amiSelectorTerms": [{"owner": "self"}], "amiFamily": "Custom"}, "expected at least"),
        ({"amiSelectorTerms": [{"id": "ami-1"}]}, "amiFamily: is required"),
        ({"amiSelectorTerms": [{"alias": "windows2022@v1"}]}, "version latest"),
        (
            {"capacityReservationSelectorTerms": [{"tags": {"a": "b"}, "ownerID": "me"}]},
            "12 digits",
        ),
        ({"tags": {"kubernetes.io/cluster/other": "owned"}}, "is restricted"),
        ({"tags": {"karpenter.sh/nodeclaim": "a"}}, "is restricted"),
        ({"metadataOptions": {"httpTokens": "require"}}, "httpTokens"),
        ({"metadataOptions": {"httpPutResponseHopLimit": 65}}, "between 1 and 64"),
        ({"kubelet": {"reservedSystemCPUs": "3-1"}}, "not a list of CPUs"),
        ({"kubelet": {"reservedSystemCPUs": "all"}}, "not a list of CPUs"),
        ({"kubelet": {"registryPullQPS": "many"}}, "expected a whole number"),
        ({"cpuOptions": {"nestedVirtualization": "on"}}, "nestedVirtualization"),
        ({"connectionTracking": {"udpTimeout": 61}}, "between 30 and 60"),
        ({"placementGroupSelector": {}}, "exactly one of name and id"),
        ({"placementGroupSelector": {"id": "fast"}}, "an ID such as pg-"),
        (interfaces((0, 0, "efa-only")), "must have the primary interface"),
        (interfaces((0, 0, "interface"), (0, 0, "interface")), "an earlier interface"),
        (interfaces((0, 0, "interface"), (0, 1, "efa")), "interfaceType"),
        (interfaces((0, 0, "interface"), (1, 0, "efa-only"), (1, 1, "efa-only")), "only one"),
        (disk(volumeType="gp3"), "snapshotID or volumeSize"),
        (disk(volumeSize="20Gi", volumeType="gp4"), "volumeType"),
        (disk(volumeSize="20Gi", volumeInitializationRate=100), "snapshotID must be set"),
        ({"kubelet": {"evictionSoft": {"memory.available": "1Gi"}}}, "evictionSoftGracePeriod"),
        (
            {"kubelet": {"imageGCHighThresholdPercent": 50, "imageGCLowThresholdPercent": 50}},
            "must be greater",
        ),
    ],
)
def test_what_karpenters_crd_refuses_is_rejected(spec, cause):
    [rejection] = read_event(json.dumps(a_node_class(**spec)).encode()).rejected
    assert cause in rejection.message


async def test_a_node_drifts_with_its_image_subnet_or_groups_and_never_with_an_outage(
    cloud, account
):
    node_class = account.node_class()
    async with fleet_of(cloud, node_class) as fleet:
        instance = (await launch(fleet)).instance
    last = await offer(cloud, node_class)

    async def drift():
        status = (await offer(cloud, node_class, last)).status
        assert status.ready
        return class_drift(instance.origin, MACHINE, node_class, status)

    account.add_subnet("c")
    assert await drift() is None
    account.add_security_group("more")
    assert "now selects the security groups" in await drift()
    account.ec2.delete_tags(
        Resources=[instance.origin.subnet], Tags=[{"Key": "karpenter.sh/discovery"}]
    )
    assert f"its subnet {instance.origin.subnet}" in await drift()
    account.publish(f"{AL2023}/x86_64/standard/recommended/image_id")
    assert f"its image {account.image}" in await drift()
    for action in ("ssm:GetParameter", "ec2:DescribeSubnets", "ec2:DescribeSecurityGroups"):
        account.proxy.fail(action, "AccessDenied", status=403)
    assert await drift() is None


async def test_shadow_mode_only_reads(account):
    cloud = AwsCloud(account.region, account.name, account.name, read_only=True)
    offered = await offer(cloud, account.node_class())
    assert {each.name for each in offered.catalog.zones} == {A, B}
    async with fleet_of(cloud, offered.node_class) as fleet:
        with pytest.raises(LaunchRefused, match="shadow mode changes nothing"):
            await launch(fleet)
    await cloud.close()
    operations = {name.partition(":")[2] for name, _ in account.proxy.calls}
    assert all(each.startswith(("Describe", "Get")) for each in operations)
