"""Builds views from records, as the logs would."""

from msgspec import Raw

from tenon_model import labels
from tenon_model.node import Node
from tenon_model.pod import PodShape
from tenon_state.objects import Admission, PodsAdmitted, ShapeKnown, Stored
from tenon_state.plans import NodeChanged, NodeEntry, PodEntry, PodsChanged
from tenon_state.slice import Commit
from tenon_state.view import View

SHAPE = PodShape("default", requests={"cpu": 100}).identified()


def commit(slice_, *records, **details):
    slice_.fold(Commit(list(records), **details), slice_.position + 1)


def node_entry(name, phase="Ready", *, price=1.0, time=0.0, claimed_at=1, **node):
    machine = Node(name, {labels.POOL: "default"}, **node)
    return NodeEntry(machine, phase, 1, time, claimed_at, price=price)


def pod_entry(pod, status, node="", *, shape=SHAPE, revision=1, time=0.0):
    return PodEntry(pod, "uid", shape.id, status, node, revision, time)


def view_of(pool, *entries):
    view = View()
    commit(view.objects, Stored("NodePool", pool.name, Raw(b"{}"), pool=pool))
    commit(view.plans, *map(NodeChanged, entries))
    return view


def place(view, pod, node, shape=SHAPE, status="Bound", time=0.0):
    commit(view.objects, ShapeKnown(shape), PodsAdmitted(Admission("uid", shape.id), [pod]))
    commit(view.plans, PodsChanged([pod_entry(pod, status, node, shape=shape, time=time)]))
