"""`tenon plan` on dumps of running clusters, where the conformance cases cannot express it."""

import json

import pytest

from tenon_cloud.ec2.snapshot import bundled_catalog
from tenon_manifests.load import load_bytes
from tenon_model.plan import SolveOptions
from tenon_solver.report.plan_report import plan_report
from tests.support import objects

STOPPING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def snapshot_of(*items):
    loaded = load_bytes(json.dumps({"kind": "List", "items": items}).encode(), "dump")
    assert not loaded.rejected
    return loaded.snapshot(bundled_catalog)


def owned(name, kind, *, metadata=None, phase="Running", **spec):
    pod = objects.pod(name, nodeName="n", **spec) | {"status": {"phase": phase}}
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "db", "uid": "db", "controller": True}
    pod["metadata"] |= {"ownerReferences": [owner]} | (metadata or {})
    return pod


@pytest.mark.parametrize(
    ("first", "missing"),
    [
        (owned("db-0", "StatefulSet", metadata=STOPPING), []),
        (owned("db-0", "StatefulSet", phase="Failed"), ["default/db-0"]),
        (owned("db-2", "StatefulSet"), ["default/db-0"]),
    ],
)
def test_a_stateful_pod_keeps_its_ordinal(first, missing):
    stateful = objects.deployment("db", 2, kind="StatefulSet")
    snapshot = snapshot_of(objects.node("n"), stateful, first, owned("db-1", "StatefulSet"))
    assert [pod for group in snapshot.pending for pod in group.pods] == missing


def test_an_ephemeral_volume_pins_its_pod_but_not_the_successor():
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
    claim = objects.manifest("PersistentVolumeClaim", "db-x-tmp", spec=spec | {"volumeName": "pv"})
    volume = objects.manifest("PersistentVolume", "pv", labels={"topology.kubernetes.io/zone": "a"})
    pod = owned("db-x", "ReplicaSet", volumes=[scratch])
    (running,) = snapshot_of(objects.node("n"), claim, volume, pod).running
    assert running.shape.rules.volume_choices
    assert not running.shape.once_moved.rules.volume_choices


DRAINING = objects.node("old") | {
    "spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}
}


@pytest.mark.parametrize(
    "first",
    [
        objects.pod("first", "3", nodeName="old"),
        objects.pod("first", "3") | {"status": {"nominatedNodeName": "n"}},
    ],
)
def test_a_pending_pod_does_not_take_the_room_of_one_that_is_on_its_way(first):
    pods = (first, objects.pod("large", "3"), objects.pod("small", "1"))
    report = plan_report(snapshot_of(objects.node("n"), DRAINING, *pods), SolveOptions())
    assert [each.pod for each in report.placements] == ["default/small"]
    assert [each.pod for each in report.unschedulable] == ["default/large"]
