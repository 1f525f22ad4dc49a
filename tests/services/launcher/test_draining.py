"""The order of evictions, and what each of a cloud's notices leads to."""

from math import inf

import pytest
from msgspec.structs import replace

from tenon_launcher.evictions import next_drain
from tenon_launcher.interruptions import records_for
from tenon_launcher.waves import Wave
from tenon_model import labels
from tenon_model.catalog import Catalog, InstanceType, Offering
from tenon_model.launch import Exclusion
from tenon_model.node_class import NodeClass
from tenon_model.notice import Notice
from tenon_model.pod import PodRules, PodShape
from tenon_model.pool import NodePool
from tenon_model.taint import Toleration
from tenon_scheduler.stamp import Stamp
from tenon_scheduler.transitions.steps import node_step, outcomes, pod_step
from tenon_state.causes import Causes
from tenon_state.instances import Launch, PodsHandled
from tenon_state.objects import Admission, PodsAdmitted, PodsRemoved, Synced
from tenon_state.offerings import Offered
from tenon_state.plans import PodsChanged
from tests.support.views import commit, node_entry, place, view_of

CRITICAL = 2_000_000_000
PODS = {
    "critical-daemon": PodShape("d", priority=CRITICAL, node_bound=True),
    "critical": PodShape("d", priority=CRITICAL),
    "daemon": PodShape("d", node_bound=True),
    "ordinary": PodShape("d"),
    "static": PodShape("d", node_bound=True, priority=1),
    "tolerant": PodShape("d", rules=PodRules(tolerations=(Toleration(operator="Exists"),))),
}


def draining():
    view = view_of(NodePool("default"), node_entry("n", "Draining"))
    commit(view.objects, Synced("active"))
    for pod, shape in PODS.items():
        place(view, pod, "n", shape := shape.identified())
        owner = "DaemonSet/d/a" if "daemon" in pod else ""
        commit(view.objects, PodsAdmitted(Admission("uid", shape.id, owner, "n"), [pod]))
    return view


def evict(view, pod):
    commit(view.plans, PodsChanged([replace(pod, status="Evicted")]))


def test_each_tier_waits_until_the_one_before_has_gone():
    view, order = draining(), []
    while not (drain := next_drain(view, "n", inf, (), 0.0)).is_done:
        ((pod, _),) = drain.evict
        order.append(pod.pod)
        evict(view, pod)
        assert next_drain(view, "n", inf, (), 0.0).evict == []
        commit(view.objects, PodsRemoved([pod.pod]))
    assert order == ["ordinary", "daemon", "critical", "critical-daemon"]


def test_a_pod_that_is_stuck_terminating_holds_the_others_for_a_minute_past_its_grace():
    evict(view := draining(), view.plans.pods["ordinary"])
    assert next_drain(view, "n", inf, (), 0.0).changes_at == 90
    assert [pod.pod for pod, _ in next_drain(view, "n", inf, (), 90.0).evict] == ["daemon"]


def test_a_pod_waits_for_its_wave_only_while_there_is_time_left_to_evict_it():
    view, wave = draining(), Wave(least_difficulty=inf)
    early, late = (next_drain(view, "n", 1000.0, (), now, wave) for now in (0.0, 670.0))
    assert (early.evict, early.changes_at) == ([], 670)
    assert [pod.pod for pod, _ in late.evict] == ["ordinary"]


@pytest.mark.parametrize(("status", "evicted_again"), [("Planned", True), ("Bound", False)])
def test_a_pod_that_is_bound_just_as_it_loses_its_planned_place_is_evicted(status, evicted_again):
    view, stamp = draining(), Stamp(99, 0.0)
    commit(view.plans, PodsChanged([entry := replace(view.plans.pods["ordinary"], status=status)]))
    handled = PodsHandled("batch", "Evicted", {entry.pod: entry.revision})
    commit(view.plans, PodsChanged(list(outcomes(view, handled, stamp))))
    commit(view.plans, PodsChanged([*filter(None, [pod_step(view, entry.pod, stamp)])]))
    assert bool(next_drain(view, "n", inf, (), 0.0).evict) == evicted_again


def test_pods_are_deleted_in_time_to_have_their_grace_before_the_deadline():
    view = draining()
    early, late, last = (next_drain(view, "n", 100.0, (), now) for now in (69.0, 70.0, 100.0))
    assert (early.delete, early.changes_at) == ([], 70)
    assert (len(late.delete), late.is_done, last.is_done) == (4, False, True)


def notified(capacity_type, *kinds):
    """The view and the events, once each notice has come twice."""
    facts = {labels.CAPACITY_TYPE: capacity_type, labels.INSTANCE_TYPE: "small", labels.ZONE: "a"}
    entry = node_entry("n", price=0.0)
    entry = replace(entry, node=replace(entry.node, labels=entry.node.labels | facts))
    view, events = view_of(NodePool("default"), entry), []
    kind = InstanceType("small", {}, {}, (Offering("a", "on-demand", 2.0),))
    commit(view.offerings, Offered(NodeClass("default"), Catalog("r", (), (kind,))))
    commit(view.instances, Launch("n", "Ready", 0.0, None, "i-1", entry.node, 0.0))
    for each in kinds * 2:
        records = list(records_for(view, [Notice(each, "i-1"), Notice(each, "i-another")], 0.0))
        events += [record.event.reason for record in records if hasattr(record, "event")]
        commit(view.instances, *records)
    if step := node_step(view, "n", Stamp(2, 0.0)):
        commit(view.plans, step)
    return view, events


@pytest.mark.parametrize(
    ("kind", "sold_out", "ends_at"),
    [
        ("SpotInterruption", {Exclusion("small", "a", "spot")}, inf),
        ("ScheduledMaintenance", set(), inf),
        ("StateChange", set(), 0),
    ],
)
def test_a_notice_of_an_instances_end_closes_its_node_once(kind, sold_out, ends_at):
    view, events = notified("spot", kind)
    entry = view.plans.nodes["n"]
    assert (events, entry.node.closed) == ([kind], True)
    assert (view.instances.sold_out(1.0), Causes(view).deadline(entry)) == (sold_out, ends_at)


def test_a_rebalance_recommendation_is_only_an_event():
    view, events = notified("spot", "RebalanceRecommendation")
    assert (set(events), view.plans.nodes["n"].node.closed) == ({"RebalanceRecommendation"}, False)


def test_a_node_whose_reservation_ends_stays_at_the_on_demand_price():
    view, events = notified("reserved", "ReservationEnded")
    node = view.plans.nodes["n"].node
    assert (node.labels[labels.CAPACITY_TYPE], node.closed) == ("on-demand", False)
    assert (events, view.plans.committed_price) == (["ReservationEnded"], 2.0)
