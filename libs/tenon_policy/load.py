"""Whether a pool's load is steady enough to consolidate.

Room that is freed during a rise is bought again a moment later, a rollout moves its pods for
nothing, and a scale-down that is still under way would have removed pods that a move evicts.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tenon_model.pod import Obstacle

CHANGING_SECONDS = 15.0
RISING_SECONDS = 60.0
SETTLING_SECONDS = 135.0
LONGEST_WAIT_SECONDS = 600.0
"""A pool whose load never rests is consolidated after this long, as an unsettled one."""

_CHANGING_SHARE = 0.05
_UNSETTLED_SHARE = 0.1
_SETTLING_STEPS = 9


class LoadChange(NamedTuple):
    """A workload has gained or lost pods in a pool. A pod that only moves is neither."""

    time: float
    workload: str
    pods: float


def against_consolidating(changes: Sequence[LoadChange], pods: int, now: float) -> Obstacle | None:
    """Why a pool of this many pods should wait. A rollout is the rise of a new ReplicaSet."""
    gained = sum(each for each in _net(changes, now - RISING_SECONDS) if each > 0)
    if gained > _CHANGING_SHARE * pods:
        return Obstacle("LoadChanging", "its pool's load is rising, or a rollout is under way")
    if sum(map(abs, _net(changes, now - CHANGING_SECONDS))) > _CHANGING_SHARE * pods:
        return Obstacle("LoadChanging", "its pool is still scaling down")
    return None


def unsettledness(changes: Sequence[LoadChange], pods: int, now: float) -> float:
    """From 1 just after a large change of load down to 0, in steps, as the load stays as it is."""
    for step in range(1, _SETTLING_STEPS + 1):
        since = now - SETTLING_SECONDS * step / _SETTLING_STEPS
        if sum(map(abs, _net(changes, since))) > _UNSETTLED_SHARE * pods:
            return 1 - (step - 1) / _SETTLING_STEPS
    return 0.0


def _net(changes: Sequence[LoadChange], since: float) -> list[float]:
    """How many pods each workload has gained since then."""
    net: dict[str, float] = {}
    for each in changes:
        if each.time > since:
            net[each.workload] = net.get(each.workload, 0.0) + each.pods
    return list(net.values())
