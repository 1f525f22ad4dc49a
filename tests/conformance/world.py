"""The cluster that a case builds up, step by step."""

from __future__ import annotations

from dataclasses import dataclass, field

from tests.support.checker import admission, kube
from tests.support.checker.admission import Objects
from tests.support.checker.kube import Json, dig
from tests.support.checker.shapes import Shapes
from tests.support.shorthand import (
    Failure,
    Key,
    carries,
    key_of,
    keys,
    launched_node,
    make_node,
    make_pods,
    make_pool,
    merged,
    owned_by,
    replica_set_of,
)


@dataclass
class World:
    objects: dict[Key, Json] = field(default_factory=dict)
    groups: dict[str, set[str]] = field(default_factory=dict)
    launched: int = 0

    def apply(self, item: Json) -> None:
        if "kind" in item:
            self._apply_object(item)
        elif set(item) == {"pods"}:
            pods = list(make_pods(item["pods"]))
            self._put(*pods)
            self._group(item["pods"]["name"]).update(map(kube.name_of, pods))
        elif set(item) == {"pool"}:
            self._put(make_pool(item["pool"]))
        elif set(item) == {"node"}:
            self._put(make_node(item["node"]))
        else:
            raise Failure(f"unknown apply item: {', '.join(item)}")

    def delete(self, item: Json) -> None:
        if "kind" in item:
            keys("delete", item, "kind name", "namespace")
            key = key_of({"kind": item["kind"], "metadata": item})
            if key not in self.objects:
                raise Failure(f"nothing to delete: {' '.join(key)}")
            self.remove(key)
        elif "pods" in item:
            keys("delete", item, "pods", "notOn")
            for pod in self.pods(item["pods"]):
                node = self.node_of(pod)
                if not (node and "notOn" in item and carries(kube.labels_of(node), item["notOn"])):
                    del self.objects[key_of(pod)]
        else:
            keys("delete", item, "pending")
            for (kind, name), obj in list(self.objects.items()):
                if item["pending"] and kind == "Pod" and not obj["spec"].get("nodeName"):
                    del self.objects[kind, name]

    def remove(self, key: Key) -> None:
        """Removes an object with what it owns, or a node with the pods on it."""
        self.objects.pop(key, None)
        if key[0] != "Pod":
            for other, obj in list(self.objects.items()):
                if key in (admission.owner_of(obj), ("Node", dig(obj, "spec", "nodeName"))):
                    self.remove(other)

    def members(self, groups: str | list[str]) -> list[str]:
        names = [groups] if isinstance(groups, str) else groups
        if unknown := [name for name in names if name not in self.groups]:
            raise Failure(f"no group named {unknown[0]}")
        return sorted({pod for name in names for pod in self.groups[name]})

    def pods(self, groups: str | list[str]) -> list[Json]:
        found = (self.objects.get(("Pod", name)) for name in self.members(groups))
        return [pod for pod in found if pod]

    def node_of(self, pod: Json) -> Json | None:
        return self.objects.get(("Node", pod["spec"].get("nodeName", ""))) or self.objects.get(
            ("NodeClaim", pod["spec"].get("nodeName", ""))
        )

    def carry_out(self, plan: Json) -> None:
        """Does what the plan says: refuses objects, launches nodes, binds pods, removes nodes."""
        refused = [(each["kind"], each["name"]) for each in plan["rejected"]]
        objects = Objects(obj for key, obj in self.objects.items() if key not in refused)
        placed = {each["pod"]: each["node"] for each in plan["placements"]}
        for workload, pod in list(admission.expand(objects, preferred=placed)):
            self._create(workload, pod, keep=kube.name_of(pod) in placed)
        for key in refused:
            self.objects.pop(key, None)
        for claim in plan["nodeClaims"]:
            self._launch(claim, objects)
        for name, node in placed.items():
            self._bind(self.objects["Pod", name], node, objects)
        for disruption in plan.get("disruptions") or ():
            for name in disruption["nodes"]:
                self.remove(("Node", name))

    def _put(self, *objects: Json) -> None:
        self.objects.update((key_of(obj), obj) for obj in objects)

    def _group(self, name: str) -> set[str]:
        return self.groups.setdefault(name, set())

    def _apply_object(self, obj: Json) -> None:
        name = dig(obj, "metadata", "name")
        if obj["kind"] in (*admission.WORKLOAD_KINDS, "DaemonSet"):
            obj = merged({"metadata": {"uid": f"{obj['kind']}-{name}".lower()}}, obj)
            self._group(name)
        elif obj["kind"] == "Pod":
            self._group(name).add(kube.name_of(obj))
        self._put(obj)

    def _create(self, workload: Json, pod: Json, keep: bool) -> None:
        """Only a placed pod is kept: the workload makes the others again in the next step."""
        self._group(workload["metadata"]["name"]).add(kube.name_of(pod))
        if keep:
            owner = replica_set_of(workload) if workload["kind"] == "Deployment" else workload
            self._put(owner, owned_by(pod, owner))
            for claim in admission.claims_from(workload, pod):
                self.objects.setdefault(key_of(claim), claim)

    def _launch(self, claim: Json, objects: Objects) -> None:
        self.launched += 1
        self._put(launched_node(claim))
        labels, taints = kube.with_aliases(claim["labels"]), kube.taints(claim.get("taints"))
        for daemon_set in objects["DaemonSet"].values():
            name = daemon_set["metadata"]["name"]
            pod = owned_by(admission.pod_from(daemon_set, f"{name}-{claim['name']}"), daemon_set)
            if Shapes(objects).shape(pod).suits(claim["name"], labels, taints):
                self._group(name).add(kube.name_of(pod))
                self._bind(pod, claim["name"], objects)

    def _bind(self, pod: Json, node: str, objects: Objects) -> None:
        spec = pod["spec"] if pod["spec"].get("nodeName") else admission.admitted(pod, objects)
        self._put(pod | {"spec": spec | {"nodeName": node}, "status": {"phase": "Running"}})
