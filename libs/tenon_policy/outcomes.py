"""Stops consolidation in a pool whose moves have not saved what they were planned to."""

from collections.abc import Sequence
from typing import NamedTuple

from tenon_model.messages import timestamp
from tenon_policy.facts import Blocker

MEMORY_SECONDS = 3600.0
"""How long a completed consolidation is remembered."""

_MOVES_JUDGED = 3
_LEAST_SHARE_ACHIEVED = 0.5
_STOP_SECONDS = 1800.0


class Outcome(NamedTuple):
    """A completed consolidation. Savings are in dollars an hour."""

    time: float
    planned: float
    achieved: float  # At the prices paid, and less any node that its pods turned out to need.


def against_consolidating(outcomes: Sequence[Outcome], now: float) -> Blocker | None:
    """Judges a pool by its last few moves, oldest first. One miss alone does not stop it."""
    last = outcomes[-_MOVES_JUDGED:]
    missed = [each for each in last if each.achieved < _LEAST_SHARE_ACHIEVED * each.planned]
    if len(missed) < 2 or now >= (until := missed[-1].time + _STOP_SECONDS):
        return None
    planned, achieved = sum(each.planned for each in missed), sum(each.achieved for each in missed)
    message = (
        f"{len(missed)} of its pool's last moves saved ${achieved:.4f} an hour of a planned "
        f"${planned:.4f}, so consolidation has stopped until {timestamp(until)}"
    )
    return Blocker("MovesDidNotPay", message, until)
