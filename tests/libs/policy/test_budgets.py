from datetime import UTC, datetime

import pytest

from tenon_model.pool import NodeBudget, NodePool
from tenon_policy.budgets import NodeTally, allowed_disruptions, next_budget_change

OFFICE_HOURS = NodeBudget("0", schedule="0 9 * * 1-5", duration=8 * 3600.0)


def monday(hour):
    return datetime(2026, 1, 5, hour, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("budgets", "nodes", "expected"),
    [
        ([NodeBudget("10%")], NodeTally(11, 0), 2),
        ([NodeBudget("10%")], NodeTally(11, 1), 1),
        ([NodeBudget("10%")], NodeTally(11, 5), 0),
        ([NodeBudget("50%"), NodeBudget("3")], NodeTally(20, 0), 3),
        ([NodeBudget("0", ("Drifted",))], NodeTally(20, 2), 18),
        ([NodeBudget("0", ("Drifted", "Empty"))], NodeTally(20, 0), 0),
    ],
)
def test_the_strictest_budget_for_the_reason_holds(budgets, nodes, expected):
    assert allowed_disruptions(NodePool("a", budgets=tuple(budgets)), nodes, "Empty", 0) == expected


@pytest.mark.parametrize(("hour", "allowed", "changes"), [(8, 5, 9), (9, 0, 17), (16, 0, 17)])
def test_a_scheduled_budget_holds_from_its_start_for_its_duration(hour, allowed, changes):
    pool = NodePool("a", budgets=(OFFICE_HOURS,))
    assert allowed_disruptions(pool, NodeTally(5, 0), "Empty", monday(hour)) == allowed
    assert next_budget_change(pool, monday(hour)) == monday(changes)
