"""Updates the `status.conditions` of a NodeClaim, a NodePool or an EC2NodeClass."""

from collections.abc import Mapping
from typing import NamedTuple

from tenon_orchestrator.kubernetes.objects import Condition, timestamp_text


class WantedCondition(NamedTuple):
    """What a status condition should say, without its type and timestamps."""

    is_true: bool | None  # None is `Unknown`.
    reason: str = ""
    message: str = ""


WantedConditions = Mapping[str, WantedCondition | None]
"""Wanted conditions by type. None removes the condition."""


def with_conditions(
    conditions: tuple[Condition, ...], wanted: WantedConditions, generation: int, now: float
) -> tuple[Condition, ...]:
    """Merges `wanted` into `conditions`. A transition time changes only if the status does."""
    by_type = {each.type: each for each in conditions}
    for name, condition in wanted.items():
        if condition is None:
            by_type.pop(name, None)
            continue
        status = "Unknown" if condition.is_true is None else str(condition.is_true)
        before = by_type.get(name)
        since = (
            before.last_transition_time
            if before and before.status == status
            else timestamp_text(now)
        )
        by_type[name] = Condition(
            name, status, condition.reason or name, condition.message, since, generation
        )
    return tuple(by_type.values())
