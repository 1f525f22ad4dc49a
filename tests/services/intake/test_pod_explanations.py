"""Why a pod is on its node."""

from tenon_intake.reports.pods import explain_pod
from tenon_model.pool import NodePool
from tests.support.views import node_entry, place, view_of


def test_a_pod_on_a_node_with_no_known_price_is_explained_without_one():
    view = view_of(NodePool("default"), node_entry("adopted", price=None))
    place(view, "web", "adopted")
    explanation = explain_pod(view, "web")
    assert explanation.node == "adopted"
    assert "$" not in explanation.message
