from collections import Counter

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from tenon_model.changes import Changes
from tenon_model.launch import Exclusion, LaunchRequest
from tenon_model.pod import PodShape
from tenon_model.pool import NodePool
from tenon_state.disruptions import Disruptions, Move, MoveStepped
from tenon_state.instances import Instances, Launch, PodsHandled, SoldOut
from tenon_state.mirror import Mirror
from tenon_state.objects import (
    Admission,
    Consumed,
    Founded,
    Objects,
    PodsAdmitted,
    PodsRemoved,
    ShapeKnown,
    Stored,
)
from tenon_state.plans import NodeChanged, Plans, PodsChanged, Slot, SlotsHeld
from tenon_state.slice import Commit
from tests.support.views import SHAPE, commit, node_entry, place, pod_entry, view_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
nodes = st.sampled_from(["n1", "n2", "n3"])
phases = st.sampled_from(["Planned", "Launched", "Ready", "Draining", "Terminated", "Failed"])
statuses = st.sampled_from(["Planned", "Bound", "Unschedulable", "Evicted", "Removed"])
pod_entries = st.builds(pod_entry, st.sampled_from(["d/a", "d/b", "d/c"]), statuses, nodes)
plan_records = st.lists(
    st.builds(NodeChanged, st.builds(node_entry, nodes, phases, price=st.sampled_from([0.1, 0.7])))
    | st.builds(PodsChanged, st.lists(pod_entries, max_size=3))
    | st.builds(SlotsHeld, nodes, st.sampled_from([(), (Slot("Deployment/d/a", SHAPE, 2, 9.0),)])),
    max_size=25,
)


def through_a_snapshot(slice_):
    stored = msgspec.json.encode(slice_.snapshot())
    restored = type(slice_)()
    restored.restore(msgspec.json.decode(stored, type=Commit[slice_.record_type]), slice_.position)
    return restored


@seeded
@given(plan_records)
def test_a_snapshot_of_plans_rebuilds_every_index_and_the_order_of_pods(records):
    plans = Plans()
    for record in records:
        commit(plans, record)
    restored = through_a_snapshot(plans)
    assert vars(restored) | {"touched": None} == vars(plans) | {"touched": None}
    assert list(restored.pods) == list(plans.pods)
    assert plans.committed_price == round(sum(each.price for each in plans.nodes.values()), 6)


@seeded
@given(st.lists(plan_records, max_size=4))
def test_a_mirrors_changes_add_up_to_the_view(rounds):
    view = view_of(NodePool("default"))
    commit(view.objects, ShapeKnown(SHAPE), PodsAdmitted(Admission("uid", SHAPE.id), ["d/a"]))
    mirror, told = Mirror(view), {}
    for records in rounds:
        commit(view.plans, *records)
        mirror.notice(records)
        changes = mirror.changes(0.0)
        for name in changes.dropped:
            del told[name]
        for node in changes.nodes:
            told.setdefault(node.name, 0)
        for name, _, gained, _ in changes.pods:
            told[name] += gained
        held = Counter({name: len(pods) for name, pods in view.plans.pods_on.items()})
        held.update({name: slots[0].count for name, slots in view.plans.slots.items()})
        assert told == {name: held[name] for name in view.plans.nodes}
        assert mirror.changes(0.0) == Changes()


def test_a_mirror_says_nothing_of_nodes_that_did_not_change():
    view = view_of(NodePool("default"), *(node_entry(f"n{n}") for n in range(50)))
    mirror = Mirror(view)
    mirror.changes(0.0)
    place(view, "d/a", "n7")
    mirror.notice([PodsChanged([view.plans.pods["d/a"]])])
    assert mirror.changes(0.0) == Changes(pods=[("n7", SHAPE, 1, False)])


def test_a_pod_keeps_its_room_in_a_mirror_while_the_plans_catch_up_with_its_new_shape():
    view = view_of(NodePool("default"), node_entry("n"))
    place(view, "d/a", "n")
    (mirror := Mirror(view)).changes(0.0)
    relabelled = PodShape("default", {"new": "label"}, SHAPE.requests).identified()
    commit(
        view.objects, ShapeKnown(relabelled), PodsAdmitted(Admission("uid", relabelled.id), ["d/a"])
    )
    commit(view.plans, NodeChanged(node_entry("n")))
    mirror.notice([])
    assert mirror.changes(0.0).pods == []


def test_a_shape_is_forgotten_with_its_last_pod_but_not_within_a_commit():
    objects, admission = Objects(), Admission("uid", SHAPE.id)
    commit(objects, ShapeKnown(SHAPE), PodsAdmitted(admission, ["d/a"]))
    commit(objects, PodsRemoved(["d/a"]), PodsAdmitted(admission, ["d/b"]))
    assert objects.shapes == {SHAPE.id: SHAPE}
    commit(objects, PodsRemoved(["d/b"]), ShapeKnown(PodShape("unused").identified()))
    assert objects.shapes == {}


def test_the_other_slices_survive_a_snapshot():
    objects, instances, disruptions = Objects(), Instances(), Disruptions()
    pool = Stored("NodePool", "p", Raw(b'{"kind":"NodePool"}'), pool=NodePool("p", weight=3))
    pods = PodsAdmitted(Admission("uid", SHAPE.id, "Job/d/j"), ["d/j-0", "d/j-1"])
    commit(objects, pool, ShapeKnown(SHAPE), pods, Consumed(4, 5), Founded(), basis={"plans": 2})
    intent = Launch("n1", "Requested", 1.0, LaunchRequest("token", "n1", "p", "default", ()))
    commit(
        instances,
        intent,
        PodsHandled("h", "Bound", {"d/a": 3}),
        SoldOut((("t", "z", "spot"),), 9.0, (Exclusion(zone="y", node_class="c"),)),
    )
    commit(disruptions, MoveStepped(Move("m", "Empty", "Committed", ("n1",), 0.5, 1.0)))
    for each in (objects, instances, disruptions):
        assert vars(through_a_snapshot(each)) == vars(each)


def test_news_stays_in_the_outbox_until_a_commit_says_that_it_is_out():
    plans = Plans()
    commit(plans, PodsChanged([pod_entry("d/a", "Planned", "n1")]))
    commit(plans, PodsChanged([pod_entry("d/a", "Removed", "n1", revision=2)]))
    commit(plans, announced=1)
    told = [each for _, news in plans.outbox for record in news for each in plans.messages(record)]
    assert [(each.status, each.revision) for each in told] == [("Removed", 2)]


def test_an_exclusion_is_forgotten_once_a_later_record_shows_that_it_has_ended():
    instances = Instances()
    for name, until in (("ended", 200.0), ("renewed", 210.0), ("renewed", 390.0), ("new", 400.0)):
        instances.apply(SoldOut((), until, (Exclusion(reservation_id=name),)))
    assert [each.reservation_id for each in instances.sold_out_until] == ["renewed", "new"]
