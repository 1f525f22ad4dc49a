"""Each check of the chaos run under Kubernetes can fail."""

import pytest

from tests.chaos.evidence import Entry, Instance
from tests.chaos.kubernetes import launched_twice, lost_pods
from tests.support.objects import pod
from tests.support.simulated_kubernetes.objects import timestamp

FIRST, SECOND = (Instance(each, "claim", "small", "on-demand") for each in ("i-1", "i-2"))


@pytest.mark.parametrize(
    ("node", "bound_at", "deleted_at", "is_lost"),
    [
        ("i-1", 99, None, True),
        ("i-1", 50, 110, True),
        ("i-1", 50, 90, False),
        ("i-1", 105, None, False),
        ("i-2", 50, None, False),
    ],
)
def test_a_pod_is_lost_if_its_instance_went_from_under_it(node, bound_at, deleted_at, is_lost):
    scheduled = {"type": "PodScheduled", "lastTransitionTime": timestamp(bound_at)}
    listed = pod("app", nodeName=node) | {"status": {"conditions": [scheduled]}}
    if deleted_at:
        marks = {"deletionTimestamp": timestamp(deleted_at + 30), "deletionGracePeriodSeconds": 30}
        listed["metadata"] |= marks
    books = [Entry(0, FIRST, True), Entry(0, SECOND, True), Entry(100, FIRST, False)]
    assert bool(lost_pods(books, [listed])) == is_lost


def test_a_second_instance_for_a_claim_is_found_even_after_the_first_is_gone():
    books = [Entry(0, FIRST, True), Entry(1, FIRST, False)]
    assert launched_twice(books) == []
    assert launched_twice([*books, Entry(2, SECOND, True)]) == ["claim launched 2 instances"]
