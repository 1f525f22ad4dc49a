import json
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import REGISTRY

from tenon_cloud.aws.interruptions import read_notices
from tenon_model.launch import Choice
from tests.support.aws.account import ec2_event, spot_warning
from tests.support.aws.launches import SPOT, A, fleet_of, launch


def health_event(service="EC2", category="scheduledChange"):
    detail = {
        "service": service,
        "eventTypeCategory": category,
        "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
        "affectedEntities": [
            {"entityValue": "i-1"},
            {"entityValue": "arn:aws:ec2:us-east-1:123456789012:instance/i-2"},
        ],
    }
    return {"source": "aws.health", "detail-type": "AWS Health Event", "detail": detail}


def state_change(state):
    return ec2_event("EC2 Instance State-change Notification", "i-1", state=state)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (spot_warning("i-1"), [("SpotInterruption", "i-1", True)]),
        (
            ec2_event("EC2 Instance Rebalance Recommendation", "i-1"),
            [("RebalanceRecommendation", "i-1", False)],
        ),
        (
            ec2_event("EC2 Capacity Reservation Instance Interruption Warning", "i-1"),
            [("ReservationInterruption", "i-1", True)],
        ),
        (state_change("stopping"), [("StateChange", "i-1", True)]),
        (state_change("shutting-down"), [("StateChange", "i-1", True)]),
        (state_change("running"), []),
        (health_event(), [("ScheduledMaintenance", name, True) for name in ("i-1", "i-2")]),
        (health_event(service="RDS"), []),
        (health_event(category="issue"), []),
        (spot_warning("i-1") | {"source": "example.app"}, []),
    ],
)
def test_each_event_of_karpenters_rules_is_read(event, expected):
    notices = read_notices(json.dumps(event))
    assert [(each.kind, each.instance_id, each.ends_instance) for each in notices] == expected


async def received(fleet, count):
    notices = []
    while len(notices) < count:
        notices += await fleet.notices()
    return notices


def queue_counts():
    series = [
        ("received_messages_total", {"message_type": "scheduled_change"}),
        ("received_messages_total", {"message_type": "no_op"}),
        ("deleted_messages_total", {}),
        ("message_queue_duration_seconds_count", {}),
    ]
    return [REGISTRY.get_sample_value(f"karpenter_interruption_{n}", of) or 0 for n, of in series]


async def test_a_message_stays_until_its_notices_are_acknowledged_and_noise_goes(cloud, account):
    before = queue_counts()
    for body in ("not JSON", "[]", state_change("pending"), health_event()):
        account.send(body)
    async with fleet_of(cloud, account.node_class()) as fleet:
        notices = await received(fleet, 2)
        assert account.queued() == 1
        await fleet.acknowledge(notices)
    assert account.queued() == 0
    assert [now - was for was, now in zip(before, queue_counts(), strict=True)] == [1, 1, 4, 2]


async def test_a_message_about_another_clusters_instance_is_left_for_it(cloud, account):
    async with fleet_of(cloud, account.node_class(), "other") as other:
        theirs = (await launch(other, SPOT)).instance.id
    async with fleet_of(cloud, account.node_class()) as fleet:
        await fleet.instances()
        account.send(spot_warning(theirs))
        account.send(spot_warning("i-1"))
        notices = await received(fleet, 1)
        await fleet.acknowledge(notices)
    assert ([each.instance_id for each in notices], account.queued()) == (["i-1"], 1)


async def test_a_listing_tells_of_ended_reservations_and_stopped_instances(cloud, account):
    plain = account.reserve("m5.large", 2)
    block = account.reserve("m5.large", 1, ReservationType="capacity-block")
    node_class = account.node_class(capacityReservationSelectorTerms=[{"tags": account.discovery}])
    async with fleet_of(cloud, node_class) as fleet:
        reserved, stopped, borrowed = [
            (await launch(fleet, Choice("m5.large", "reserved", (A,), each))).instance.id
            for each in (plain, plain, block)
        ]
    account.gaps.reservations[plain]["State"] = "expired"
    account.gaps.reservations[block]["EndDate"] = datetime.now(UTC) + timedelta(minutes=39)
    account.ec2.stop_instances(InstanceIds=[stopped])
    async with fleet_of(cloud, node_class) as fleet:
        listed = {each.id: each for each in await fleet.instances()}
        assert (listed[reserved].capacity_type, listed[reserved].reservation_id) == (
            "on-demand",
            None,
        )
        notices = await fleet.notices()
        assert {each.instance_id: each.kind for each in notices} == {
            reserved: "ReservationEnded",
            stopped: "StateChange",
            borrowed: "ReservationInterruption",
        }
        await fleet.acknowledge(notices[1:])
        await fleet.instances()
        assert await fleet.notices() == notices[:1]
