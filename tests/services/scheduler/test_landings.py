"""Under Kubernetes, the plans follow what the API server says."""

from time import time

from msgspec.structs import replace

from tenon_model.pool import NodePool
from tenon_scheduler.stamp import Stamp
from tenon_scheduler.transitions.steps import node_step, pod_step
from tenon_state.guards import Guards
from tenon_state.instances import InCharge, Launch
from tenon_state.objects import Admission, PodsAdmitted, Synced
from tenon_state.plans import PodsChanged, Purpose
from tenon_state.view import STALE_SECONDS
from tests.support.views import SHAPE, commit, node_entry, place, pod_entry, view_of

STAMP = Stamp(9, 100.0)


def on_kubernetes(*entries, mode="active"):
    view = view_of(NodePool("default"), *entries)
    commit(view.objects, Synced(mode, time=100.0))
    return view


def lands(view, pod, node, **details):
    commit(view.objects, PodsAdmitted(Admission("uid", SHAPE.id, node=node, **details), [pod]))
    return pod_step(view, pod, STAMP)


def test_a_pod_is_bound_where_it_lands_and_not_where_it_was_planned():
    view = on_kubernetes(node_entry("a"), node_entry("b"))
    place(view, "default/web", "a", status="Planned")
    step = lands(view, "default/web", "b")
    assert (step.status, step.node) == ("Bound", "b")


def test_an_evicted_pod_stays_evicted_while_it_stops():
    view = on_kubernetes(node_entry("a", "Draining"))
    place(view, "default/web", "a")
    commit(view.plans, PodsChanged([pod_entry("default/web", "Evicted", "a")]))
    assert lands(view, "default/web", "a", terminating=True) is None


def test_a_node_is_tenon_s_own_for_as_long_as_the_launcher_has_it():
    given = node_entry("a", claimed_at=0)
    view = on_kubernetes(given)
    commit(view.instances, Launch("a", "Ready", 0.0, node=given.node, price=2.0))
    adopted = node_step(view, "a", STAMP).entry
    assert (adopted.claimed_at, adopted.price) == (9, 2.0)
    assert node_step(on_kubernetes(adopted), "a", STAMP).entry.claimed_at == 0


def test_nothing_is_decided_in_shadow_mode_out_of_charge_or_from_a_stale_copy():
    active, shadow, waiting = on_kubernetes(), on_kubernetes(mode="shadow"), on_kubernetes()
    for view in (active, shadow):
        commit(view.instances, InCharge(True))
    assert [view.may_act(101.0) for view in (active, shadow, waiting)] == [True, False, False]
    assert not active.may_act(101.0 + STALE_SECONDS)


def test_a_node_that_a_move_turned_out_to_need_is_not_given_up_again():
    now = time()

    def hold(purpose):
        entry = replace(node_entry("a", time=now - 1000), bought_for=purpose)
        view = on_kubernetes(entry)
        place(view, "default/web", "a")
        found = Guards(view, now).against_starting(entry, "Underutilized")
        return found and found.reason

    assert hold(Purpose(1, is_overflow=True)) == "RecentMove"
    assert hold(Purpose(1)) is None
    assert hold(Purpose(2, is_overflow=True)) is None  # It has lost a pod since.
