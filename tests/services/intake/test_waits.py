import pytest

from tenon_intake.metrics.pod_waits import PodWaits
from tenon_runtime.metrics import Buckets
from tenon_scheduler.stamp import Stamp
from tenon_state.objects import Admission, PodsAdmitted, PodsRemoved, ShapeKnown, Synced
from tenon_state.plans import PodsChanged
from tenon_state.view import View
from tests.support.views import SHAPE, commit


class Story:
    def __init__(self):
        self.now, self.view = 0.0, View()
        self.lead()

    def lead(self):
        self.planned, self.bound = Buckets(), Buckets()
        self.waits = PodWaits(self.view, self.planned, self.bound)

    def at(self, now, slice_, *records):
        self.now = now
        commit(slice_, *records)
        self.waits.notice(list(records))

    def admit(self, now, uid="first", node=""):
        admitted = PodsAdmitted(Admission(uid, SHAPE.id, node=node), ["d/p"])
        self.at(now, self.view.objects, ShapeKnown(SHAPE), admitted)

    def step(self, now, status):
        entry = Stamp(1, now).pod("d/p", Admission("first", SHAPE.id), status, "n")
        self.at(now, self.view.plans, PodsChanged([entry]))

    def waiting(self):
        longest = self.waits.longest()
        return {key[0]: longest[key] for key, count in self.waits.counts().items() if count}


@pytest.fixture
def story(monkeypatch):
    story = Story()
    monkeypatch.setattr("tenon_intake.metrics.pod_waits.time", lambda: story.now)
    return story


def test_a_wait_runs_on_through_refusals_and_failed_nodes(story):
    story.admit(0)
    for now, status in [(1, "Unschedulable"), (10, "Planned"), (20, "Evicted"), (21, "Planned")]:
        story.step(now, status)
    story.now = 25
    assert story.waiting() == {"Planned": 4}
    story.step(30, "Bound")
    story.step(31, "Bound")
    assert (story.planned.seconds, story.bound.seconds, sum(story.bound.counts)) == (11, 30, 1)
    assert story.waiting() == {}


def test_a_pod_that_takes_a_bound_ones_name_waits_anew_and_a_deleted_one_does_not(story):
    story.admit(0)
    story.step(1, "Bound")
    story.admit(50, "second")
    story.step(50, "Removed")
    story.now = 53
    assert story.waiting() == {"Pending": 3}
    story.at(54, story.view.objects, PodsRemoved(["d/p"]))
    assert story.waiting() == {}


def test_a_pod_that_kubernetes_is_ending_does_not_wait(story):
    story.at(0, story.view.objects, Synced("active"))
    story.admit(0, node="n")
    story.step(1, "Bound")
    story.step(2, "Evicted")
    assert story.waiting() == {}
    story.lead()
    assert story.waiting() == {}


def test_a_new_leader_times_a_wait_from_its_last_step(story):
    story.admit(0)
    story.step(5, "Planned")
    story.now = 100
    story.lead()
    story.step(105, "Bound")
    assert (sum(story.planned.counts), story.bound.seconds) == (0, 100)
