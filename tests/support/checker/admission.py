"""What the API server and the workload controllers would make of an input's objects."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator

from tests.support.checker.kube import (
    Json,
    Resources,
    add_to,
    dig,
    labels_of,
    name_of,
    namespace_of,
    raise_to,
    resources,
)

WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job")

_POD_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": "NoExecute"}
    for condition in ("not-ready", "unreachable")
]
_DAEMON_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": "NoSchedule"}
    for condition in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
]


class Objects:
    """An input's objects, by kind and then by the name a plan uses for them."""

    def __init__(self, objects: Iterable[Json]) -> None:
        self._by_kind: dict[str, dict[str, Json]] = defaultdict(dict)
        for obj in objects:
            self._by_kind[obj.get("kind", "")][name_of(obj)] = obj

    def __getitem__(self, kind: str) -> dict[str, Json]:
        return self._by_kind[kind]


def is_terminal(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_terminating(obj: Json) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def is_live(pod: Json) -> bool:
    return not is_terminal(pod) and not is_terminating(pod)


def owner_of(obj: Json) -> tuple[str, str] | None:
    """The kind and name of the object's controller."""
    references = dig(obj, "metadata", "ownerReferences")
    if not references:
        return None
    owner = next((each for each in references if each.get("controller")), references[0])
    return owner["kind"], f"{namespace_of(obj)}/{owner['name']}"


def belongs_to_node(pod: Json) -> bool:
    """Whether this is a DaemonSet or static pod, which lives and dies with its node."""
    owner = owner_of(pod)
    return owner is not None and owner[0] in ("DaemonSet", "Node")


def workload_of(pod: Json, objects: Objects) -> tuple[str, str] | None:
    """The pod's controller, looking through a ReplicaSet to its Deployment."""
    owner = owner_of(pod)
    if owner is None or owner[0] != "ReplicaSet":
        return owner
    if replica_set := objects["ReplicaSet"].get(owner[1]):
        return owner_of(replica_set) if _is_managed(replica_set, objects) else owner
    return "Deployment", owner[1].rpartition("-")[0]


def expand(objects: Objects, preferred: Container[str] = ()) -> Iterator[tuple[Json, Json]]:
    """Each (workload, pod) still to be created. Free names in `preferred` are used first."""
    owned = Counter(workload_of(pod, objects) for pod in objects["Pod"].values() if is_live(pod))
    for kind in WORKLOAD_KINDS:
        for name, workload in objects[kind].items():
            if _is_managed(workload, objects) or is_terminating(workload):
                continue
            missing = max(_replicas(workload) - owned[kind, name], 0)
            free = _free_names(name, _replicas(workload), objects["Pod"])
            for pod_name in sorted(free, key=lambda each: each not in preferred)[:missing]:
                yield workload, pod_from(workload, pod_name.partition("/")[2])


def pod_from(workload: Json, name: str) -> Json:
    """A pod made from the workload's template, sharing the template's spec where it can."""
    template = workload["spec"]["template"]
    spec = template["spec"]
    if workload["kind"] == "DaemonSet":
        spec = spec | {"tolerations": [*(spec.get("tolerations") or ()), *_DAEMON_TOLERATIONS]}
    if claims := workload["spec"].get("volumeClaimTemplates"):
        volumes = [_volume_for(claim, name) for claim in claims]
        spec = spec | {"volumes": [*(spec.get("volumes") or ()), *volumes]}
    metadata = {"name": name, "namespace": namespace_of(workload), "labels": labels_of(template)}
    if annotations := dig(template, "metadata", "annotations"):
        metadata["annotations"] = annotations
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def claims_from(workload: Json, pod: Json) -> Iterator[Json]:
    """The PersistentVolumeClaims that a StatefulSet creates along with one of its pods."""
    for template in workload["spec"].get("volumeClaimTemplates") or ():
        name = f"{template['metadata']['name']}-{pod['metadata']['name']}"
        yield template | {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": namespace_of(pod)},
        }


def _volume_for(claim_template: Json, pod_name: str) -> Json:
    name = claim_template["metadata"]["name"]
    return {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod_name}"}}


def _is_managed(workload: Json, objects: Objects) -> bool:
    owner = owner_of(workload)
    return owner is not None and owner[0] == "Deployment" and owner[1] in objects["Deployment"]


def _replicas(workload: Json) -> int:
    spec = workload["spec"]
    wanted = spec.get("parallelism" if workload["kind"] == "Job" else "replicas")
    wanted = 1 if wanted is None else wanted
    if spec.get("suspend") or _is_finished(workload):
        return 0
    if spec.get("completions") is not None:
        return min(wanted, spec["completions"] - (dig(workload, "status", "succeeded") or 0))
    return wanted


def _is_finished(job: Json) -> bool:
    conditions = dig(job, "status", "conditions") or ()
    return any(c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions)


def _free_names(prefix: str, count: int, taken: Container[str]) -> list[str]:
    names: list[str] = []
    index = 0
    while len(names) < count:
        if f"{prefix}-{index}" not in taken:
            names.append(f"{prefix}-{index}")
        index += 1
    return names


def defaulted(spec: Json) -> Json:
    """The pod spec with the defaults that the API server fills in on reading any pod."""
    spec = _with_container_defaults(spec, None)
    if limits := dig(spec, "resources", "limits"):
        in_use = {name: f"{amount}m" for name, amount in _container_requests(spec).items()}
        shared = {name: in_use[name] for name in ("cpu", "memory") if name in in_use}
        requests = limits | shared | (dig(spec, "resources", "requests") or {})
        spec["resources"] = {"limits": limits, "requests": requests}
    return spec


def admitted(pod: Json, objects: Objects) -> Json:
    """The pod's spec as stored on creation: after defaults, LimitRanges and its RuntimeClass."""
    spec = defaulted(pod["spec"])
    for limit_range in objects["LimitRange"].values():
        if namespace_of(limit_range) == namespace_of(pod):
            spec = _with_container_defaults(spec, _range_defaults(limit_range))
    runtime = objects["RuntimeClass"].get(spec.get("runtimeClassName", ""))
    if overhead := dig(runtime, "overhead", "podFixed"):
        spec["overhead"] = overhead
    if node_selector := dig(runtime, "scheduling", "nodeSelector"):
        spec["nodeSelector"] = node_selector | (spec.get("nodeSelector") or {})
    held = spec.get("tolerations") or []
    extra = [*(dig(runtime, "scheduling", "tolerations") or ()), *_POD_TOLERATIONS]
    spec["tolerations"] = held + [each for each in extra if each not in held]
    return spec


def _range_defaults(limit_range: Json) -> Json:
    defaults: Json = {"limits": {}, "requests": {}}
    for item in dig(limit_range, "spec", "limits") or ():
        if item.get("type") == "Container":
            limits = (item.get("max") or {}) | (item.get("default") or {})
            defaults["limits"] |= limits
            defaults["requests"] |= (item.get("min") or {}) | limits
            defaults["requests"] |= item.get("defaultRequest") or {}
    return defaults


def _with_container_defaults(spec: Json, defaults: Json | None) -> Json:
    def fill(container: Json) -> Json:
        limits = dig(container, "resources", "limits") or {}
        requests = limits | (dig(container, "resources", "requests") or {})
        if defaults:
            limits, requests = defaults["limits"] | limits, defaults["requests"] | requests
        return container | {"resources": {"limits": limits, "requests": requests}}

    present = [field for field in ("initContainers", "containers") if spec.get(field)]
    return spec | {field: [fill(each) for each in spec[field]] for field in present}


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def effective_requests(spec: Json) -> Resources:
    """What the scheduler sets aside for a defaulted pod spec."""
    total = _container_requests(spec) | resources(dig(spec, "resources", "requests"))
    add_to(total, resources(spec.get("overhead")))
    return total


def _container_requests(spec: Json) -> Resources:
    running: Resources = {}
    peak: Resources = {}
    for container in spec.get("initContainers") or ():
        step = resources(dig(container, "resources", "requests"))
        add_to(step, running)
        raise_to(peak, step)
        if is_sidecar(container):
            running = step
    for container in spec.get("containers") or ():
        add_to(running, resources(dig(container, "resources", "requests")))
    raise_to(peak, running)
    return peak
