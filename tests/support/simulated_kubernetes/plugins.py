"""kube-scheduler's default filter and score plugins, and the cache that they read.

Volumes, preemption, image locality and namespace selectors are not modelled.
"""

import math
from collections import Counter, defaultdict
from functools import lru_cache

import msgspec

from tests.support.simulated_kubernetes.objects import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    ZONE,
    amounts,
    dig,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    requests_of,
    selects,
    suits,
    tolerates,
    untolerated,
)

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_SCORED_DEFAULTS = {"cpu": "100m", "memory": "200Mi"}  # LeastAllocated's, for missing requests.
_SYSTEM_SPREADS = ((HOSTNAME, 3), (ZONE, 5))
_SIZING_FIELDS = ("containers", "initContainers", "overhead")


@lru_cache(maxsize=1024)
def _requests(sizing):
    spec = msgspec.json.decode(sizing)
    return requests_of(spec), requests_of(spec, _SCORED_DEFAULTS)


class PodInfo:
    """What the plugins read from a pod, worked out once."""

    def __init__(self, pod):
        self.spec = spec = pod["spec"]
        self.namespace, self.labels = namespace_of(pod), labels_of(pod)
        self.is_deleting = is_deleting(pod)
        sizing = {key: spec[key] for key in _SIZING_FIELDS if key in spec}
        self.requests, self.scored_requests = _requests(msgspec.json.encode(sizing))
        self.ports = [
            (port["hostPort"], port.get("protocol", "TCP"))
            for container in spec["containers"]
            for port in container.get("ports", ())
            if port.get("hostPort")
        ]
        near, apart = (
            dig(spec, "affinity", each, default={}) for each in ("podAffinity", "podAntiAffinity")
        )
        self.affinity, self.anti_affinity = near.get(REQUIRED, ()), apart.get(REQUIRED, ())
        self.preferences = [
            (each["podAffinityTerm"], sign * each["weight"])
            for sign, terms in ((1, near), (-1, apart))
            for each in terms.get(PREFERRED, ())
        ]
        self.spreads = spec.get("topologySpreadConstraints", ())
        # Pods with the same likeness are the same to every rule between pods.
        self.likeness = msgspec.json.encode(
            (self.namespace, self.labels, self.is_deleting, near, apart)
        )

    def selects(self, term, other):
        """Whether this pod's affinity term or spread constraint counts the other pod."""
        return (
            other.namespace in (term.get("namespaces") or (self.namespace,))
            and selects(term.get("labelSelector"), other.labels)
            and all(
                other.labels.get(key) == self.labels[key]
                for key in term.get("matchLabelKeys", ())
                if key in self.labels
            )
        )


class NodeInfo:
    def __init__(self):
        self.node, self.labels, self.allocatable = None, {}, {}
        self.requested, self.scored_requested, self.ports = Counter(), Counter(), Counter()


class Cache:
    """Nodes, and the pods that are bound to them or assumed to be."""

    def __init__(self):
        self.nodes = {}
        self._infos = defaultdict(NodeInfo)  # A pod may be heard of before its node, or after.
        self._alike = {}  # By likeness: one such pod, and how many of them each node has.

    def set_node(self, node):
        info = self.nodes[name_of(node)] = self._infos[name_of(node)]
        info.node, info.labels = node, labels_of(node)
        info.allocatable = amounts(node["status"]["allocatable"])

    def remove_node(self, name):
        self.nodes.pop(name).labels = {}

    def add_pod(self, pod, name, count=1):
        """A count of -1 removes it."""
        info = self._infos[name]
        for resource, amount in pod.requests.items():
            info.requested[resource] += count * amount
        for resource, amount in pod.scored_requests.items():
            info.scored_requested[resource] += count * amount
        for port in pod.ports:
            info.ports[port] += count
        _, counts = self._alike.setdefault(pod.likeness, (pod, {}))
        counts[info] = counts.get(info, 0) + count
        if not counts[info]:
            del counts[info]
            if not counts:
                del self._alike[pod.likeness]

    def groups(self):
        return self._alike.values()

    def selected(self, pod, term, *, with_deleting=True):
        """How many pods that the term selects each node has."""
        found = Counter()
        for other, counts in self._alike.values():
            if (with_deleting or not other.is_deleting) and pod.selects(term, other):
                found.update(counts)
        return found


def _by_domain(counts, key):
    domains = Counter()
    for info, count in counts.items():
        if key in info.labels:
            domains[key, info.labels[key]] += count
    return domains


def _spread_domains(cache, pod, spread, keys):
    """The matching pods in each domain that counts for the constraint, empty domains included."""
    counts, domains = cache.selected(pod, spread, with_deleting=False), {}
    is_picky = "nodeSelector" in pod.spec or dig(pod.spec, "affinity", "nodeAffinity", REQUIRED)
    heeds_affinity = is_picky and spread.get("nodeAffinityPolicy") != "Ignore"
    heeds_taints = spread.get("nodeTaintsPolicy") == "Honor"
    for info in cache.nodes.values():
        if (
            keys <= info.labels.keys()
            and (not heeds_affinity or suits(pod.spec, info.node))
            and not (heeds_taints and untolerated(pod.spec, info.node))
        ):
            domain = info.labels.get(spread["topologyKey"])
            domains[domain] = domains.get(domain, 0) + counts.get(info, 0)
    return domains


def is_cordoned_for(pod, node):
    return node["spec"].get("unschedulable") and not tolerates(pod.spec, _CORDON)


class Filters:
    """Judges nodes for one pod. It counts other pods once, so it is for one state of the cache."""

    def __init__(self, cache, pod):
        self._pod = pod
        hard = [each for each in pod.spreads if each["whenUnsatisfiable"] == "DoNotSchedule"]
        self._spreads = []  # A topology key, and the domains that may take the pod.
        for spread in hard:
            domains = _spread_domains(cache, pod, spread, {each["topologyKey"] for each in hard})
            least = min(domains.values()) if len(domains) >= spread.get("minDomains", 1) else 0
            most = least + spread["maxSkew"] - pod.selects(spread, pod)
            allowed = {domain for domain, count in domains.items() if count <= most}
            self._spreads.append((spread["topologyKey"], allowed))
        self._forbidden, self._wanted = set(), set()
        for other, counts in cache.groups():
            if not (pod.affinity or pod.anti_affinity or other.anti_affinity):
                continue
            for owner, target in ((pod, other), (other, pod)):
                for term in owner.anti_affinity:
                    if owner.selects(term, target):
                        self._forbidden.update(_by_domain(counts, term["topologyKey"]))
            if pod.affinity and all(pod.selects(term, other) for term in pod.affinity):
                for term in pod.affinity:
                    self._wanted.update(_by_domain(counts, term["topologyKey"]))
        self._forbidden_keys = {key for key, _ in self._forbidden}
        self._is_first = not self._wanted and all(pod.selects(e, pod) for e in pod.affinity)

    def refusal(self, info):
        """The first plugin that refuses the node, or None."""
        pod, node, labels = self._pod, info.node, info.labels
        if is_cordoned_for(pod, node):
            return "NodeUnschedulable"
        if node["spec"].get("taints") and untolerated(pod.spec, node):
            return "TaintToleration"
        if ("affinity" in pod.spec or "nodeSelector" in pod.spec) and not suits(pod.spec, node):
            return "NodeAffinity"
        if pod.ports and any(info.ports[port] for port in pod.ports):
            return "NodePorts"
        for resource, amount in pod.requests.items():
            if info.requested[resource] + amount > info.allocatable.get(resource, 0):
                return "NodeResourcesFit"
        for key, allowed in self._spreads:
            if labels.get(key) not in allowed:
                return "PodTopologySpread"
        for term in pod.affinity:
            key = term["topologyKey"]
            if key not in labels or not (self._is_first or (key, labels[key]) in self._wanted):
                return "InterPodAffinity"
        for key in self._forbidden_keys:
            if (key, labels.get(key)) in self._forbidden:
                return "InterPodAffinity"
        return None


def scores(cache, pod, infos, siblings=None):
    """Each feasible node's weighted score. `siblings` is the selector of the pod's controller."""
    weighted = (
        (1, [_least_allocated(pod, each) for each in infos]),
        (1, [_balanced_allocation(pod, each) for each in infos]),
        (3, _taint_toleration(pod, infos)),
        (2, _node_affinity(pod, infos)),
        (2, _inter_pod_affinity(cache, pod, infos)),
        (2, _topology_spread(cache, pod, infos, siblings)),
    )
    return [sum(weight * each[index] for weight, each in weighted) for index in range(len(infos))]


def _least_allocated(pod, info):
    def free(name):
        left = info.allocatable[name] - info.scored_requested[name] - pod.scored_requests[name]
        return max(left, 0) * 100 // info.allocatable[name]

    return (free("cpu") + free("memory")) // 2


def _balanced_allocation(pod, info):
    if not (pod.requests.get("cpu") or pod.requests.get("memory")):
        return 0
    cpu, memory = (
        min(1, (info.requested[name] + pod.requests.get(name, 0)) / info.allocatable[name])
        for name in ("cpu", "memory")
    )
    return int((1 - abs(cpu - memory) / 2) * 100)


def _out_of_100(raw):
    highest = max(raw) or 1
    return [each * 100 // highest for each in raw]


def _taint_toleration(pod, infos):
    raw = [len(untolerated(pod.spec, each.node, ("PreferNoSchedule",))) for each in infos]
    return [100 - each for each in _out_of_100(raw)]


def _node_affinity(pod, infos):
    terms = dig(pod.spec, "affinity", "nodeAffinity", PREFERRED, default=())
    return _out_of_100(
        [sum(e["weight"] for e in terms if selects(e["preference"], info.labels)) for info in infos]
    )


def _inter_pod_affinity(cache, pod, infos):
    points = Counter()
    for other, counts in cache.groups():
        theirs = [*other.preferences, *((term, 1) for term in other.affinity)]
        for owner, terms, target in ((pod, pod.preferences, other), (other, theirs, pod)):
            for term, weight in terms:
                if owner.selects(term, target):
                    for domain, count in _by_domain(counts, term["topologyKey"]).items():
                        points[domain] += weight * count
    keys = {key for key, _ in points}
    raw = [sum(points[key, info.labels.get(key)] for key in keys) for info in infos]
    lowest = min(raw)
    return _out_of_100([each - lowest for each in raw])


def _topology_spread(cache, pod, infos, siblings):
    soft = [each for each in pod.spreads if each["whenUnsatisfiable"] == "ScheduleAnyway"]
    needed = {each["topologyKey"] for each in soft}
    if siblings and not pod.spreads:
        soft = [
            {"topologyKey": key, "maxSkew": skew, "labelSelector": siblings}
            for key, skew in _SYSTEM_SPREADS
        ]
    raw = {info: 0.0 for info in infos if needed <= info.labels.keys()}
    for spread in soft:
        key, domains = spread["topologyKey"], _spread_domains(cache, pod, spread, needed)
        weight = math.log(len({info.labels.get(key) for info in raw}) + 2)
        for info in raw:
            if key in info.labels:
                raw[info] += domains.get(info.labels[key], 0) * weight + spread["maxSkew"] - 1
    raw = {info: int(points + 0.5) for info, points in raw.items()}
    lowest, highest = min(raw.values(), default=0), max(raw.values(), default=0)
    normal = {
        k: 100 * (highest + lowest - v) // highest if highest else 100 for k, v in raw.items()
    }
    return [normal.get(info, 0) for info in infos]
