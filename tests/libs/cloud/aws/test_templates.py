"""What launch templates hold, and when they are made and deleted."""

import asyncio
from base64 import b64decode

import pytest

from tenon_cloud.aws.api import Api
from tenon_cloud.aws.tags import Owner
from tenon_cloud.aws.templates import IDLE_SECONDS, Templates
from tenon_cloud.protocol import LaunchRefused
from tenon_model.launch import Choice
from tenon_model.taint import Taint
from tests.support.aws.account import AL2023
from tests.support.aws.launches import LARGE, A, fleet_of, launch


async def test_a_template_carries_every_setting_of_the_class(cloud, account):
    volume = {"volumeSize": "100G", "volumeType": "gp3", "iops": 4000, "throughput": 200}
    volume |= {"encrypted": True, "kmsKeyID": "key", "deleteOnTermination": False}
    node_class = account.node_class(
        role=None,
        instanceProfile="nodes",
        blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": volume}],
        metadataOptions={"httpPutResponseHopLimit": 2},
        detailedMonitoring=True,
        associatePublicIPAddress=False,
        ipPrefixCount=2,
        context="reserved-field",
        kubelet={"podsPerCore": 5},
    )
    labels = {"team": "web", "kubernetes.io/hostname": "a", "karpenter.k8s.aws/instance-cpu": "2"}
    async with fleet_of(cloud, node_class) as fleet:
        await launch(fleet, labels=labels, taints=(Taint("web", "NoSchedule"),))
    [template] = account.proxy.sent("ec2:CreateLaunchTemplate")
    data = template["LaunchTemplateData"]
    user_data = b64decode(data.pop("UserData")).decode()
    own = "karpenter.sh/capacity-type=on-demand,karpenter.sh/do-not-sync-taints=true"
    assert f"--node-labels={own},team=web\n" in user_data
    for line in ("maxPods: 10\n", "key: web\n", "key: karpenter.sh/unregistered\n"):
        assert line in user_data
    del data["TagSpecifications"]
    ebs = {"VolumeSize": 94, "VolumeType": "gp3", "Iops": 4000, "Throughput": 200}
    ebs |= {"Encrypted": True, "KmsKeyId": "key", "DeleteOnTermination": False}
    interface = {"DeviceIndex": 0, "Groups": [account.group], "Ipv4PrefixCount": 2}
    assert data == {
        "ImageId": account.image,
        "IamInstanceProfile": {"Name": "nodes"},
        "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": ebs}],
        "NetworkInterfaces": [interface | {"AssociatePublicIpAddress": False}],
        "Monitoring": {"Enabled": True},
        "MetadataOptions": {
            "HttpEndpoint": "enabled",
            "HttpPutResponseHopLimit": 2,
            "HttpTokens": "required",
            "InstanceMetadataTags": "disabled",
        },
        "CapacityReservationSpecification": {"CapacityReservationPreference": "none"},
    }
    assert account.proxy.sent("ec2:CreateFleet")[0]["Context"] == "reserved-field"


async def test_claims_share_templates_and_each_type_gets_its_own_image_and_pod_limit(
    cloud, account
):
    arm = account.publish(f"{AL2023}/arm64/standard/recommended/image_id")
    choices = [Choice(name, "on-demand", (A,)) for name in ("m6g.large", "m5.large", "c5.large")]
    async with fleet_of(cloud, account.node_class()) as fleet:
        await asyncio.gather(*(launch(fleet, *choices, LARGE) for _ in range(3)))
    assert len(account.proxy.sent("ec2:CreateLaunchTemplate")) == 3
    templates, found = account.templates(), {}
    for config in account.proxy.sent("ec2:CreateFleet")[0]["LaunchTemplateConfigs"]:
        data = templates[config["LaunchTemplateSpecification"]["LaunchTemplateName"]]
        assert data["BlockDeviceMappings"][0]["Ebs"] == (
            {"Encrypted": True, "VolumeSize": 20, "VolumeType": "gp3"}
        )
        pods = b64decode(data["UserData"]).decode().partition("maxPods: ")[2].split()[0]
        found[data["ImageId"], pods] = [each["InstanceType"] for each in config["Overrides"]]
    assert found == {
        (arm, "29"): ["m6g.large"],
        (account.image, "29"): ["m5.large", "c5.large"],
        (account.image, "58"): ["m5.xlarge"],
    }


async def test_taints_are_left_to_registration_if_the_user_overrides_the_kubelets(cloud, account):
    given = "kind: NodeConfig\nspec: {kubelet: {flags: ['--register-with-taints=a:NoSchedule']}}"
    async with fleet_of(cloud, account.node_class(userData=given)) as fleet:
        instance = (await launch(fleet)).instance
    assert "do-not-sync-taints" not in account.user_data(instance.id)


async def test_only_a_claim_that_requests_efa_gets_the_interface(cloud, account):
    choice = Choice("c5n.18xlarge", "on-demand", (A,))
    async with fleet_of(cloud, account.node_class()) as fleet:
        await launch(fleet, choice)
        await launch(fleet, choice, requested={"vpc.amazonaws.com/efa": 1000})
    sent = account.proxy.sent("ec2:CreateLaunchTemplate")
    interfaces = [each["LaunchTemplateData"]["NetworkInterfaces"] for each in sent]
    assert [each.get("InterfaceType") for [each] in interfaces] == [None, "efa"]


async def test_a_bottlerocket_node_of_an_ipv6_cluster_gets_two_disks_and_an_address(cloud, account):
    known = {
        name: account.cluster[name] for name in ("endpoint", "certificateAuthority", "version")
    }
    account.gaps.cluster = known | {"kubernetesNetworkConfig": {"serviceIpv6Cidr": "fd00::/108"}}
    image = account.publish("/aws/service/bottlerocket/aws-k8s-1.33/x86_64/latest/image_id")
    node_class = account.node_class(amiSelectorTerms=[{"alias": "bottlerocket@latest"}])
    async with fleet_of(cloud, node_class) as fleet:
        instance = (await launch(fleet)).instance
    [template] = account.proxy.sent("ec2:CreateLaunchTemplate")
    data = template["LaunchTemplateData"]
    disks = {each["DeviceName"]: each["Ebs"]["VolumeSize"] for each in data["BlockDeviceMappings"]}
    assert (data["ImageId"], disks) == (image, {"/dev/xvda": 4, "/dev/xvdb": 20})
    assert data["NetworkInterfaces"][0]["Ipv6AddressCount"] == 1
    assert f'cluster-name = "{account.name}"' in account.user_data(instance.id)


async def test_templates_are_deleted_once_idle_and_only_by_their_own_cluster(account):
    now, api = 0.0, Api(account.region)

    async def ensure(templates, cluster, image):
        owned_by = Owner(account.name, cluster).pool_tags(account.node_class(), "web")
        return await templates.ensure({"ImageId": image}, owned_by)

    earlier, mine, other = (
        Templates(api, Owner(account.name, cluster), lambda: now) for cluster in ("c", "c", "other")
    )
    inherited, theirs = await ensure(earlier, "c", "ami-1"), await ensure(other, "other", "ami-2")
    busy = await ensure(earlier, "c", "ami-3")
    await mine.clean()
    now += IDLE_SECONDS
    assert await ensure(mine, "c", "ami-3") == busy
    assert account.templates().keys() == {inherited, theirs, busy}
    await mine.clean()
    assert account.templates().keys() == {theirs, busy}
    assert await ensure(mine, "c", "ami-1") in account.templates()
    await api.close()


async def test_a_template_that_was_deleted_fails_one_claim_and_is_made_again(
    cloud, account, monkeypatch
):
    monkeypatch.setattr("tenon_cloud.aws.templates._PROPAGATION_SECONDS", 0.0)
    async with fleet_of(cloud, account.node_class()) as fleet:
        await launch(fleet)
        [name] = account.templates()
        account.ec2.delete_launch_template(LaunchTemplateName=name)
        with pytest.raises(LaunchRefused, match="InvalidLaunchTemplateName"):
            await launch(fleet)
        await launch(fleet)
    assert (list(account.templates()), len(account.instances())) == ([name], 2)
