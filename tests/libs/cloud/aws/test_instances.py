"""Which instances are listed, and how they are terminated."""

import asyncio
from unittest import mock

import pytest

from tenon_cloud.aws.fleet import AwsFleet
from tenon_cloud.protocol import TerminationRefused
from tenon_state.offerings import Offerings
from tests.support.aws.launches import fleet_of, launch


async def test_listing_and_terminating_are_batched_and_survive_a_protected_instance(cloud, account):
    async with fleet_of(cloud, account.node_class()) as fleet:
        ids = [(await launch(fleet)).instance.id for _ in range(10)]
        assert {each.id for each in await fleet.instances()} == set(ids)
        unknown = [f"i-{number:017x}" for number in range(250)]
        assert [each.id for each in await fleet.instances([*unknown, ids[0]])] == ids[:1]
        await asyncio.gather(*(fleet.terminate([each]) for each in ids[:6]))
        batches = account.proxy.sent("ec2:TerminateInstances")
        assert [len(each["InstanceIds"]) for each in batches] == [1, 5]
        account.gaps.protected.add(ids[6])
        with pytest.raises(TerminationRefused, match="OperationNotPermitted") as refusal:
            await fleet.terminate(ids)
        assert list(refusal.value.causes) == [ids[6]]
        assert list(account.instances("running")) == [ids[6]]


async def test_karpenters_instances_are_listed_and_other_peoples_are_not(cloud, account):
    def run(**tags):
        pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
        account.ec2.run_instances(
            ImageId=account.image,
            MinCount=1,
            MaxCount=1,
            TagSpecifications=[{"ResourceType": "instance", "Tags": pairs}],
        )

    owned = {f"kubernetes.io/cluster/{account.name}": "owned"}
    claimed = {"karpenter.sh/nodepool": "web", "karpenter.sh/nodeclaim": "web-abcde"}
    run(**owned, **claimed)
    run(**owned)
    run(**claimed, **{"kubernetes.io/cluster/another": "owned"})
    async with fleet_of(cloud, account.node_class()) as fleet:
        [listed] = await fleet.instances()
    assert (listed.claim, listed.origin.class_hash) == ("web-abcde", "")


async def test_an_instance_that_is_shutting_down_is_unlisted_but_not_yet_terminated():
    class ShuttingDown:
        read_only = True

        async def each(self, *_, **request):
            states = {e["Name"]: e["Values"] for e in request["Filters"]}["instance-state-name"]
            if "shutting-down" in states:
                yield {"Instances": [{"InstanceId": "i-1"}]}

    fleet = AwsFleet(ShuttingDown(), mock.Mock(), Offerings(), None)
    assert await fleet.instances(["i-1"]) == []
    assert await fleet.unterminated(["i-1"]) == {"i-1"}
