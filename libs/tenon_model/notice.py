"""What a cloud says about an instance without being asked."""

from typing import Literal

from msgspec import Struct

NoticeKind = Literal[
    "SpotInterruption",  # It is taken back in about two minutes.
    "ScheduledMaintenance",  # It will be stopped, rebooted or retired.
    "StateChange",  # It is stopping, stopped, shutting down or terminated.
    "ReservationInterruption",  # It ends soon, with its capacity block or borrowed reservation.
    "RebalanceRecommendation",  # It is more likely than usual to be taken back.
    "ReservationEnded",  # It runs on, at the on-demand price.
]


class Notice(Struct, frozen=True, gc=False, omit_defaults=True):
    """A message from the cloud. It may be repeated, or be about another cluster's instance."""

    kind: NoticeKind
    instance_id: str
    message: str = ""
    receipt: str = ""  # The cloud's own, for acknowledging it.

    @property
    def ends_instance(self) -> bool:
        """Whether the node's pods need another place."""
        return self.kind not in ("RebalanceRecommendation", "ReservationEnded")
