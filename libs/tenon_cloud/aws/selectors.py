"""What a node class's subnet, security group, placement group and reservation terms select."""

from collections.abc import Sequence

from tenon_cloud.aws.api import Api, AwsError, Json, filters
from tenon_model import labels
from tenon_model.class_status import PlacementGroup, SecurityGroup, Subnet
from tenon_model.node_class import NodeClass, Reservation, Term

CAPACITY_BLOCK = "capacity-block"

# EC2 starts to terminate a capacity block's instances 30 minutes before the block ends.
_BLOCK_NOTICE_SECONDS = 40 * 60


def tag_filters(term: Term) -> list[Json]:
    return [
        {"Name": "tag-key", "Values": [key]}
        if value == "*"
        else {"Name": f"tag:{key}", "Values": [value]}
        for key, value in sorted(term.tags.items())
    ]


async def select_subnets(api: Api, terms: Sequence[Term]) -> tuple[Subnet, ...]:
    found = {}
    for term in terms:
        wanted = filters({"subnet-id": term.id}) + tag_filters(term)
        async for each in api.each("ec2:DescribeSubnets", "Subnets", Filters=wanted):
            zone = (each["AvailabilityZone"], each.get("AvailabilityZoneId"))
            found[each["SubnetId"]] = Subnet(each["SubnetId"], *zone)
    return tuple(found[key] for key in sorted(found))


async def select_security_groups(api: Api, terms: Sequence[Term]) -> tuple[SecurityGroup, ...]:
    found = {}
    for term in terms:
        wanted = filters({"group-id": term.id, "group-name": term.name}) + tag_filters(term)
        async for each in api.each(
            "ec2:DescribeSecurityGroups", "SecurityGroups", Filters=wanted, MaxResults=500
        ):
            found[each["GroupId"]] = SecurityGroup(each["GroupId"], each.get("GroupName", ""))
    return tuple(found[key] for key in sorted(found))


async def select_placement_group(api: Api, term: Term) -> PlacementGroup | None:
    wanted = {"GroupIds": [term.id]} if term.id else {"GroupNames": [term.name]}
    try:
        groups = await api.all("ec2:DescribePlacementGroups", "PlacementGroups", **wanted)
    except AwsError as error:
        if error.code.startswith("InvalidPlacementGroup"):
            return None
        raise
    for group in groups:
        if group["State"] == "available":
            zone = await _zone_of(api, group) if group["Strategy"] == "cluster" else ""
            return PlacementGroup(group["GroupId"], group["Strategy"], zone)
    return None


async def _zone_of(api: Api, group: Json) -> str:
    """A cluster placement group lies in the zone of its first instance."""
    wanted = {"placement-group-name": group["GroupName"]}
    live = filters(wanted | {"instance-state-name": ("pending", "running")})
    async for each in api.each("ec2:DescribeInstances", "Reservations", Filters=live, MaxResults=5):
        return str(each["Instances"][0]["Placement"]["AvailabilityZone"])
    return ""


async def select_reservations(
    api: Api, node_class: NodeClass, now: float
) -> tuple[Reservation, ...]:
    """Returns the selected reservations that are active and suit the class's platform."""
    platform = "Windows" if node_class.ami_family.startswith("Windows") else "Linux/UNIX"
    found = {}
    for term in node_class.selectors.reservations:
        for each in await _reservations(api, term):
            runs_here = each["InstancePlatform"] == platform or node_class.ami_family == "Custom"
            if runs_here and each["State"] == "active" and each["Tenancy"] in labels.TENANCIES:
                found[each["CapacityReservationId"]] = _reservation(each, now)
    return tuple(found[key] for key in sorted(found))


async def _reservations(api: Api, term: Term) -> list[Json]:
    wanted = {"state": "active", "owner-id": term.owner}
    wanted["instance-match-criteria"] = term.match_criteria
    request: Json = {"Filters": filters(wanted) + tag_filters(term)}
    if term.id:
        request["CapacityReservationIds"] = [term.id]
    try:
        return await api.all("ec2:DescribeCapacityReservations", "CapacityReservations", **request)
    except AwsError as error:
        if error.code.startswith("InvalidCapacityReservationId"):
            return []
        raise


def _reservation(each: Json, now: float) -> Reservation:
    kind = each.get("ReservationType", "default")
    ends_at = each["EndDate"].timestamp() if "EndDate" in each else None
    is_ending = kind == CAPACITY_BLOCK and ends_at and now >= ends_at - _BLOCK_NOTICE_SECONDS
    return Reservation(
        id=each["CapacityReservationId"],
        instance_type=each["InstanceType"],
        zone=each["AvailabilityZone"],
        count=each["AvailableInstanceCount"],
        type=kind,
        state="expiring" if is_ending else "active",
        owner=each.get("OwnerId", ""),
        match_criteria=each.get("InstanceMatchCriteria", ""),
        ends_at=ends_at,
        dedicated=each["Tenancy"] == labels.DEDICATED,
    )
