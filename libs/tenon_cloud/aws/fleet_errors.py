"""Maps the error codes of `CreateFleet` to the reasons that a claim fails with."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tenon_cloud.protocol import LaunchRefused, NoCapacity
from tenon_model.launch import Market

NO_CAPACITY = NoCapacity.reason
NO_ADDRESSES = "InsufficientAddresses"
OVER_QUOTA = "QuotaExceeded"
NO_SPOT_ROLE = "SpotRoleMissing"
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
    "MaxSpotInstanceCountExceeded": OVER_QUOTA,
    "VcpuLimitExceeded": OVER_QUOTA,
    "AuthFailure.ServiceLinkedRoleCreationNotPermitted": NO_SPOT_ROLE,
    "UnauthorizedOperation": UNAUTHORIZED,
    "AccessDenied": UNAUTHORIZED,
    "AccessDeniedException": UNAUTHORIZED,
    "OptInRequired": UNAUTHORIZED,
}
_MARKET_SPECIFIC = (NO_CAPACITY, NO_ADDRESSES, OVER_QUOTA, NO_SPOT_ROLE)


class FleetError(NamedTuple):
    """One error from EC2, with the markets that it applies to."""

    code: str
    text: str
    markets: tuple[Market, ...] = ()

    @property
    def reason(self) -> str:
        return _REASONS.get(self.code, LaunchRefused.reason)

    @property
    def is_market_specific(self) -> bool:
        """Whether another type, zone or capacity type may do better."""
        return self.reason in _MARKET_SPECIFIC


def causes(errors: Sequence[FleetError]) -> list[FleetError]:
    """Drops `UnfulfillableCapacity` where it only accompanies an error in the request.

    EC2 adds that code to such errors even though no market is sold out.
    """
    # An invalid configuration may be only one override's, such as a type that its zone lacks.
    if all(each.is_market_specific or each.code == "InvalidFleetConfiguration" for each in errors):
        return list(errors)
    return [each for each in errors if each.code != "UnfulfillableCapacity"]


def refused(reason: str, message: str, sold_out: Iterable[Market] = ()) -> LaunchRefused:
    refusal = LaunchRefused(message)
    refusal.reason, refusal.sold_out = reason, tuple(sold_out)
    return refusal


def refusal_for(errors: Sequence[FleetError], sold_out: tuple[Market, ...]) -> LaunchRefused:
    """Builds a refusal from the errors.

    Its reason is that of the error that most needs an operator, and its message quotes up to three.
    """
    if not errors:
        return LaunchRefused("EC2 launched nothing, and gave no reason")
    if all(each.reason == NO_CAPACITY for each in errors):
        return NoCapacity(sold_out)
    ranked = sorted(errors, key=lambda each: (each.is_market_specific, each.reason == NO_CAPACITY))
    texts = list({each.code: each.text for each in ranked}.values())
    return refused(ranked[0].reason, "; ".join(texts[:3]), sold_out)
