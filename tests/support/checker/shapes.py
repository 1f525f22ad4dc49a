"""Pods reduced to what kube-scheduler's filters read. Pods that are alike share one Shape."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tests.support.checker import kube
from tests.support.checker.admission import (
    Objects,
    admitted,
    defaulted,
    effective_requests,
    is_sidecar,
)
from tests.support.checker.kube import (
    Json,
    Labels,
    NodeChoice,
    NodeTerm,
    Requirement,
    Selector,
    Toleration,
    dig,
)

ANY_ADDRESS = "0.0.0.0"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_NOWHERE: NodeChoice = ()


class HostPort(NamedTuple):
    address: str
    protocol: str
    number: int

    def clashes(self, other: HostPort) -> bool:
        return (self.protocol, self.number) == (other.protocol, other.number) and (
            self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        )


class PodSet(NamedTuple):
    """The pods that a selector picks in the listed or selected namespaces."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector = None

    def holds(self, shape: Shape) -> bool:
        return kube.selects(self.selector, shape.labels) and (
            shape.namespace in self.namespaces
            or kube.selects(self.namespace_selector, shape.namespace_labels)
        )


class AffinityTerm(NamedTuple):
    pods: PodSet
    key: str


class Scope(NamedTuple):
    """The nodes that a spread constraint looks at. No tolerations means taints are ignored."""

    keys: frozenset[str]
    node_choices: tuple[NodeChoice, ...]
    tolerations: tuple[Toleration, ...] | None


class Spread(NamedTuple):
    pods: PodSet
    key: str
    max_skew: int
    min_domains: int
    scope: Scope


@dataclass(frozen=True, eq=False)
class Shape:
    namespace: str
    namespace_labels: Labels
    labels: Labels
    requests: kube.Resources  # Includes the pod's own slot, as the resource `pods`.
    node_choices: tuple[NodeChoice, ...]
    tolerations: tuple[Toleration, ...]
    ports: tuple[HostPort, ...]
    affinity: tuple[AffinityTerm, ...]
    anti_affinity: tuple[AffinityTerm, ...]
    spreads: tuple[Spread, ...]

    @property
    def has_topology(self) -> bool:
        return bool(self.affinity or self.anti_affinity or self.spreads)

    def suits(self, name: str, labels: Labels, taints: tuple[kube.Taint, ...]) -> bool:
        """Whether a DaemonSet of this shape would run on the node."""
        return kube.allows(self.node_choices, name, labels) and not kube.untolerated(
            taints, self.tolerations
        )


class Pod(NamedTuple):
    shape: Shape
    volume_choices: tuple[NodeChoice, ...]


class Shapes:
    """Reads pods, doing the work once for each distinct template."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._known: dict[str, Shape] = {}

    def shape(self, pod: Json) -> Shape:
        """A pod that has a node was admitted long ago; any other is admitted now."""
        namespace, labels, spec = kube.namespace_of(pod), kube.labels_of(pod), pod["spec"]
        is_new = not spec.get("nodeName")
        template = spec | {"nodeName": is_new, "volumes": None}
        identity = json.dumps([namespace, labels, template], default=str)
        if identity not in self._known:
            stored = admitted(pod, self._objects) if is_new else defaulted(spec)
            self._known[identity] = self._read(namespace, labels, stored)
        return self._known[identity]

    def pod(self, pod: Json) -> Pod:
        return Pod(self.shape(pod), tuple(self._volume_choices(pod)))

    def _read(self, namespace: str, labels: Labels, spec: Json) -> Shape:
        namespace_labels = kube.labels_of(self._objects["Namespace"].get(namespace))
        return Shape(
            namespace=namespace,
            namespace_labels=namespace_labels | {_NAMESPACE_NAME: namespace},
            labels=labels,
            requests={k: v for k, v in effective_requests(spec).items() if v} | {"pods": kube.ONE},
            node_choices=_node_choices(spec),
            tolerations=kube.tolerations(spec.get("tolerations")),
            ports=tuple(_host_ports(spec)),
            affinity=tuple(_affinity_terms(spec, "podAffinity", namespace, labels)),
            anti_affinity=tuple(_affinity_terms(spec, "podAntiAffinity", namespace, labels)),
            spreads=tuple(_spreads(spec, namespace, labels)),
        )

    def _volume_choices(self, pod: Json) -> Iterator[NodeChoice]:
        claims, namespace = self._objects["PersistentVolumeClaim"], kube.namespace_of(pod)
        for volume in pod["spec"].get("volumes") or ():
            if name := dig(volume, "persistentVolumeClaim", "claimName"):
                yield from self._claim_choices(claims.get(f"{namespace}/{name}"))
            elif template := dig(volume, "ephemeral", "volumeClaimTemplate"):
                name = f"{kube.name_of(pod)}-{volume['name']}"
                yield from self._claim_choices(claims.get(name, template))

    def _claim_choices(self, claim: Json | None) -> Iterator[NodeChoice]:
        if claim is None:
            yield _NOWHERE
        elif name := dig(claim, "spec", "volumeName"):
            volume = self._objects["PersistentVolume"].get(name)
            if volume is None:
                yield _NOWHERE
            elif required := dig(volume, "spec", "nodeAffinity", "required"):
                yield kube.node_choice(required)
        elif topologies := dig(self._storage_class(claim), "allowedTopologies"):
            yield tuple(_topology_term(each) for each in topologies)

    def _storage_class(self, claim: Json) -> Json | None:
        classes = self._objects["StorageClass"]
        if (name := dig(claim, "spec", "storageClassName")) is not None:
            return classes.get(name)
        defaults = [
            each
            for each in classes.values()
            if dig(each, "metadata", "annotations", _DEFAULT_CLASS) == "true"
        ]
        return defaults[0] if len(defaults) == 1 else None


def _topology_term(topology: Json) -> NodeTerm:
    expressions = topology.get("matchLabelExpressions") or ()
    return NodeTerm(kube.requirements(each | {"operator": "In"} for each in expressions))


def _node_choices(spec: Json) -> tuple[NodeChoice, ...]:
    choices: list[NodeChoice] = []
    if spec.get("nodeSelector"):
        choices.append((NodeTerm(kube.equalities(spec["nodeSelector"])),))
    if (required := dig(spec, "affinity", "nodeAffinity", _REQUIRED)) is not None:
        choices.append(kube.node_choice(required))
    return tuple(choices)


def _host_ports(spec: Json) -> Iterator[HostPort]:
    sidecars = filter(is_sidecar, spec.get("initContainers") or ())
    for container in (*sidecars, *(spec.get("containers") or ())):
        for port in container.get("ports") or ():
            implied = port.get("containerPort") if spec.get("hostNetwork") else None
            if number := port.get("hostPort") or implied:
                address = port.get("hostIP") or ANY_ADDRESS
                yield HostPort(address, port.get("protocol") or "TCP", number)


def _pod_selector(term: Json, labels: Labels) -> Selector:
    """The term's selector, narrowed by the pod's own values of the keys that the term lists."""
    base = kube.selector(term.get("labelSelector"))
    if base is None:
        return None
    return base + tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field) or ()
        if key in labels
    )


def _affinity_terms(
    spec: Json, kind: str, namespace: str, labels: Labels
) -> Iterator[AffinityTerm]:
    for term in dig(spec, "affinity", kind, _REQUIRED) or ():
        selected = kube.selector(term.get("namespaceSelector"))
        listed = term.get("namespaces") or ([namespace] if selected is None else [])
        pods = PodSet(_pod_selector(term, labels), frozenset(listed), selected)
        yield AffinityTerm(pods, term["topologyKey"])


def _spreads(spec: Json, namespace: str, labels: Labels) -> Iterator[Spread]:
    constraints = spec.get("topologySpreadConstraints") or ()
    hard = [each for each in constraints if each.get("whenUnsatisfiable") != "ScheduleAnyway"]
    for each in hard:
        honors_taints = each.get("nodeTaintsPolicy") == "Honor"
        scope = Scope(
            keys=frozenset(other["topologyKey"] for other in hard),
            node_choices=() if each.get("nodeAffinityPolicy") == "Ignore" else _node_choices(spec),
            tolerations=kube.tolerations(spec.get("tolerations")) if honors_taints else None,
        )
        pods = PodSet(_pod_selector(each, labels), frozenset([namespace]))
        yield Spread(pods, each["topologyKey"], each["maxSkew"], each.get("minDomains") or 1, scope)
