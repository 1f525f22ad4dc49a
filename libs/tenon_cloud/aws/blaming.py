"""Decides what a refusal from EC2 puts aside: the narrowest thing that can have caused it."""

from collections.abc import Collection, Iterable, Iterator

from tenon_cloud.aws import fleet_errors
from tenon_cloud.aws.addresses import SubnetAddresses
from tenon_cloud.aws.fleet_calls import template_for
from tenon_cloud.aws.fleet_errors import FleetError
from tenon_model.labels import DEDICATED, SPOT
from tenon_model.launch import Exclusion, LaunchRequest
from tenon_model.tenancy import tenancy_of
from tenon_state.offerings import Offerings


class Blame:
    """Turns EC2's errors into exclusions.

    A shortage holds for every node class, unless it is within a placement group. A subnet, an image
    or a type that does not suit a class's settings is excluded for that class alone.
    """

    def __init__(self, offerings: Offerings, addresses: SubnetAddresses) -> None:
        self._offerings = offerings
        self._addresses = addresses

    def exclusions(self, request: LaunchRequest, errors: Iterable[FleetError]) -> list[Exclusion]:
        found: list[Exclusion] = []
        subnets, images = set[str](), set[str]()
        offered = self._offerings.offered.get(request.node_class)
        is_grouped = bool(offered and offered.status and offered.status.placement_group)
        for error in (each for each in errors if each.is_narrow):
            if error.reason in (fleet_errors.NO_ADDRESSES, fleet_errors.BAD_SUBNET):
                subnets |= _named(error, {request.prepared.subnets[m[1]] for m in error.markets})
            elif error.reason == fleet_errors.BAD_IMAGE:
                templates = (template_for(request, m, error.reservation_id) for m in error.markets)
                images |= _named(error, {each.image for each in templates})
            else:
                found += _offerings_of(request, error, is_grouped=is_grouped)
        if tenancy_of(request.labels) == DEDICATED:  # Its hardware is apart from the shared kind.
            found = [each._replace(tenancy=DEDICATED) for each in found]
        return [*found, *self._zones_of(request, subnets), *self._types_of(request, images)]

    def _zones_of(self, request: LaunchRequest, subnets: Collection[str]) -> Iterator[Exclusion]:
        """Puts the subnets aside, and yields the zones in which the class has no other."""
        for subnet in subnets:
            self._addresses.put_aside(subnet)
        offered = self._offerings.offered.get(request.node_class)
        left = self._addresses.best(offered.status.subnets if offered and offered.status else ())
        for zone, subnet in request.prepared.subnets.items():
            if subnet in subnets and zone not in left:
                yield Exclusion(zone=zone, node_class=request.node_class)

    def _types_of(self, request: LaunchRequest, images: Collection[str]) -> Iterator[Exclusion]:
        """Yields every type that the class would launch from one of the images."""
        offered = self._offerings.offered.get(request.node_class)
        if images and offered and offered.status:
            for kind in offered.catalog.instance_types:
                if (image := offered.status.image_for(kind.labels)) and image.id in images:
                    yield Exclusion(kind.name, node_class=request.node_class)


def _offerings_of(
    request: LaunchRequest, error: FleetError, *, is_grouped: bool
) -> list[Exclusion]:
    if error.reservation_id:
        return [Exclusion(reservation_id=error.reservation_id)]
    # A placement group may lack room where its zone does not.
    is_group_full = is_grouped and error.reason == fleet_errors.NO_CAPACITY
    if is_group_full or error.reason == fleet_errors.BAD_TYPE:
        names = _named(error, {each[0] for each in error.markets})
        return [Exclusion(*each, request.node_class) for each in error.markets if each[0] in names]
    # These hold whatever the type, so a plan that tried dearer spot types would fail too.
    is_any_type = error.reason == fleet_errors.NO_SPOT_ROLE or error.code == "MaxFleetCountExceeded"
    if is_any_type and error.markets[0][2] == SPOT:
        return [Exclusion(capacity_type=SPOT)]
    return [Exclusion(*each) for each in error.markets]


def _named(error: FleetError, suspects: set[str]) -> set[str]:
    """Returns the suspects that the error's message names, or all if it names none."""
    return {each for each in suspects if each in error.text} or suspects
