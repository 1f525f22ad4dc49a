"""What intake makes of a running cluster, and that shadow mode makes the same of it."""

import json

import pytest
from msgspec import Raw

from tenon_intake.admission.staging import StagedObjects, manifest_of
from tenon_intake.kubernetes import pods as pod_copying
from tenon_intake.kubernetes.copying import KINDS, ObjectCopier
from tenon_kube.manifests import reader_of
from tenon_manifests.load import load_sources
from tenon_model.catalog import Catalog
from tenon_model.quantity import format_resources
from tenon_state.plans import PodEntry
from tenon_state.view import View
from tests.support import objects
from tests.support.views import commit

UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Copy:
    """Intake's copy of an API server that has the node `n`."""

    def __init__(self, monkeypatch):
        self.view, self.now = View(), 1000.0
        self._live = {kind: {} for kind in KINDS}
        self._staged = StagedObjects(self.view.objects)
        self._copier = ObjectCopier(self._staged, self._live)
        monkeypatch.setattr(pod_copying, "time", lambda: self.now)
        self.put(objects.node("n"))

    def put(self, *changed):
        for each in changed:
            seen = reader_of(each["kind"])(Raw(json.dumps(each).encode()))
            of_kind = self._live[each["kind"]]
            self._copier.changed(of_kind.get(seen.key), seen)
            of_kind[seen.key] = seen
        self.wait(0)

    def delete(self, kind, name):
        self._copier.changed(self._live[kind].pop(f"default/{name}"), None)
        self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        self._copier.copy(100)
        while self._copier:
            self._copier.copy(100)
        commit(self.view.objects, *self._staged.take())

    def shape(self, name):
        known = self.view.objects.pods.get(f"default/{name}")
        return known and self.view.objects.shapes[known.shape]

    @property
    def node(self):
        return self.view.objects.get("Node", "n").node

    @property
    def shadowed(self):
        stored = (each for kind in self.view.objects.stored.values() for each in kind.values())
        loaded = load_sources((), over=map(manifest_of, stored), has_controllers=True)
        return loaded.snapshot(lambda _: Catalog("r", (), ()))


@pytest.fixture
def copy(monkeypatch):
    return Copy(monkeypatch)


def pod(name, cpu="1", *, owner=None, status=None, metadata=None, **spec):
    made = objects.pod(name, cpu, namespace="default", **spec)
    made["metadata"] |= {"uid": name} | (metadata or {})
    if owner:
        kind, _, own = owner.partition("/")
        made["metadata"]["ownerReferences"] = [{"kind": kind, "name": own, "controller": True}]
    waiting = {} if "nodeName" in spec else {"conditions": [UNSCHEDULABLE]}
    return made | {"status": waiting | (status or {})}


def workload(kind, name, replicas=1, cpu="1"):
    made = objects.deployment(name, replicas, cpu, kind=kind)
    made["metadata"]["namespace"] = "default"
    return made


def claim(mode="ReadWriteOnce", **spec):
    made = objects.manifest("PersistentVolumeClaim", "data", namespace="default")
    made["metadata"]["uid"] = "data"
    return made | {"spec": {"accessModes": [mode], **spec}}


def storage_class(name, mode):
    return objects.manifest("StorageClass", name, provisioner="disk", volumeBindingMode=mode)


def cpu_of(shape):
    return format_resources(shape.requests)["cpu"]


MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


@pytest.mark.parametrize(
    ("replicas", "kept_for"), [(1, pod_copying.RETURN_SECONDS), (None, 30.0), (0, 0.0)]
)
def test_a_node_expects_a_stateful_pod_back_while_it_may_come(copy, replicas, kept_for):
    copy.put(*([] if replicas is None else [workload("StatefulSet", "db", replicas)]))
    copy.put(pod("db-0", owner="StatefulSet/db", nodeName="n"))
    copy.delete("Pod", "db-0")
    if kept_for:
        copy.wait(kept_for - 1)
        assert [(each.pod, cpu_of(each.room)) for each in copy.node.expected] == [
            ("default/db-0", "1")
        ]
        copy.wait(1)
    assert not copy.node.expected


@pytest.mark.parametrize("outcome", [{"nodeName": "n"}, {}])
def test_the_wait_for_a_stateful_pod_ends_once_its_successor_is_judged(copy, outcome):
    successor = {"owner": "StatefulSet/db", "metadata": {"uid": "second"}}
    copy.put(pod("db-0", owner="StatefulSet/db", nodeName="n"))
    copy.put(pod("db-0", status={"conditions": []}, **successor))
    assert copy.node.expected
    copy.put(pod("db-0", **successor, **outcome))
    assert not copy.node.expected


def test_only_one_pod_at_a_time_is_planned_onto_a_read_write_once_pod_claim(copy):
    volume = objects.manifest("PersistentVolume", "pv", spec={"csi": {"driver": "efs"}})
    copy.put(volume, claim("ReadWriteOncePod", volumeName="pv"))
    copy.put(
        *(pod(name, volumes=MOUNT) for name in "ab"), pod("holder", volumes=MOUNT, nodeName="n")
    )
    assert [copy.shape(name).obstacle.reason for name in "ab"] == ["VolumeInUse"] * 2
    assert all(each.shape.obstacle for each in copy.shadowed.pending)
    copy.delete("Pod", "holder")
    (free,) = (name for name in "ab" if not copy.shape(name).obstacle)
    assert copy.shape(free).needs_scheduler
    copy.delete("Pod", free)
    assert not copy.shape("ab".replace(free, "")).obstacle


@pytest.mark.parametrize("name", [None, "", "mistyped", "at-once", "later"])
def test_a_claim_that_no_node_would_bind_is_an_obstacle(copy, name):
    copy.put(storage_class("at-once", "Immediate"), storage_class("later", "WaitForFirstConsumer"))
    copy.put(claim(storageClassName=name), pod("app", volumes=MOUNT))
    for shape in (copy.shape("app"), copy.shadowed.pending[0].shape):
        reason = shape.obstacle and shape.obstacle.reason
        assert reason == (None if name == "later" else "VolumeUnbound")


@pytest.mark.parametrize("reason", ["SchedulingGated", "SchedulerError", "Queued"])
def test_only_a_pod_that_is_unschedulable_waits_for_tenon(copy, reason):
    copy.put(pod("a"), pod("b", status={"conditions": [UNSCHEDULABLE | {"reason": reason}]}))
    assert list(copy.view.objects.pods) == ["default/a"]
    assert [each.pods for each in copy.shadowed.pending] == [["default/a"]]


def test_a_preempting_pod_is_not_planned_and_keeps_its_room(copy):
    copy.put(pod("urgent", "3", status={"nominatedNodeName": "n"}))
    assert not (copy.shape("urgent"))
    assert not (copy.shadowed.pending)
    assert copy.node.expected == copy.shadowed.nodes[0].expected
    assert [cpu_of(each.room) for each in copy.node.expected] == ["3"]
    copy.put(pod("urgent", "3"))
    assert copy.shape("urgent")
    assert not copy.node.expected


@pytest.mark.parametrize(
    ("wanted", "held", "reason", "counted"),
    [("1", "3", "", "3"), ("3", "1", "Deferred", "3"), ("3", "1", "Infeasible", "1")],
)
def test_an_unfinished_resize_counts_as_kube_scheduler_counts_it(
    copy, wanted, held, reason, counted
):
    status = {
        "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": held}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    copy.put(pod("app", wanted, nodeName="n", status=status))
    assert cpu_of(copy.shape("app")) == counted
    assert copy.shadowed.running[0].shape == copy.shape("app")


@pytest.mark.parametrize(("generation", "moved_at"), [(2, "3"), (1, "1")])
def test_a_resized_pod_moves_at_the_size_of_its_template(copy, generation, moved_at):
    own = {"owner": "ReplicaSet/web", "metadata": {"generation": generation}}
    copy.put(pod("web-a", nodeName="n", **own), pod("web-b", moved_at, **own))
    copy.put(workload("ReplicaSet", "web", 5, "3"))
    assert cpu_of(copy.shape("web-a")) == "1"
    assert copy.shape("web-a").once_moved == copy.shape("web-b")
    assert copy.shadowed.running[0].shape == copy.shape("web-a")
    assert [each.pods for each in copy.shadowed.pending] == [["default/web-b"]]


def test_a_daemon_set_is_as_large_as_its_template_or_its_newest_pod(copy):
    def daemon(name, cpu, hour):
        started = {"startTime": f"2026-01-01T0{hour}:00:00Z"}
        return pod(name, cpu, owner="DaemonSet/agent", nodeName="n", status=started)

    def size():
        assert copy.view.setup().daemon_sets == copy.shadowed.setup.daemon_sets
        return cpu_of(copy.view.setup().daemon_sets[0].shape)

    copy.put(workload("DaemonSet", "agent", cpu="1"), daemon("old", "3", 1))
    assert size() == "3"
    copy.put(daemon("new", "2", 2))
    assert size() == "2"
    copy.put(daemon("newest", "500m", 3))
    assert size() == "1"


@pytest.mark.parametrize(
    ("spec", "is_left"),
    [
        ({"volumes": [{"name": "token", "projected": {}}], "dnsPolicy": "None"}, False),
        ({"volumes": [{"name": "disk", "iscsi": {}}]}, True),
        ({"volumes": [{"name": "disk", "awsElasticBlockStore": {}}]}, True),
        ({"workloadRef": {"name": "gang"}}, True),
        ({"hostUsers": False}, True),
        ({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}, True),
        ({"fieldOfTheFuture": 1}, True),
        ({"affinity": {"nodeAffinity": {"requiredDuringExecution": {}}}}, True),
    ],
)
def test_a_pod_with_a_feature_that_is_not_modelled_is_left_to_kube_scheduler(copy, spec, is_left):
    copy.put(pod("app", **spec))
    entry = PodEntry("default/app", "app", copy.shape("app").id, "Planned", "n", 1, 0.0)
    assert copy.view.needs_scheduler(entry) == is_left
