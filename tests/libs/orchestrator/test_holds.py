"""When a new node's hold ends."""

from types import SimpleNamespace

import msgspec
import pytest

from tenon_model import labels
from tenon_model.pod import PodShape
from tenon_model.pool import NodePool
from tenon_orchestrator.kubernetes import binding
from tenon_orchestrator.kubernetes.binding import Bindings
from tenon_orchestrator.kubernetes.holds import (
    LONGEST_HOLD_SECONDS,
    PLAN_PATIENCE_SECONDS,
    SETTLE_SECONDS,
    Holds,
)
from tenon_orchestrator.kubernetes.objects import FINALIZER, Node, timestamp_text
from tenon_state.plans import NodeChanged, Slot, SlotsHeld
from tests.support.views import SHAPE, commit, node_entry, place, view_of

OTHER = PodShape("default", requests={"cpu": 200}).identified()
WITH_A_VOLUME = PodShape("default", needs_scheduler=True).identified()


class Cluster:
    """Its node `a` is ready and held since time 0. It is its own API server, which binds all."""

    def __init__(self):
        self.view, self.refused = view_of(NodePool("default")), {}
        self._nodes = {}
        inventory = SimpleNamespace(node_of=self._nodes.get)
        self._bindings = Bindings(self, self.view, inventory, self._vet)
        self._holds = Holds(self, self.view, inventory, self._bindings)
        self.add("a")

    async def create(self, path, body):
        assert path.endswith("/binding")

    async def _vet(self, *_):
        return self.refused

    def add(self, name, phase="Ready", *, plan=1, is_held=True):
        metadata = {
            "name": name,
            "labels": {
                labels.REGISTERED: "true",
                labels.INITIALIZED: str(phase == "Ready").lower(),
            },
            "finalizers": [FINALIZER],
            "annotations": {labels.HOLD: timestamp_text(0)} if is_held else {},
        }
        spec = {"unschedulable": is_held}
        self._nodes[name] = msgspec.convert({"metadata": metadata, "spec": spec}, Node)
        commit(self.view.plans, NodeChanged(node_entry(name, phase, claimed_at=plan)))

    def plan(self, pod, node, shape=SHAPE):
        place(self.view, f"default/{pod}", node, shape, "Planned")

    def expect(self, shape):
        commit(self.view.plans, SlotsHeld("a", (Slot("move", shape, 2, 3600),)))

    async def bind(self, pod):
        await self._bindings.bind([self.view.plans.pods[f"default/{pod}"]])

    def is_open(self, now=SETTLE_SECONDS):
        return now >= self._holds.ends_at("a", self._nodes["a"])


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(binding, "time", lambda: 0.0)
    return Cluster()


async def test_a_node_is_held_until_its_pods_are_bound_or_its_time_is_up(cluster):
    cluster.plan("web", "a")
    assert not cluster.is_open(LONGEST_HOLD_SECONDS - 1)
    assert cluster.is_open(LONGEST_HOLD_SECONDS)
    await cluster.bind("web")
    assert cluster.is_open()


async def test_a_hold_outlasts_the_last_binding_until_kube_scheduler_has_seen_it(
    cluster, monkeypatch
):
    cluster.plan("web", "a")
    monkeypatch.setattr(binding, "time", lambda: 100.0)
    await cluster.bind("web")
    assert not cluster.is_open(100 + SETTLE_SECONDS / 2)
    assert cluster.is_open(100 + SETTLE_SECONDS)


@pytest.mark.parametrize("phase", ["Planned", "Launched", "Ready"])
async def test_it_waits_a_while_for_the_pods_of_its_plan_s_other_nodes(cluster, phase):
    cluster.add("b", phase)
    cluster.plan("web", "b")
    assert not cluster.is_open(PLAN_PATIENCE_SECONDS - 1)
    assert cluster.is_open(PLAN_PATIENCE_SECONDS)
    cluster.add("b", "Ready")
    assert not cluster.is_open()
    await cluster.bind("web")
    assert cluster.is_open()


@pytest.mark.parametrize(
    ("other", "shape"), [({"plan": 2}, SHAPE), ({"is_held": False}, SHAPE), ({}, WITH_A_VOLUME)]
)
def test_it_waits_for_no_other_plan_and_no_pod_that_tenon_will_not_bind(cluster, other, shape):
    cluster.add("b", **other)
    cluster.plan("web", "b", shape)
    assert cluster.is_open()


def test_a_pod_of_its_own_that_needs_the_scheduler_ends_all_waiting(cluster):
    cluster.add("b", "Launched")
    cluster.plan("web", "b")
    cluster.expect(SHAPE)
    cluster.plan("db", "a", WITH_A_VOLUME)
    assert cluster.is_open()


def test_a_replacement_waits_for_the_pods_that_it_was_bought_for(cluster):
    cluster.expect(SHAPE)
    assert not cluster.is_open(PLAN_PATIENCE_SECONDS + 1)
    commit(cluster.view.plans, SlotsHeld("a", ()))
    assert cluster.is_open()


@pytest.mark.parametrize(("shape", "opens"), [(SHAPE, True), (OTHER, False)])
@pytest.mark.parametrize("how", ["unschedulable", "on an open node", "refused by a held node"])
async def test_a_replacement_opens_if_a_pod_that_it_expects_waits_for_the_scheduler(
    cluster, how, shape, opens
):
    cluster.expect(SHAPE)
    cluster.add("b", plan=2, is_held=how == "refused by a held node")
    assert not cluster.is_open()
    if how == "unschedulable":
        place(cluster.view, "default/web", "", shape, "Unschedulable")
    else:
        cluster.plan("web", "b", shape)
    if how == "refused by a held node":
        assert not cluster.is_open()
        cluster.refused["default/web"] = "it would break a spread"
        await cluster.bind("web")
    assert cluster.is_open() == opens
