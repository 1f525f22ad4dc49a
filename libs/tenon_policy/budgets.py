"""A pool's disruption budgets: how many of its nodes may be disrupted at once."""

from datetime import UTC, datetime
from typing import NamedTuple

from cronsim import CronSim

from tenon_model.pool import NodeBudget, NodePool
from tenon_policy.reasons import TREATMENT, Reason


class NodeTally(NamedTuple):
    """A pool's nodes that have been ready, and those of them that are disrupted or unhealthy."""

    total: int
    leaving: int


def allowed_disruptions(pool: NodePool, nodes: NodeTally, reason: Reason, now: float) -> int:
    """How many more of the pool's nodes may be disrupted for this reason."""
    return max(0, budget_limit(pool, nodes, reason, now) - nodes.leaving)


def budget_limit(pool: NodePool, nodes: NodeTally, reason: Reason, now: float) -> int:
    """The strictest of the budgets that apply now."""
    reason = TREATMENT[reason].budgeted_as or reason
    limits = [
        _limit(budget, nodes.total)
        for budget in pool.budgets
        if (not budget.reasons or reason in budget.reasons) and _is_active(budget, now)
    ]
    return min(limits, default=nodes.total)


def next_budget_change(pool: NodePool, now: float) -> float | None:
    """The next moment at which one of the pool's scheduled budgets may begin or end."""
    moments = [
        start + lasting
        for budget in pool.budgets
        if budget.schedule is not None and budget.duration is not None
        for lasting in (0.0, budget.duration)
        if (start := _next_start(budget.schedule, now - lasting)) is not None
    ]
    return min(moments, default=None)


def _limit(budget: NodeBudget, total: int) -> int:
    if budget.nodes.endswith("%"):
        return -(-total * int(budget.nodes[:-1]) // 100)
    return int(budget.nodes)


def _is_active(budget: NodeBudget, now: float) -> bool:
    if budget.schedule is None or budget.duration is None:
        return True
    start = _next_start(budget.schedule, now - budget.duration)
    return start is not None and start <= now


def _next_start(schedule: str, after: float) -> float | None:
    start = next(CronSim(schedule, datetime.fromtimestamp(max(0, after), UTC)), None)
    return start.timestamp() if start else None
