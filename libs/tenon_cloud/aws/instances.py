"""Lists the instances that carry the cluster's tags."""

from collections.abc import Mapping, Sequence
from typing import Literal

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, Json, chunks, filters
from tenon_model import labels
from tenon_model.class_status import Origin
from tenon_model.launch import Instance

LIVE = ("pending", "running", "stopping", "stopped")
ENDING = ("shutting-down", "terminated")

_MOST_FILTER_VALUES = 190  # EC2 takes 200 in all.
_PAGE = 200  # Parsing a page holds up the event loop.
_STATES: dict[str, Literal["running", "terminated"]] = {
    "running": "running",
    "shutting-down": "terminated",
    "terminated": "terminated",
}


def provider_id(zone: str, instance_id: str) -> str:
    return f"aws:///{zone}/{instance_id}"


async def describe(
    api: Api, owner: tags.Owner, wanted: Mapping[str, str | Sequence[str]]
) -> list[Json]:
    """Lists the EKS cluster's instances that belong to a pool, whoever launched them."""
    ours = {f"tag:{owner.owned}": "owned", "tag-key": labels.POOL}
    launches = api.each(
        "ec2:DescribeInstances",
        "Reservations",
        Filters=filters({**ours, **wanted}),
        MaxResults=_PAGE,
    )
    return [each async for launch in launches for each in launch["Instances"]]


async def describe_live(
    api: Api, owner: tags.Owner, ids: Sequence[str] | None, states: Sequence[str] = LIVE
) -> list[Json]:
    """Lists the instances in those states, or only those with these IDs.

    IDs are sent as a filter, because as a parameter one that EC2 does not know yet fails the call.
    """
    live = {"instance-state-name": states}
    if ids is None:
        return await describe(api, owner, live)
    return [
        each
        for some in chunks([each for each in ids if each], _MOST_FILTER_VALUES)
        for each in await describe(api, owner, {**live, "instance-id": some})
    ]


def belongs_to(owner: tags.Owner, described: Json) -> bool:
    """Whether the instance is this Tenon cluster's, or has no such tag and so may be adopted."""
    return tags.tags_of(described).get(tags.TENON_CLUSTER, owner.cluster) == owner.cluster


def state_reason(described: Json) -> str:
    """Returns why EC2 last changed the instance's state, such as a KMS key that it may not use."""
    reason = described.get("StateReason", {}).get("Message")
    return str(reason or described.get("StateTransitionReason") or "EC2 gives no reason")


def instance_of(described: Json) -> Instance:
    tagged, zone = tags.tags_of(described), described["Placement"]["AvailabilityZone"]
    reservation = described.get("CapacityReservationId") or None
    capacity_type = labels.RESERVED if reservation else labels.ON_DEMAND
    if described.get("InstanceLifecycle") == "spot":
        capacity_type = labels.SPOT
    return Instance(
        id=described["InstanceId"],
        provider_id=provider_id(zone, described["InstanceId"]),
        claim=tagged.get(tags.CLAIM, ""),
        pool=tagged.get(labels.POOL, ""),
        instance_type=described["InstanceType"],
        zone=zone,
        capacity_type=capacity_type,
        launched_at=described["LaunchTime"].timestamp(),
        state=_STATES.get(described["State"]["Name"], "pending"),
        reservation_id=reservation,
        origin=Origin(
            class_hash=tagged.get(tags.CLASS_HASH, ""),
            image=described.get("ImageId", ""),
            subnet=described.get("SubnetId", ""),
            security_groups=tuple(
                sorted(g["GroupId"] for g in described.get("SecurityGroups", ()))
            ),
        ),
    )
