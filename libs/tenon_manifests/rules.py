"""Converts a pod's selectors, affinity, spread, tolerations and ports to the model's `PodRules`."""

from collections.abc import Iterator
from functools import lru_cache

from tenon_manifests.objects import base
from tenon_manifests.objects.pods import Affinity, PodSpec, PodTerm, SpreadConstraint
from tenon_manifests.requests import is_sidecar
from tenon_manifests.selectors import node_choice_of, node_term_of, selector_of
from tenon_model.labels import Labels
from tenon_model.pod import (
    ANY_ADDRESS,
    AffinityTerm,
    HostPort,
    NodeChoice,
    PodRules,
    PodSet,
    Preference,
    Spread,
)
from tenon_model.requirement import Operator, Requirement, equalities
from tenon_model.taint import Toleration


def rules_of(
    spec: PodSpec, namespace: str, labels: Labels, volume_choices: tuple[NodeChoice, ...]
) -> PodRules:
    ports = host_ports(spec)
    if not (spec.affinity or spec.topology_spread_constraints or spec.node_selector):
        return _plain_rules(volume_choices, spec.tolerations, ports)
    choices: list[NodeChoice] = [(equalities(spec.node_selector),)] if spec.node_selector else []
    required_affinity: tuple[AffinityTerm, ...] = ()
    required_anti_affinity: tuple[AffinityTerm, ...] = ()
    spreads: list[Spread] = []
    preferences: list[Preference] = []
    if affinity := spec.affinity:
        if affinity.node_affinity and affinity.node_affinity.required:
            choices.append(node_choice_of(affinity.node_affinity.required))
        if terms := affinity.pod_affinity:
            required_affinity = tuple(_term(each, namespace, labels) for each in terms.required)
        if terms := affinity.pod_anti_affinity:
            required_anti_affinity = tuple(
                _term(each, namespace, labels) for each in terms.required
            )
        preferences += _preferences(affinity, namespace, labels)
    for each in spec.topology_spread_constraints:
        spread = _spread(each, namespace, labels)
        if each.when_unsatisfiable == "ScheduleAnyway":
            preferences.append(Preference(0, spread=spread))
        else:
            spreads.append(spread)
    return PodRules(
        node_choices=tuple(choices),
        volume_choices=volume_choices,
        tolerations=_tolerations(spec.tolerations),
        ports=ports,
        affinity=required_affinity,
        anti_affinity=required_anti_affinity,
        spreads=tuple(spreads),
        preferences=tuple(preferences),
    )


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    """The host ports that the pod occupies for as long as it runs."""
    containers = spec.containers
    if spec.init_containers:
        containers += tuple(filter(is_sidecar, spec.init_containers))
    ports = [
        HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
        for container in containers
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    ]
    return tuple(sorted(set(ports))) if ports else ()


@lru_cache(maxsize=1024)
def _plain_rules(
    volume_choices: tuple[NodeChoice, ...],
    tolerations: tuple[base.Toleration, ...],
    ports: tuple[HostPort, ...],
) -> PodRules:
    """The rules of a pod with no selector, affinity or spread. Most pods share a few of these."""
    return PodRules((), volume_choices, _tolerations(tolerations), ports)


@lru_cache(maxsize=1024)
def _tolerations(tolerations: tuple[base.Toleration, ...]) -> tuple[Toleration, ...]:
    distinct = {
        Toleration(each.key, each.operator or "Equal", each.value, each.effect)
        for each in tolerations
    }
    return tuple(sorted(distinct))


def _preferences(affinity: Affinity, namespace: str, labels: Labels) -> Iterator[Preference]:
    for nodes in affinity.node_affinity.preferred if affinity.node_affinity else ():
        if wanted := node_term_of(nodes.preference):
            yield Preference(nodes.weight, nodes=wanted)
    for each in affinity.pod_affinity.preferred if affinity.pod_affinity else ():
        yield Preference(each.weight, affinity=_term(each.pod_affinity_term, namespace, labels))
    for each in affinity.pod_anti_affinity.preferred if affinity.pod_anti_affinity else ():
        term = _term(each.pod_affinity_term, namespace, labels)
        yield Preference(each.weight, anti_affinity=term)


def _term(term: PodTerm, namespace: str, labels: Labels) -> AffinityTerm:
    own = _own_values(term.match_label_keys, "In", labels)
    own += _own_values(term.mismatch_label_keys, "NotIn", labels)
    selected = selector_of(term.namespace_selector)
    listed = tuple(sorted(set(term.namespaces))) or ((namespace,) if selected is None else ())
    pods = PodSet(selector_of(term.label_selector, own), listed, selected)
    return AffinityTerm(pods, term.topology_key)


def _spread(spread: SpreadConstraint, namespace: str, labels: Labels) -> Spread:
    own = _own_values(spread.match_label_keys, "In", labels)
    # For spreading, unlike affinity, kube-scheduler counts no pod under an empty selector.
    selector = selector_of(spread.label_selector, own) or None
    return Spread(
        pods=PodSet(selector, (namespace,)),
        key=spread.topology_key,
        max_skew=max(spread.max_skew, 1),
        min_domains=max(spread.min_domains or 1, 1),
        honors_node_affinity=spread.node_affinity_policy != "Ignore",
        honors_taints=spread.node_taints_policy == "Honor",
    )


def _own_values(keys: tuple[str, ...], operator: Operator, labels: Labels) -> list[Requirement]:
    return [Requirement.of(key, operator, [labels[key]]) for key in keys if key in labels]
