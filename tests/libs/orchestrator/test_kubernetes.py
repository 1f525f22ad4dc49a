"""The decisions of the Kubernetes orchestrator that need no API server."""

from types import SimpleNamespace

import msgspec
import pytest

from tenon_model import labels
from tenon_model.catalog import Catalog
from tenon_model.class_status import ClassStatus, Image
from tenon_model.node_class import NodeClass
from tenon_model.pod import AffinityTerm, PodRules, PodSet, PodShape, Spread
from tenon_model.pool import NodePool
from tenon_model.requirement import equalities
from tenon_orchestrator.kubernetes.binding_order import independent_groups
from tenon_orchestrator.kubernetes.claim_patches import disruption_conditions
from tenon_orchestrator.kubernetes.health import health_problem_of
from tenon_orchestrator.kubernetes.karpenter_lease import Lease
from tenon_orchestrator.kubernetes.node_patches import registration_patch, why_not_initialized
from tenon_orchestrator.kubernetes.objects import (
    FINALIZER,
    Claim,
    Node,
    StatusObject,
    timestamp_text,
)
from tenon_orchestrator.kubernetes.record_events import events_for
from tenon_orchestrator.kubernetes.statuses import class_status, merge_patch
from tenon_state.offerings import Offered
from tenon_state.plans import NodeChanged
from tests.support.views import commit, node_entry, place, pod_entry, view_of

UNREGISTERED = {"key": labels.UNREGISTERED_TAINT, "effect": "NoExecute"}
GPU = "nvidia.com/gpu"


def made(struct, own_labels=None, **fields):
    return msgspec.convert(
        {"metadata": {"name": "n", "labels": own_labels or {}}, **fields}, struct
    )


def ready(status="True", since=0):
    return [{"type": "Ready", "status": status, "lastTransitionTime": timestamp_text(since)}]


def test_the_hold_begins_in_the_patch_that_ends_unregistered():
    patch = registration_patch(
        made(Node, spec={"taints": [UNREGISTERED]}), made(Claim), hold_from=5
    )
    assert patch["spec"] == {"taints": [], "unschedulable": True}
    assert patch["metadata"]["annotations"] == {labels.HOLD: timestamp_text(5)}


@pytest.mark.parametrize("taints", [[UNREGISTERED], []])
def test_a_kubelet_cannot_declare_its_own_node_registered_or_initialized(taints):
    node = made(
        Node, {labels.REGISTERED: "true", labels.INITIALIZED: "true"}, spec={"taints": taints}
    )
    assert not node.is_initialized
    patch = registration_patch(node, made(Claim), hold_from=None)
    assert patch["spec"]["taints"] == []
    assert patch["metadata"]["labels"][labels.INITIALIZED] is None


def test_a_node_that_a_user_has_cordoned_is_not_held():
    patch = registration_patch(made(Node, spec={"unschedulable": True}), made(Claim), hold_from=5)
    assert patch["metadata"]["annotations"] == {}


@pytest.mark.parametrize(("offered", "reason"), [("0", "ResourceNotRegistered"), ("1", None)])
def test_a_node_waits_for_the_devices_that_its_pods_request(offered, reason):
    node = made(Node, status={"conditions": ready(), "allocatable": {GPU: offered}})
    verdict = why_not_initialized(node, made(Claim, spec={"resources": {"requests": {GPU: 1}}}))
    assert (verdict and verdict.reason) == reason


def test_a_node_is_ailing_once_it_has_worked_and_stops():
    status = {"conditions": ready("Unknown", since=100)}
    assert health_problem_of(made(Node, status=status), now=200) is None
    earned = {labels.REGISTERED: "true", labels.INITIALIZED: "true"}
    worked = made(
        Node, metadata={"name": "n", "labels": earned, "finalizers": [FINALIZER]}, status=status
    )
    assert health_problem_of(worked, now=200).repair_at == 1900


@pytest.mark.parametrize(
    ("holder", "now", "is_held"),
    [("a", 139, True), ("a", 141, False), ("", 101, True), ("", 116, False)],
)
def test_karpenter_s_lease_counts_until_it_lapses_and_through_a_handover(holder, now, is_held):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 40, "renewTime": timestamp_text(100)}
    assert made(Lease, spec=spec).is_held(now) == is_held


def test_a_status_that_has_been_written_is_not_written_again():
    resolved = ClassStatus(images=(Image("ami-1", "amd64", hardware=("plain", "gpu")),))

    def patch(status, now):
        wanted = class_status(made(StatusObject, status=status), resolved, now)
        return merge_patch(status, msgspec.json.decode(msgspec.json.encode(wanted)))

    first = patch({}, now=0)
    assert [each["id"] for each in first["amis"]] == ["ami-1", "ami-1"]
    assert patch(first, now=1000) == {}


@pytest.mark.parametrize(
    ("after", "phase", "now", "is_so"),
    [
        (60, "Ready", 159, False),
        (60, "Ready", 160, True),
        (None, "Ready", 1e9, False),
        (0, "Launched", 160, False),
    ],
)
def test_a_claim_is_consolidatable_once_its_pods_have_stayed_the_same(after, phase, now, is_so):
    entry = node_entry("n", phase)
    view = view_of(NodePool("default", consolidate_after=after), entry)
    place(view, "web", "n", time=100)
    assert (disruption_conditions(view, entry, now)["Consolidatable"] is not None) == is_so


def test_a_node_hears_that_it_is_ready_though_intake_has_yet_to_copy_it():
    entry = node_entry("n")
    inventory = SimpleNamespace(claims={"n": made(Claim)}, node_of={"n": made(Node)}.get)
    remarks = events_for(view_of(NodePool("default"), entry), inventory, NodeChanged(entry))
    assert {each.kind: each.reason for each in remarks} == {"NodeClaim": "Ready", "Node": "Ready"}


@pytest.mark.parametrize(("estimated", "said"), [((), "at $1"), (("t",), "at an estimated $1")])
def test_an_event_says_when_its_price_is_an_estimate(estimated, said):
    entry = node_entry("n")
    entry.node.labels.update({labels.INSTANCE_TYPE: "t", labels.CAPACITY_TYPE: labels.ON_DEMAND})
    view = view_of(pool := NodePool("default"), entry)
    catalog = Catalog("r", (), (), on_demand_estimated=estimated)
    commit(view.offerings, Offered(NodeClass(pool.node_class), catalog))
    inventory = SimpleNamespace(claims={"n": made(Claim)}, node_of={}.get)
    [event] = events_for(view, inventory, NodeChanged(entry))
    assert said in event.message


def test_only_pods_that_count_one_another_share_a_lane():
    def of(app):
        return PodSet(equalities({"app": app}), ("default",))

    rules = {
        "web": PodRules(spreads=(Spread(of("web"), labels.ZONE, 1),)),
        "cache": PodRules(affinity=(AffinityTerm(of("db"), labels.ZONE),)),
        "db": PodRules(),
        "job": PodRules(),
    }
    shapes = {a: PodShape("default", {"app": a}, rules=r).identified() for a, r in rules.items()}
    order = ["web-0", "db-0", "job-0", "cache-0", "web-1", "job-1"]
    pods = [pod_entry(each, "Planned", "n", shape=shapes[each[:-2]]) for each in order]
    found = independent_groups(pods, {each.id: each for each in shapes.values()})
    assert [[each.pod for each in lane] for lane in found] == [
        ["web-0", "web-1"],
        ["db-0", "cache-0"],
        ["job-0"],
        ["job-1"],
    ]
