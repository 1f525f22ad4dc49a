"""Which changes to a class or its account drift a node, and which must not."""

import pytest
from msgspec.structs import replace

from tenon_cloud.aws.cloud import AwsCloud
from tenon_model import labels
from tenon_model.class_status import Origin, class_drift
from tests.support.aws.account import AL2023, interfaces, read_class
from tests.support.aws.launches import fleet_of, launch, request
from tests.support.builders import a_node_class

PLAIN = {labels.ARCH: "amd64"}
WITH_NEURON = PLAIN | {labels.ACCELERATOR_COUNT: "1"}
NEURON = f"{AL2023}/x86_64/neuron/recommended/image_id"
DISKS = [{"deviceName": f"/dev/xvd{each}", "ebs": {"volumeSize": "20Gi"}} for each in "cab"]


async def offer(cloud, node_class, last=None):
    return await cloud.offer("c", node_class, last, ())


def drift(origin, offered, machine=PLAIN):
    assert offered.status.ready, offered.status.why_not_ready
    return class_drift(origin, machine, offered.node_class, offered.status)


async def origin_of(cloud, node_class):
    async with fleet_of(cloud, node_class) as fleet:
        return (await launch(fleet)).instance.origin


@pytest.mark.parametrize(
    ("spec", "recorded"),
    [
        ({"blockDeviceMappings": DISKS}, "cf210e602931a223"),
        ({"kubelet": {"maxPods": 50, "cpuManagerPolicy": "static"}}, "880ae092a6c10fa6"),
        (
            {"enclaveOptions": {"enabled": True}, **interfaces((0, 0, "interface"))},
            "bdcabf8b1969c007",
        ),
    ],
)
def test_a_node_that_version_0_1_recorded_does_not_drift(spec, recorded):
    node_class = read_class(a_node_class(**spec))
    assert node_class.settings_hash() == recorded
    assert class_drift(Origin(recorded), PLAIN, node_class, None) is None


async def test_a_further_setting_drifts_a_node_and_the_order_of_disks_does_not(cloud, account):
    origin = await origin_of(cloud, account.node_class(blockDeviceMappings=DISKS))
    group = {"GroupId": "pg-1", "GroupName": "mine", "State": "available", "Strategy": "spread"}
    account.gaps.placement_groups.append(group)
    for change, drifts in [
        ({"blockDeviceMappings": DISKS[::-1]}, False),
        ({"blockDeviceMappings": DISKS[1:]}, True),
        ({"kubelet": {"cpuManagerPolicy": "static"}}, True),
        ({"placementGroupSelector": {"name": "mine"}}, True),
    ]:
        node_class = account.node_class(**{"blockDeviceMappings": DISKS} | change)
        assert bool(drift(origin, await offer(cloud, node_class))) == drifts, change


async def test_a_new_certificate_authority_drifts_the_nodes_that_have_the_old(cloud, account):
    node_class = account.node_class()
    async with fleet_of(cloud, node_class) as fleet:
        prepared = await fleet.prepare(request())
        first, repeated = [(await fleet.launch(prepared)).instance.origin for _ in range(2)]
    assert first == repeated
    assert drift(first, await offer(cloud, node_class)) is None
    known = ("endpoint", "version", "kubernetesNetworkConfig")
    account.gaps.cluster = {name: account.cluster[name] for name in known}
    account.gaps.cluster["certificateAuthority"] = {"data": "TkVX"}
    rotated = await offer(cloud, node_class)
    assert drift(first, rotated) == "the cluster's certificate authority has changed"
    assert drift(replace(first, authority_hash=""), rotated) is None


async def test_of_images_of_one_second_the_last_by_name_is_used_and_none_drifts(cloud, account):
    older, low, high = sorted(account.add_image() for _ in range(3))
    account.gaps.images[older] |= {"Name": "c", "CreationDate": "2025-01-01T00:00:00.000Z"}
    account.gaps.images[low] |= {"Name": "b", "CreationDate": "2025-01-01T00:00:01.000Z"}
    account.gaps.images[high] |= {"Name": "a", "CreationDate": "2025-01-01T00:00:01.900Z"}
    terms = [{"id": each} for each in (older, low, high)]
    offered = await offer(cloud, account.node_class(amiFamily="AL2023", amiSelectorTerms=terms))
    assert offered.status.image_for(PLAIN).id == low
    assert [e for e in (older, low, high) if drift(Origin(image=e), offered)] == [older]


@pytest.mark.parametrize("fault", ["hidden", "denied"])
async def test_an_unavailable_variant_of_an_alias_affects_only_its_own_types(cloud, account, fault):
    neuron, node_class = account.publish(NEURON), account.node_class()
    last = await offer(cloud, node_class)
    plain = account.publish(f"{AL2023}/x86_64/standard/recommended/image_id")
    if fault == "hidden":
        account.gaps.parameters[NEURON] = "ami-0123456789abcdef0"
    else:
        account.gaps.denied_parameters.add(NEURON)

    kept = (await offer(cloud, node_class, last)).status
    assert [kept.image_for(each).id for each in (PLAIN, WITH_NEURON)] == [plain, neuron]
    [warning] = kept.warnings
    assert warning.endswith(f"amd64 accelerator types keep {neuron}")

    fresh = await offer(cloud, node_class)
    types = {each.name for each in fresh.catalog.instance_types}
    assert types & {"m5.large", "inf1.xlarge"} == {"m5.large"}
    assert fresh.status.warnings[0].endswith("amd64 accelerator types are not offered")
    assert drift(Origin(image=neuron), fresh, WITH_NEURON) is None


async def test_a_profile_that_may_not_exist_is_no_last_good_answer(cloud, account):
    shadow = AwsCloud(account.region, account.name, read_only=True)
    shadowed = await offer(shadow, node_class := account.node_class())
    await shadow.close()
    unmarked = replace(shadowed, status=replace(shadowed.status, profile_is_assumed=False))
    for last, action in (
        (shadowed, "iam:GetInstanceProfile"),
        (unmarked, "iam:CreateInstanceProfile"),
    ):
        account.proxy.fail(action, "AccessDenied", status=403)
        assert action in (await offer(cloud, node_class, last)).status.why_not_ready
        account.proxy.mend()
    created = await offer(cloud, node_class, shadowed)
    account.proxy.fail("iam:GetInstanceProfile", "AccessDenied", status=403)
    assert (await offer(cloud, node_class, created)).status.ready
