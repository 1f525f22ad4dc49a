"""An API server in memory. A stored object is never changed: each write stores a new one."""

from collections import defaultdict, deque
from random import Random

from tests.support import clock
from tests.support.simulated_kubernetes.objects import (
    REGION,
    ZONE,
    dig,
    is_deleting,
    is_ready,
    is_terminal,
    key_of,
    labels_of,
    namespace_of,
    node_of,
    selects,
    timestamp,
    uid_of,
)

_HISTORY = 5000  # How many changes of a resource a watch can go back.
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_POD_DEFAULTS = {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30}


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def plural_of(kind):
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def merged(target, patch, *, strategic=False):
    """A JSON merge patch. A strategic one also merges conditions by their type."""
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(result.get(name), value, strategic=strategic)
        elif strategic and name == "conditions":
            by_type = {each["type"]: each for each in result.get(name, ())}
            by_type |= {each["type"]: merged(by_type.get(each["type"]), each) for each in value}
            result[name] = list(by_type.values())
        else:
            result[name] = value
    return result


class ApiServer:
    """Every call takes effect at once. Latency is added by its clients, in `clients.py`."""

    def __init__(self, seed=0, *, topology_labels=False, slowness=1.0):
        """`topology_labels` turns on PodTopologyLabelsAdmission, as from Kubernetes 1.35.

        `slowness` multiplies latencies and computing times, as a busy machine does.
        """
        self.slowness = slowness
        self.random = Random(f"kubernetes/{seed}")
        self.objects = defaultdict(dict)  # By resource, then by key.
        self.watchers = defaultdict(list)  # Each is called with an object before and after a write.
        self.version = 0
        self._history = defaultdict(lambda: deque(maxlen=_HISTORY))
        self._topology_labels = topology_labels

    def get(self, resource, key):
        if (found := self.objects[resource].get(key)) is None:
            raise Refused(404, f'{resource} "{key}" not found')
        return found

    def changes_since(self, resource, version):
        history = self._history[resource]
        if len(history) == _HISTORY and history[0][0] > version:
            raise Refused(410, "too old resource version")
        return [(before, after) for at, before, after in history if at > version]

    def create(self, resource, obj):
        metadata = {
            "uid": f"{self.random.getrandbits(128):032x}",
            "creationTimestamp": timestamp(clock.now()),
            "generation": 1,
        }
        if prefix := obj["metadata"].get("generateName"):
            metadata["name"] = prefix + "".join(self.random.choices(_NAME_LETTERS, k=5))
        obj = merged(merged({}, obj), {"metadata": metadata})
        if resource == "pods":
            obj |= {"spec": _POD_DEFAULTS | obj["spec"], "status": {"phase": "Pending"}}
        if key_of(obj) in self.objects[resource]:
            raise Refused(409, f'{resource} "{key_of(obj)}" already exists')
        return self._store(resource, None, obj)

    def apply(self, obj):
        resource = plural_of(obj["kind"])
        if key_of(obj) in self.objects[resource]:
            return self.patch(resource, key_of(obj), obj)
        return self.create(resource, obj)

    def patch(self, resource, key, patch, subresource="", *, strategic=False):
        before = self._checked(resource, key, patch.get("metadata", {}))
        ignored = "spec" if subresource == "status" else "status"
        patch = {name: value for name, value in patch.items() if name != ignored}
        after = merged(before, patch, strategic=strategic)
        if after == before:
            return before
        if after.get("spec") != before.get("spec"):
            after = merged(after, {"metadata": {"generation": after["metadata"]["generation"] + 1}})
        return self._store(resource, before, after)

    def set_condition(self, pod, condition, **status):
        condition = condition | {"lastTransitionTime": timestamp(clock.now())}
        patch = {"metadata": {"uid": uid_of(pod)}, "status": {"conditions": [condition], **status}}
        return self.patch("pods", key_of(pod), patch, "status", strategic=True)

    def delete(self, resource, key, options=None):
        options = options or {}
        before = self._checked(resource, key, options.get("preconditions") or {})
        grace = 0
        if resource == "pods" and node_of(before) and not is_terminal(before):
            asked = options.get("gracePeriodSeconds")
            grace = before["spec"]["terminationGracePeriodSeconds"] if asked is None else asked
        if is_deleting(before) and grace >= before["metadata"]["deletionGracePeriodSeconds"]:
            return before
        due = timestamp(clock.now() + grace)
        marks = {"deletionTimestamp": due, "deletionGracePeriodSeconds": grace}
        return self._store(resource, before, merged(before, {"metadata": marks}))

    def bind(self, key, binding):
        pod, node = self._checked("pods", key, binding["metadata"]), binding["target"]["name"]
        if node_of(pod) or is_deleting(pod):
            raise Refused(409, f"pod {key} is already assigned to a node, or is being deleted")
        scheduled = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
        scheduled["lastTransitionTime"] = timestamp(clock.now())
        patch = {"spec": {"nodeName": node}, "status": {"conditions": [scheduled]}}
        if self._topology_labels:
            facts = dig(self.objects["nodes"], node, "metadata", "labels", default={})
            patch["metadata"] = {"labels": {k: facts[k] for k in (ZONE, REGION) if k in facts}}
        return self._store("pods", pod, merged(pod, patch, strategic=True))

    def evict(self, key, eviction):
        options = eviction.get("deleteOptions") or {}
        pod = self._checked("pods", key, options.get("preconditions") or {})
        if pod["status"]["phase"] == "Running" and not is_deleting(pod):
            self._spend_budget(pod)
        reason = "EvictionByEvictionAPI"
        self.set_condition(pod, {"type": "DisruptionTarget", "status": "True", "reason": reason})
        return self.delete("pods", key, options)

    def _spend_budget(self, pod):
        budgets = [
            each
            for each in self.objects["poddisruptionbudgets"].values()
            if namespace_of(each) == namespace_of(pod)
            and selects(each["spec"].get("selector"), labels_of(pod))
        ]
        if len(budgets) > 1:
            raise Refused(500, "this pod has more than one PodDisruptionBudget")
        for budget in budgets:
            status = budget.get("status", {})
            is_met = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
            is_lenient = dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
            if not is_ready(pod) and (is_met or is_lenient):
                return
            is_current = status.get("observedGeneration") == budget["metadata"]["generation"]
            if not (is_current and status["disruptionsAllowed"]):
                raise Refused(429, "the eviction would violate the pod's disruption budget")
            spent = {
                "disruptionsAllowed": status["disruptionsAllowed"] - 1,
                "disruptedPods": {pod["metadata"]["name"]: timestamp(clock.now())},
            }
            self.patch("poddisruptionbudgets", key_of(budget), {"status": spent}, "status")

    def _checked(self, resource, key, preconditions):
        found = self.get(resource, key)
        for field in ("uid", "resourceVersion"):
            if preconditions.get(field) not in (None, "", found["metadata"][field]):
                raise Refused(409, f'the {field} of {resource} "{key}" has changed')
        return found

    def _store(self, resource, before, obj):
        """Removes the object instead if its deletion has nothing more to wait for."""
        self.version += 1
        metadata = obj["metadata"] | {"resourceVersion": str(self.version)}
        after = obj = obj | {"metadata": metadata}
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            del self.objects[resource][key_of(obj)]
            after = None
        else:
            self.objects[resource][key_of(obj)] = obj
        self._history[resource].append((self.version, before, after))
        for watcher in self.watchers[resource]:
            watcher(before, after)
        return obj
