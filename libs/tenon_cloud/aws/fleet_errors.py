"""Maps the errors of `CreateFleet` to their reasons, each of which names what is at fault."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tenon_cloud.aws.api import THROTTLED, is_unshared_image
from tenon_cloud.aws.templates import is_missing_template
from tenon_cloud.protocol import LaunchRefused, NoCapacity
from tenon_model.launch import Exclusion, Market

NO_CAPACITY = NoCapacity.reason
NO_ADDRESSES = "InsufficientAddresses"
OVER_QUOTA = "QuotaExceeded"
NO_SPOT_ROLE = "SpotRoleMissing"
BAD_TYPE = "InstanceTypeRefused"
BAD_SUBNET = "SubnetRefused"
BAD_IMAGE = "ImageRefused"
BAD_RESERVATION = "ReservationRefused"
UNAUTHORIZED = "Unauthorized"

_REASONS = {
    "InsufficientInstanceCapacity": NO_CAPACITY,
    "InsufficientCapacity": NO_CAPACITY,
    "InsufficientHostCapacity": NO_CAPACITY,
    "InsufficientReservedInstanceCapacity": NO_CAPACITY,
    "ReservationCapacityExceeded": NO_CAPACITY,
    "InvalidCapacityReservationId.NotFound": NO_CAPACITY,
    "SpotMaxPriceTooLow": NO_CAPACITY,
    "UnfulfillableCapacity": NO_CAPACITY,
    "Unsupported": NO_CAPACITY,  # The type is not sold in that zone after all.
    "InsufficientFreeAddressesInSubnet": NO_ADDRESSES,
    "InstanceLimitExceeded": OVER_QUOTA,
    "MaxFleetCountExceeded": OVER_QUOTA,
    "MaxSpotInstanceCountExceeded": OVER_QUOTA,
    "VcpuLimitExceeded": OVER_QUOTA,
    "AuthFailure.ServiceLinkedRoleCreationNotPermitted": NO_SPOT_ROLE,
    "InvalidSubnetID.NotFound": BAD_SUBNET,
    "InvalidAMIID.Malformed": BAD_IMAGE,
    "InvalidAMIID.NotFound": BAD_IMAGE,
    "InvalidAMIID.Unavailable": BAD_IMAGE,
    "OptInRequired": UNAUTHORIZED,
    "UnauthorizedOperation": UNAUTHORIZED,
    "AccessDenied": UNAUTHORIZED,
    "AccessDeniedException": UNAUTHORIZED,
}
_SHORTAGES = (NO_CAPACITY, NO_ADDRESSES, OVER_QUOTA, NO_SPOT_ROLE)
_OF_THE_REQUEST = (UNAUTHORIZED, LaunchRefused.reason)
_SERVER_FAULTS = ("InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable")


class FleetError(NamedTuple):
    """One error from EC2, with the markets that it applies to."""

    code: str
    text: str
    markets: tuple[Market, ...] = ()
    reservation_id: str | None = None  # The one that the call was for.

    @property
    def reason(self) -> str:
        if self.reservation_id and _REASONS.get(self.code) == UNAUTHORIZED:
            return BAD_RESERVATION  # A policy may deny only that. If not, the fallback says so.
        if self.code in _REASONS:
            return _REASONS[self.code]
        if is_unshared_image(self.code, self.text):
            return BAD_IMAGE
        # The remaining codes, such as `InvalidParameterValue`, are vague. Their messages say more.
        said = self.text.lower()
        is_passing = self.is_throttle or self.is_server_fault
        if is_passing or self.is_missing_template or "instance profile" in said:
            return LaunchRefused.reason
        if self.reservation_id:  # It may be interruptible, which the SDK cannot tell or launch.
            return BAD_RESERVATION
        return BAD_TYPE if "instance type" in said else LaunchRefused.reason

    @property
    def is_narrow(self) -> bool:
        """Whether another type, zone, image or capacity type may do better."""
        return self.reason not in _OF_THE_REQUEST

    @property
    def is_shortage(self) -> bool:
        return self.reason in _SHORTAGES

    @property
    def is_throttle(self) -> bool:
        return self.code in THROTTLED

    @property
    def is_server_fault(self) -> bool:
        return self.code in _SERVER_FAULTS

    @property
    def is_missing_template(self) -> bool:
        return is_missing_template(self.code)


def causes(errors: Sequence[FleetError]) -> list[FleetError]:
    """Drops `UnfulfillableCapacity` where it only accompanies an error in the request.

    EC2 adds that code to such errors even though no market is sold out.
    """
    # An invalid configuration may be only one override's, such as a type that its zone lacks.
    if all(each.is_shortage or each.code == "InvalidFleetConfiguration" for each in errors):
        return list(errors)
    return [each for each in errors if each.code != "UnfulfillableCapacity"]


def summary(errors: Iterable[FleetError]) -> str:
    """Quotes up to three errors, no two with the same code."""
    return "; ".join(list({each.code: each.text for each in errors}.values())[:3])


def refused(
    reason: str, message: str, sold_out: Iterable[Exclusion] = (), *, is_narrow: bool = False
) -> LaunchRefused:
    refusal = LaunchRefused(message)
    refusal.reason, refusal.sold_out, refusal.is_narrow = reason, tuple(sold_out), is_narrow
    return refusal


def refusal_for(
    errors: Sequence[FleetError], sold_out: Iterable[Exclusion] = (), *, is_narrow: bool = False
) -> LaunchRefused:
    """Builds a refusal whose reason is that of the error that most needs an operator."""
    if not errors:
        return LaunchRefused("EC2 launched nothing, and gave no reason")
    if is_narrow and all(each.reason == NO_CAPACITY for each in errors):
        return NoCapacity(tuple(sold_out))
    ranked = sorted(errors, key=lambda e: (e.is_narrow, e.is_shortage, e.reason == NO_CAPACITY))
    return refused(ranked[0].reason, summary(ranked), sold_out, is_narrow=is_narrow)
