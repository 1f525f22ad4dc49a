"""What each of EC2's refusals puts aside."""

import asyncio

import pytest

from tenon_cloud.protocol import LaunchRefused, TokenSpent
from tenon_model import labels
from tenon_model.launch import Choice, Exclusion, is_excluded
from tests.libs.cloud.aws.test_class_settings import placement_group
from tests.support.aws.account import AL2023
from tests.support.aws.launches import LARGE, SMALL, SPOT, A, B, fleet_of, launch, request
from tests.support.harness import eventually

ARM = Choice("m6g.large", "on-demand", (A,))


async def refusal_of(fleet, *choices):
    with pytest.raises(LaunchRefused) as raised:
        await launch(fleet, *choices)
    return raised.value.reason, set(raised.value.sold_out), raised.value.is_narrow


async def test_a_busy_answer_spends_the_token_and_is_no_reason_to_pay_more(cloud, account):
    async with fleet_of(cloud, account.node_class()) as fleet:
        for code in ("InternalError", "InvalidLaunchTemplateName.NotFoundException"):
            account.gaps.shortages[:] = [(code, {"bought": "spot"})]
            with pytest.raises(TokenSpent, match=code):
                await launch(fleet, SPOT, SMALL)
        pace = cloud._api._paces["ec2:CreateFleet"]
        assert pace.take(pace._counted_at) == 0
        account.gaps.shortages[:] = [
            ("RequestLimitExceeded", {"SubnetId": account.subnets["a"], "bought": "spot"}),
            ("InsufficientInstanceCapacity", {"bought": "spot"}),
        ]
        with pytest.raises(TokenSpent, match="RequestLimitExceeded"):
            await launch(fleet, SPOT, SMALL)
        assert pace.take(pace._counted_at) > 0
    assert account.instances() == {}


async def test_a_quota_that_refuses_the_whole_call_puts_spot_aside(cloud, account):
    account.proxy.fail("ec2:CreateFleet", "MaxFleetCountExceeded")
    async with fleet_of(cloud, account.node_class()) as fleet:
        all_spot = {Exclusion(capacity_type="spot")}
        assert await refusal_of(fleet, SPOT, SMALL) == ("QuotaExceeded", all_spot, True)
        one_market = {Exclusion("m5.xlarge", A, "on-demand")}
        assert await refusal_of(fleet, LARGE) == ("QuotaExceeded", one_market, True)


async def test_any_refusal_of_a_reservation_puts_that_one_aside_and_falls_back(cloud, account):
    borrowed, own = account.reserve("m5.large", 1), account.reserve("m5.large", 1)
    first, second = (Choice("m5.large", "reserved", (A,), each) for each in (borrowed, own))
    account.gaps.shortages.append(("InvalidParameterCombination", {"reservation": borrowed}))
    node_class = account.node_class(capacityReservationSelectorTerms=[{"tags": account.discovery}])
    async with fleet_of(cloud, node_class) as fleet:
        aside = Exclusion(reservation_id=borrowed)
        assert await refusal_of(fleet, first) == ("ReservationRefused", {aside}, True)
        instance, sold_out, refusals = await launch(fleet, first, second)
        assert (instance.reservation_id, sold_out) == (own, (aside,))
        assert "InvalidParameterCombination" in refusals

        account.proxy.fail("ec2:CreateFleet", "UnauthorizedOperation", times=2, status=403)
        assert await refusal_of(fleet, first) == ("ReservationRefused", {aside}, True)
        assert await refusal_of(fleet, SMALL) == ("Unauthorized", set(), False)

        account.gaps.messages["InvalidParameterCombination"] = "Invalid IAM Instance Profile name"
        assert await refusal_of(fleet, first) == ("LaunchRefused", set(), False)


async def test_an_unusable_image_puts_its_types_aside_for_its_class(cloud, account):
    arm = account.publish(f"{AL2023}/arm64/standard/recommended/image_id")
    its_types = Exclusion("m6g.large", node_class="default")
    account.gaps.messages["AuthFailure"] = f"Not authorized for images: [{arm}]"
    async with fleet_of(cloud, account.node_class()) as fleet:
        account.proxy.fail("ec2:CreateFleet", "AuthFailure", times=1)
        assert await refusal_of(fleet, ARM, SMALL) == ("ImageRefused", {its_types}, True)
        account.gaps.shortages.append(("InvalidAMIID.NotFound", {"image": arm}))
        instance, sold_out, _ = await launch(fleet, ARM, SMALL)
        assert (instance.instance_type, sold_out) == ("m5.large", (its_types,))


async def test_a_missing_subnet_or_an_unsuitable_type_is_put_aside_for_its_class(cloud, account):
    gaps = account.gaps
    gaps.messages["InvalidSubnetID.NotFound"] = f"'{account.subnets['b']}' does not exist"
    gaps.messages["InvalidParameterValue"] = "The instance type does not support this boot mode"
    async with fleet_of(cloud, account.node_class()) as fleet:
        account.proxy.fail("ec2:CreateFleet", "InvalidSubnetID.NotFound", times=1)
        zone = Exclusion(zone=B, node_class="default")
        assert await refusal_of(fleet, SMALL) == ("SubnetRefused", {zone}, True)
        gaps.shortages.append(("InvalidParameterValue", {"InstanceType": "m5.xlarge"}))
        offering = Exclusion("m5.xlarge", A, "on-demand", "default")
        assert await refusal_of(fleet, LARGE) == ("InstanceTypeRefused", {offering}, True)


async def test_a_shortage_in_a_placement_group_spares_other_classes(cloud, account):
    account.gaps.shortages.append(("InsufficientInstanceCapacity", {}))
    async with fleet_of(cloud, placement_group(account, "spread")) as fleet:
        offering = Exclusion("m5.xlarge", A, "on-demand", "default")
        assert await refusal_of(fleet, LARGE) == ("InsufficientCapacity", {offering}, True)


async def test_a_shortage_of_dedicated_instances_spares_shared_ones(cloud, account):
    account.gaps.shortages.append(("InsufficientInstanceCapacity", {}))
    async with fleet_of(cloud, account.node_class()) as fleet:
        with pytest.raises(LaunchRefused) as raised:
            await launch(fleet, LARGE, labels={labels.TENANCY: labels.DEDICATED})
    [aside], market = raised.value.sold_out, ("m5.xlarge", A, "on-demand")
    assert aside.selector()[labels.TENANCY] == labels.DEDICATED
    excluded = [e for e in labels.TENANCIES if is_excluded({aside}, market, "default", None, e)]
    assert excluded == [labels.DEDICATED]


async def test_a_calls_templates_are_created_side_by_side_and_only_when_it_is_made(cloud, account):
    def created():
        return len(account.proxy.sent("ec2:CreateLaunchTemplate"))

    choices = (SPOT, Choice("m5.xlarge", "spot", (A,)), SMALL, LARGE)
    _, release = account.proxy.hold("ec2:CreateLaunchTemplate")
    async with fleet_of(cloud, account.node_class()) as fleet:
        launching = asyncio.create_task(launch(fleet, *choices))
        await asyncio.to_thread(eventually, lambda: created() == 2)
        release.set()
        await launching
        assert created() == 2
        logged = await fleet.prepare(request(*choices))
    account.gaps.shortages.append(("InsufficientInstanceCapacity", {"bought": "spot"}))
    async with fleet_of(cloud, account.node_class()) as next_leaders:
        assert (await next_leaders.launch(logged)).instance.capacity_type == "on-demand"
