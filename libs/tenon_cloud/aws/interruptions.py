"""Notices from the SQS queue that EventBridge fills with EC2's and AWS Health's events."""

import asyncio
from collections.abc import Iterable
from typing import Any

import msgspec
import structlog
from msgspec import Struct, field

from tenon_cloud.aws import queue_metrics
from tenon_cloud.aws.api import Api, AwsError
from tenon_model.notice import Notice, NoticeKind

WAIT_SECONDS = 20
_VISIBILITY_SECONDS = 20  # A message that is not deleted by then comes again.
_ENDING_STATES = ("stopping", "stopped", "shutting-down", "terminated")
_WARNINGS: dict[str, tuple[NoticeKind, str]] = {
    "EC2 Spot Instance Interruption Warning": (
        "SpotInterruption",
        "EC2 takes this spot instance back in two minutes",
    ),
    "EC2 Instance Rebalance Recommendation": (
        "RebalanceRecommendation",
        "EC2 is more likely than usual to take this spot instance back",
    ),
    "EC2 Capacity Reservation Instance Interruption Warning": (
        "ReservationInterruption",
        "EC2 takes this instance's reserved capacity back",
    ),
}

_log = structlog.get_logger()


class _Entity(Struct, rename="camel"):
    entity_value: str = ""


class _Detail(Struct, rename="camel"):
    instance_id: str = field(default="", name="instance-id")
    state: Any = ""
    service: str = ""
    event_type_category: str = ""
    event_type_code: str = ""
    affected_entities: list[_Entity] = []


class _Event(Struct, rename="kebab"):
    source: str
    detail_type: str
    detail: _Detail


def read_notices(body: str, receipt: str = "") -> list[Notice]:
    """Returns the notices in a queue message, which may be none.

    Raises `ValueError` if the body is not an EventBridge event.
    """
    try:
        event = msgspec.json.decode(body, type=_Event)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    detail, kind = event.detail, event.detail_type
    if event.source == "aws.ec2" and detail.instance_id:
        if kind in _WARNINGS:
            return [Notice(_WARNINGS[kind][0], detail.instance_id, _WARNINGS[kind][1], receipt)]
        if kind == "EC2 Instance State-change Notification" and detail.state in _ENDING_STATES:
            message = f"the instance is {detail.state}"
            return [Notice("StateChange", detail.instance_id, message, receipt)]
    health = (event.source, kind, detail.service, detail.event_type_category)
    if health == ("aws.health", "AWS Health Event", "EC2", "scheduledChange"):
        message = f"AWS has scheduled maintenance: {detail.event_type_code[:100]}"
        return [
            Notice("ScheduledMaintenance", each.entity_value.rpartition("/")[2], message, receipt)
            for each in detail.affected_entities
            if each.entity_value
        ]
    return []


class InterruptionQueue:
    """The SQS queue named by `--interruption-queue`."""

    def __init__(self, api: Api, name: str) -> None:
        self._api = api
        self._name = name
        self._url = ""

    async def receive(self) -> list[Notice]:
        """Long-polls for notices. A message that holds none is deleted at once."""
        if not self._url:
            self._url = (await self._api.call("sqs:GetQueueUrl", QueueName=self._name))["QueueUrl"]
        answer = await self._api.call(
            "sqs:ReceiveMessage",
            QueueUrl=self._url,
            MaxNumberOfMessages=10,
            WaitTimeSeconds=WAIT_SECONDS,
            VisibilityTimeout=_VISIBILITY_SECONDS,
            MessageSystemAttributeNames=["SentTimestamp"],
        )
        notices, receipts = [], set()
        for message in answer.get("Messages", ()):
            receipts.add(message["ReceiptHandle"])
            try:
                notices += (found := read_notices(message["Body"], message["ReceiptHandle"]))
                queue_metrics.received(found, message.get("Attributes", {}).get("SentTimestamp"))
            except ValueError as error:
                _log.warning("dropping a message", id=message["MessageId"], error=str(error))
        await self.delete(receipts - {each.receipt for each in notices})
        return notices

    async def delete(self, receipts: Iterable[str]) -> None:
        """Deletes messages. One that cannot be deleted is delivered again, which is harmless."""
        async with asyncio.TaskGroup() as group:
            for receipt in receipts:
                group.create_task(self._delete(receipt))

    async def _delete(self, receipt: str) -> None:
        try:
            await self._api.call("sqs:DeleteMessage", QueueUrl=self._url, ReceiptHandle=receipt)
            queue_metrics.DELETED.inc()
        except AwsError as error:
            _log.warning("cannot delete a message", error=str(error))
