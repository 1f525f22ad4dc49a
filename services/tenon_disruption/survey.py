"""Sorts a cluster's nodes by why each must or may go now, and finds when that will next change."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from tenon_disruption.load_watch import LoadWatch
from tenon_model.pod import Obstacle
from tenon_policy.budgets import allowed_disruptions, next_budget_change
from tenon_policy.forced import Cause
from tenon_policy.outcomes import MEMORY_SECONDS
from tenon_policy.reasons import TREATMENT, Reason
from tenon_state.causes import Causes
from tenon_state.guards import Guards
from tenon_state.plans import NodeEntry
from tenon_state.view import View

_LONGEST_WAIT_FOR_A_MOVE_SECONDS = 120.0
_LOAD_POLL_SECONDS = 3.0


@dataclass
class Survey:
    """The nodes that must go, those that may go for each reason, and what the budgets allow."""

    forced: list[tuple[NodeEntry, Cause]] = field(default_factory=list)
    eligible: dict[Reason, list[NodeEntry]] = field(default_factory=lambda: defaultdict(list))
    allowed: dict[Reason, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    waiting_pools: dict[str, Obstacle] = field(default_factory=dict)  # Their load is changing.
    unsettledness: dict[str, float] = field(default_factory=dict)  # Of each pool's load.
    changes_at: float = float("inf")  # If nothing happens but that time passes.

    @property
    def needs_the_solver(self) -> bool:
        return any(
            any(pools.values()) for reason, pools in self.allowed.items() if reason != "Empty"
        )

    @property
    def has_urgent(self) -> bool:
        return any(TREATMENT[cause.reason].is_urgent for _, cause in self.forced)

    def wake(self, moment: float | None) -> None:
        self.changes_at = min(self.changes_at, float("inf") if moment is None else moment)

    def within_budgets(self, reason: Reason, entries: Iterable[NodeEntry]) -> list[NodeEntry]:
        """As many of these, in order, as their pools' budgets take."""
        left, chosen = dict(self.allowed[reason]), []
        for entry in entries:
            if left.get(pool := entry.pool or "", 0):
                left[pool] -= 1
                chosen.append(entry)
        return chosen


def pressing(view: View, now: float) -> Survey:
    """Only the nodes that a notice or a person has named, which is quick in any cluster."""
    found, causes = Survey(), Causes(view)
    named = {*view.instances.interruptions, *view.instances.health_problems, *view.objects.drains}
    for entry in filter(None, map(view.plans.nodes.get, sorted(named))):
        _record_if_forced(found, causes, entry, now)
    return found


def survey(view: View, load: LoadWatch, now: float) -> Survey:
    found, causes, guards = Survey(), Causes(view), Guards(view, now)
    for _, entry in sorted(view.plans.nodes.items()):
        if not entry.claimed_at or entry.move or _record_if_forced(found, causes, entry, now):
            continue
        for reason in guards.reasons_for(entry):
            if blocker := guards.against_starting(entry, reason):
                found.wake(blocker.until)
            else:
                found.eligible[reason].append(entry)
    for reason, entries in found.eligible.items():
        for pool in filter(None, map(view.objects.pool, {entry.pool for entry in entries})):
            found.allowed[reason][pool.name] = allowed_disruptions(
                pool, view.plans.tally(pool.name), reason, now
            )
            found.wake(next_budget_change(pool, now))
    _wait_for_larger_moves(view, found, now)
    _wait_for_steady_load(view, load, found, now)
    for until in (
        *view.instances.sold_out_until.values(),
        *view.instances.backing_off(now).values(),
    ):
        found.wake(until if until > now else None)
    return found


def _record_if_forced(found: Survey, causes: Causes, entry: NodeEntry, now: float) -> bool:
    cause = None if entry.move else causes.first(entry, now)
    if cause and cause.at <= now:
        found.forced.append((entry, cause))
        return True
    found.wake(cause.at if cause else None)
    return False


def _wait_for_steady_load(view: View, load: LoadWatch, found: Survey, now: float) -> None:
    load.observe(now)
    for pool in view.objects.pools():
        if obstacle := load.against_consolidating(pool.name, now):
            found.waiting_pools[pool.name] = obstacle
            found.allowed["Underutilized"].pop(pool.name, None)
        found.unsettledness[pool.name] = load.unsettledness(pool.name, now)
    if not load.is_at_rest:
        found.wake(now + _LOAD_POLL_SECONDS)
    for move in view.disruptions.recent_consolidations(now)[:1]:
        found.wake(move.time + MEMORY_SECONDS)  # Its workloads may then be moved again.


def _wait_for_larger_moves(view: View, found: Survey, now: float) -> None:
    """Postpones consolidation in a pool while a recent move uses over half of its budget.

    Many nodes pack better together than a few, so it is worth waiting for the whole budget. Where
    kube-scheduler places the pods, it is also worth waiting to see what room they leave.
    """
    allowed = found.allowed["Underutilized"]
    for move in view.disruptions.moves.values():
        if move.treatment.is_voluntary and now < move.time + _LONGEST_WAIT_FOR_A_MOVE_SECONDS:
            is_unforeseeable = view.capabilities.binds_pods and move.evictions
            for pool in move.pools:
                if is_unforeseeable or allowed.get(pool, 0) < view.plans.leaving[pool]:
                    allowed.pop(pool, None)
                    found.wake(move.time + _LONGEST_WAIT_FOR_A_MOVE_SECONDS)
