import pytest

from tenon_model import labels
from tenon_model.node import Node
from tenon_model.pool import NodePool
from tenon_policy.reserved import FILLING_SECONDS
from tenon_state.guards import Guards
from tenon_state.plans import NodeEntry
from tests.support.views import node_entry, place, view_of


@pytest.mark.parametrize(
    ("has_paid_pod", "now", "expected"),
    [(True, FILLING_SECONDS - 1, "Reserved"), (True, FILLING_SECONDS, None), (False, 100, None)],
)
def test_an_empty_reserved_node_waits_for_pods_that_cost_money(has_paid_pod, now, expected):
    node = Node("prepaid", {labels.POOL: "default", labels.CAPACITY_TYPE: labels.RESERVED})
    entry = NodeEntry(node, "Ready", 1, 0.0, claimed_at=1)
    view = view_of(NodePool(name="default", consolidate_after=0.0), entry, node_entry("paid"))
    if has_paid_pod:
        place(view, "default/web", "paid")
    blocker = Guards(view, now).against_starting(entry, "Empty")
    assert (blocker and blocker.reason) == expected
