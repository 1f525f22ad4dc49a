"""Turns a case's shorthand into Kubernetes objects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tests.support.checker import kube
from tests.support.checker.kube import Json

LONG_AGO = "2024-01-01T00:00:00Z"
DEFAULT_ALLOCATABLE = {"cpu": "16", "memory": "64Gi", "pods": "110"}
NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}

Key = tuple[str, str]  # An object's kind, and its name as a plan spells it.


def pick(source: Json, names: str) -> Json:
    return {name: source[name] for name in names.split() if source.get(name) is not None}


def merged(base: Json, over: Json) -> Json:
    """Mappings merge at every depth; any other value replaces."""
    both = [k for k in over if isinstance(base.get(k), dict) and isinstance(over[k], dict)]
    return base | over | {key: merged(base[key], over[key]) for key in both}


def make_pods(item: Json) -> Iterator[Json]:
    optional = "count namespace labels annotations requests limits phase terminating spec"
    keys("pods", item, "name", optional)
    container = {"name": "app", "image": "app", "resources": pick(item, "requests limits")}
    metadata = {"namespace": "default"} | pick(item, "namespace labels annotations")
    if item.get("terminating"):
        metadata["deletionTimestamp"] = LONG_AGO
    spec = merged({"containers": [container]}, item.get("spec") or {})
    status = {"phase": item.get("phase", "Running" if spec.get("nodeName") else "Pending")}
    for index in range(item.get("count", 1)):
        named = {"name": f"{item['name']}-{index}"} | metadata
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": named, "spec": spec, "status": status}


def make_pool(item: Json) -> Json:
    optional = "requirements labels annotations taints startupTaints weight limits spec"
    keys("pool", item, "name", optional)
    node_spec = {"nodeClassRef": NODE_CLASS, "requirements": []}
    template = {
        "metadata": pick(item, "labels annotations"),
        "spec": node_spec | pick(item, "requirements taints startupTaints"),
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": item["name"]},
        "spec": merged(
            {"template": template} | pick(item, "weight limits"), item.get("spec") or {}
        ),
    }


def make_node(item: Json) -> Json:
    keys("node", item, "name", "labels taints unschedulable allocatable hostname")
    hostname = {kube.HOSTNAME: item["name"]} if item.get("hostname", True) else {}
    allocatable = DEFAULT_ALLOCATABLE | (item.get("allocatable") or {})
    metadata = {"name": item["name"], "labels": hostname | (item.get("labels") or {})}
    return ready_node(metadata, pick(item, "taints unschedulable"), allocatable, allocatable)


def launched_node(claim: Json) -> Json:
    labels = claim["labels"] | {kube.REGISTERED: "true", kube.INITIALIZED: "true"}
    metadata = pick(claim, "name annotations") | {"labels": labels}
    return ready_node(metadata, pick(claim, "taints"), claim["capacity"], claim["allocatable"])


def ready_node(metadata: Json, spec: Json, capacity: Json, allocatable: Json) -> Json:
    conditions = [{"type": "Ready", "status": "True"}]
    status = {"capacity": capacity, "allocatable": allocatable, "conditions": conditions}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": spec,
        "status": status,
    }


def owned_by(obj: Json, owner: Json) -> Json:
    reference = pick(owner, "apiVersion kind") | pick(owner["metadata"], "name uid")
    return merged(obj, {"metadata": {"ownerReferences": [reference | {"controller": True}]}})


def replica_set_of(deployment: Json) -> Json:
    name = f"{deployment['metadata']['name']}-5d8f7c9b6"
    metadata = {"name": name, "namespace": kube.namespace_of(deployment), "uid": name}
    spec = pick(deployment["spec"], "replicas selector template")
    replica_set = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": metadata,
        "spec": spec,
    }
    return owned_by(replica_set, deployment)


def key_of(obj: Json) -> Key:
    return obj["kind"], kube.name_of(obj)


def text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def carries(labels: kube.Labels, wanted: Json) -> bool:
    def accepted(value: Any) -> list[str | None]:
        options = value if isinstance(value, list) else [value]
        return [None if option is None else text(option) for option in options]

    return all(labels.get(key) in accepted(value) for key, value in wanted.items())


class Failure(Exception):
    """A case is malformed, or a step gave no plan to judge."""


def keys(what: str, given: Any, required: str, optional: str = "") -> None:
    """Holds a mapping to its space-separated lists of keys."""
    if not isinstance(given, dict):
        raise Failure(f"{what} must be a mapping")
    if unknown := given.keys() - {*required.split(), *optional.split()}:
        raise Failure(f"unknown key in {what}: {', '.join(sorted(unknown))}")
    if missing := set(required.split()) - given.keys():
        raise Failure(f"missing key in {what}: {', '.join(sorted(missing))}")
