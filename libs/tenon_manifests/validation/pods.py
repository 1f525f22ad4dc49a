"""The API server's rules for the parts of a pod's spec that bear on scheduling."""

from tenon_manifests.errors import quoted
from tenon_manifests.objects.base import LabelSelector, NodeSelector, Toleration
from tenon_manifests.objects.pods import (
    PREFERRED,
    REQUIRED,
    Affinity,
    PodAffinity,
    PodSpec,
    PodTerm,
    Port,
    SpreadConstraint,
)
from tenon_manifests.validation.names import (
    EFFECTS,
    Problems,
    bad_choice,
    bad_key,
    bad_value,
    is_label_key,
    is_label_value,
    label_problems,
    node_term_problems,
    selector_problems,
)
from tenon_manifests.validation.resources import (
    amount_problems,
    is_plain_request,
    pod_level_problems,
    resource_problems,
)
from tenon_model.labels import Labels
from tenon_model.taint import NO_EXECUTE
from tenon_model.text import DNS_LABEL_RULE, is_dns_label

_PROTOCOLS = ("TCP", "UDP", "SCTP")
_WHEN_UNSATISFIABLE = ("DoNotSchedule", "ScheduleAnyway")
_POLICIES = ("Honor", "Ignore")
_LAST_PORT = 65535


def spec_problems(at: str, spec: PodSpec, labels: Labels) -> Problems:
    yield from container_problems(at, spec)
    if spec.overhead:
        yield from amount_problems(f"{at}.overhead", spec.overhead)
    if spec.node_selector:
        yield from label_problems(f"{at}.nodeSelector", spec.node_selector)
    if spec.affinity:
        yield from _affinity_problems(f"{at}.affinity", spec.affinity, labels)
    if spreads := spec.topology_spread_constraints:
        yield from _spread_problems(f"{at}.topologySpreadConstraints", spreads, labels)
    if spec.tolerations:
        yield from toleration_problems(f"{at}.tolerations", spec.tolerations)
    for volume in spec.volumes:
        if volume.persistent_volume_claim and not volume.persistent_volume_claim.claim_name:
            yield f"{at}.volumes: {quoted(volume.name)} needs a persistentVolumeClaim.claimName"
    for gate in spec.scheduling_gates:
        if not is_label_key(gate.name):
            yield bad_key(f"{at}.schedulingGates", gate.name)


def container_problems(at: str, spec: PodSpec) -> Problems:
    if not spec.containers:
        yield f"{at}.containers: at least one container is required"
    names: set[str] = set()
    taken: set[tuple[str, str, int]] = set()
    for field, containers in (
        ("containers", spec.containers),
        ("initContainers", spec.init_containers),
    ):
        for index, container in enumerate(containers):
            here = f"{at}.{field}[{index}]"
            if not is_dns_label(container.name):
                yield f"{here}.name: {quoted(container.name)} must be {DNS_LABEL_RULE}"
            elif container.name in names:
                yield f"{here}.name: {quoted(container.name)} is a duplicate"
            names.add(container.name)
            if not is_plain_request(container.resources):
                yield from resource_problems(f"{here}.resources", container.resources)
            if container.ports:  # Init containers run one at a time, so theirs may repeat.
                others = taken if field == "containers" else set()
                yield from _port_problems(here, container.ports, spec.host_network, others)
    if spec.resources:
        yield from pod_level_problems(at, spec)


def _port_problems(
    at: str, ports: tuple[Port, ...], host_network: bool, taken: set[tuple[str, str, int]]
) -> Problems:
    for index, port in enumerate(ports):
        here = f"{at}.ports[{index}]"
        if not 1 <= port.container_port <= _LAST_PORT:
            yield f"{here}.containerPort: {port.container_port} must be between 1 and {_LAST_PORT}"
        if not 0 <= port.host_port <= _LAST_PORT:
            yield f"{here}.hostPort: {port.host_port} must be between 1 and {_LAST_PORT}"
        if port.protocol and port.protocol not in _PROTOCOLS:
            yield bad_choice(f"{here}.protocol", port.protocol, _PROTOCOLS)
        if host_network and port.host_port not in (0, port.container_port):
            yield f"{here}.hostPort: must match containerPort when hostNetwork is true"
        if number := port.host_port or (port.container_port if host_network else 0):
            claim = (port.host_ip, port.protocol or "TCP", number)
            if claim in taken:
                yield f"{here}.hostPort: {number} is a duplicate"
            taken.add(claim)


def toleration_problems(at: str, tolerations: tuple[Toleration, ...]) -> Problems:
    for index, each in enumerate(tolerations):
        here = f"{at}[{index}]"
        if each.key and not is_label_key(each.key):
            yield bad_key(f"{here}.key", each.key)
        if each.operator == "Exists":
            if each.value:
                yield f"{here}.operator: value must be empty when the operator is Exists"
        elif each.operator not in ("", "Equal"):
            yield bad_choice(f"{here}.operator", each.operator, ("Equal", "Exists"))
        elif not each.key:
            yield f"{here}.operator: must be Exists when the key is empty"
        elif not is_label_value(each.value):
            yield bad_value(f"{here}.value", each.value)
        if each.effect and each.effect not in EFFECTS:
            yield bad_choice(f"{here}.effect", each.effect, EFFECTS)
        elif each.toleration_seconds is not None and each.effect != NO_EXECUTE:
            yield f"{here}.effect: must be NoExecute when tolerationSeconds is set"


def node_selector_problems(at: str, selector: NodeSelector) -> Problems:
    if not selector.node_selector_terms:
        yield f"{at}.nodeSelectorTerms: must have at least one node selector term"
    for index, term in enumerate(selector.node_selector_terms):
        yield from node_term_problems(f"{at}.nodeSelectorTerms[{index}]", term)


def _affinity_problems(at: str, affinity: Affinity, labels: Labels) -> Problems:
    if nodes := affinity.node_affinity:
        if nodes.required:
            yield from node_selector_problems(f"{at}.nodeAffinity.{REQUIRED}", nodes.required)
        for index, each in enumerate(nodes.preferred):
            here = f"{at}.nodeAffinity.{PREFERRED}[{index}]"
            yield from _weight_problems(here, each.weight)
            yield from node_term_problems(f"{here}.preference", each.preference, any_values=True)
    if affinity.pod_affinity:
        yield from _pod_affinity_problems(f"{at}.podAffinity", affinity.pod_affinity, labels)
    if anti_affinity := affinity.pod_anti_affinity:
        yield from _pod_affinity_problems(f"{at}.podAntiAffinity", anti_affinity, labels)


def _pod_affinity_problems(at: str, affinity: PodAffinity, labels: Labels) -> Problems:
    for index, term in enumerate(affinity.required):
        yield from _term_problems(f"{at}.{REQUIRED}[{index}]", term, labels)
    for index, each in enumerate(affinity.preferred):
        here = f"{at}.{PREFERRED}[{index}]"
        yield from _weight_problems(here, each.weight)
        yield from _term_problems(f"{here}.podAffinityTerm", each.pod_affinity_term, labels)


def _weight_problems(at: str, weight: int) -> Problems:
    if not 1 <= weight <= 100:
        yield f"{at}.weight: {weight} must be in the range 1-100"


def _term_problems(at: str, term: PodTerm, labels: Labels) -> Problems:
    if not term.topology_key:
        yield f"{at}.topologyKey: can not be empty"
    elif not is_label_key(term.topology_key):
        yield bad_key(f"{at}.topologyKey", term.topology_key)
    if term.label_selector:
        yield from selector_problems(f"{at}.labelSelector", term.label_selector)
    if term.namespace_selector:
        yield from selector_problems(f"{at}.namespaceSelector", term.namespace_selector)
    for name in term.namespaces:
        if not is_dns_label(name):
            yield f"{at}.namespaces: {quoted(name)} must be {DNS_LABEL_RULE}"
    if keys := term.match_label_keys:
        yield from _label_key_problems(f"{at}.matchLabelKeys", keys, term.label_selector, labels)
    if keys := term.mismatch_label_keys:
        yield from _label_key_problems(f"{at}.mismatchLabelKeys", keys, term.label_selector, {})
        matched = set(term.match_label_keys)
        for key in keys:
            if key in matched:
                yield f"{at}: {quoted(key)} exists in both matchLabelKeys and mismatchLabelKeys"


def _spread_problems(at: str, spreads: tuple[SpreadConstraint, ...], labels: Labels) -> Problems:
    seen: set[tuple[str, str]] = set()
    for index, each in enumerate(spreads):
        here, when = f"{at}[{index}]", each.when_unsatisfiable
        if each.max_skew <= 0:
            yield f"{here}.maxSkew: {each.max_skew} must be greater than zero"
        if not each.topology_key:
            yield f"{here}.topologyKey: can not be empty"
        if when not in _WHEN_UNSATISFIABLE:
            yield bad_choice(f"{here}.whenUnsatisfiable", when, _WHEN_UNSATISFIABLE)
        elif (each.topology_key, when) in seen:
            yield f"{here}: duplicate topologyKey {quoted(each.topology_key)} with {when}"
        seen.add((each.topology_key, when))
        if each.min_domains is not None and each.min_domains <= 0:
            yield f"{here}.minDomains: {each.min_domains} must be greater than zero"
        elif each.min_domains is not None and when != "DoNotSchedule":
            yield f"{here}.minDomains: can only be used if whenUnsatisfiable is DoNotSchedule"
        if each.node_affinity_policy not in _POLICIES:
            yield bad_choice(f"{here}.nodeAffinityPolicy", each.node_affinity_policy, _POLICIES)
        if each.node_taints_policy not in _POLICIES:
            yield bad_choice(f"{here}.nodeTaintsPolicy", each.node_taints_policy, _POLICIES)
        if selector := each.label_selector:
            yield from selector_problems(f"{here}.labelSelector", selector)
        if keys := each.match_label_keys:
            yield from _label_key_problems(f"{here}.matchLabelKeys", keys, selector, labels)


def _label_key_problems(
    at: str, keys: tuple[str, ...], selector: LabelSelector | None, labels: Labels
) -> Problems:
    """Checks `matchLabelKeys` or `mismatchLabelKeys`.

    The API server copies these keys into `matchExpressions`, so only a clash with `matchLabels` is
    a problem.
    """
    if selector is None:
        yield f"{at}: must not be specified when labelSelector is not set"
        return
    for key in keys:
        if not is_label_key(key):
            yield bad_key(at, key)
        elif key in labels and key in selector.match_labels:
            yield f"{at}: {quoted(key)} exists in both matchLabelKeys and labelSelector"
