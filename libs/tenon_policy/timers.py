"""What delays a voluntary disruption that the guards allow. Previews ignore all of it."""

import math
from typing import NamedTuple

from tenon_model.messages import timestamp
from tenon_model.pacing import Backoff
from tenon_model.pool import NodePool
from tenon_policy.facts import Blocker
from tenon_policy.reasons import TREATMENT, Reason

SETTLING_SECONDS = 300.0
"""How long a replacement is left as it is, unless it loses a pod."""

OVERFLOW_SECONDS = 3600.0
"""How long an extra node is left as it is, if a move's pods needed it beyond the replacements."""

EMPTY_SECONDS = 15.0
"""How long a node must stay empty under Kubernetes. It covers a `Recreate` rollout, and the gap
between two pods of a Job."""

UNUSABLE_BACKOFF = Backoff(120.0, 1800.0)
"""How long a pool's pods are not moved voluntarily, after a replacement has refused them."""

PAUSED = Blocker("Paused", "voluntary disruption is paused; `tenon resume` ends that")


class NodeHistory(NamedTuple):
    """What has lately happened to a node. Only a running cluster knows it."""

    changed_at: float  # When it became ready, or last gained or lost a pod.
    expects_pods: bool  # Pods are planned for it, or it holds slots.
    pods_come_back: bool  # Controllers may be about to replace the pods that have just left it.
    backs_off_until: float  # After a move of it was rolled back.
    settles_until: float  # After a move bought it.


def consolidatable_at(pool: NodePool | None, changed_at: float) -> float:
    """When the pool's `consolidateAfter` runs out, which may be never."""
    if pool is None or pool.consolidate_after is None:
        return math.inf
    return changed_at + pool.consolidate_after


def delay(
    history: NodeHistory, pool: NodePool | None, reason: Reason, now: float
) -> Blocker | None:
    """What keeps the node out of a new move for the time being."""
    if history.expects_pods:
        return Blocker("ReceivesPods", "pods are on their way to it")
    if now < (until := history.backs_off_until):
        return _until("RolledBack", "its last move failed, so it backs off", until)
    if not TREATMENT[reason].is_consolidation:
        return None
    if now < (until := consolidatable_at(pool, history.changed_at)):
        why = "its pods changed lately, and consolidateAfter keeps it"
        return _until("ConsolidateAfter", why, until)
    until = history.changed_at + EMPTY_SECONDS
    if reason == "Empty" and history.pods_come_back and now < until:
        return _until("JustEmptied", "its last pod has just left, so it waits for another", until)
    if reason == "Underutilized" and now < (until := history.settles_until):
        return _until("RecentMove", "a recent move bought it, and is not undone", until)
    return None


def after_unusable_replacement(until: float, now: float) -> Blocker | None:
    """What keeps a pool from buying one replacement after another that its pods cannot use."""
    why = "a replacement refused the pods of its NodePool, which backs off"
    return _until("RolledBack", why, until) if now < until else None


def _until(reason: str, message: str, moment: float) -> Blocker:
    return Blocker(reason, f"{message} until {timestamp(moment)}", moment)
