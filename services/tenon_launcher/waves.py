"""Decides how far down its order of eviction a move has come."""

import math
from typing import NamedTuple

from tenon_policy.eviction_order import WAVE_PATIENCE_SECONDS, least_difficulty_due
from tenon_policy.reasons import TREATMENT
from tenon_state.view import View


class Wave(NamedTuple):
    """The pods of a move that are due for eviction: those that are at least this hard to place."""

    least_difficulty: float = -math.inf
    widens_at: float = math.inf  # If none of its pods leaves before then.


def current_waves(view: View, now: float) -> dict[str, Wave]:
    """Returns the wave of each draining node that has one. Other nodes evict all pods at once."""
    if not view.capabilities.binds_pods:  # Each pod lands in its own slot, whatever the order.
        return {}
    plans, waves = view.plans, dict[str, Wave]()
    patient = {reason for reason, treatment in TREATMENT.items() if not treatment.is_urgent}
    for decision in plans.decisions.values():
        entries = filter(None, map(plans.nodes.get, decision.nodes))
        began = {e.node.name: e.time for e in entries if e.reason in patient}
        if began and not any(map(view.instances.is_failing, began)):
            events = (plans.last_pod_event.get(name, 0.0) for name in began)
            stalled = now - max(*began.values(), *events)
            unplaced = (slot.shape for _, slot in plans.slots_of(decision.move))
            widens_at = now + WAVE_PATIENCE_SECONDS - stalled % WAVE_PATIENCE_SECONDS
            waves |= dict.fromkeys(began, Wave(least_difficulty_due(unplaced, stalled), widens_at))
    return waves
