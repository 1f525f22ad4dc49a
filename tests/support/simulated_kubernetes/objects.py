"""Reads Kubernetes objects in their JSON form, with none of the product's own parsers."""

import math
import re
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction
from functools import cache

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_SUFFIXES = {"": 1, "m": Fraction(1, 1000)}
_SUFFIXES |= {letter: 1000**power for power, letter in enumerate("kMGTP", 1)}
_SUFFIXES |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTP", 1)}


def dig(obj, *path, default=None):
    for step in path:
        if (obj := obj.get(step)) is None:
            return default
    return obj


def name_of(obj):
    return obj["metadata"]["name"]


def namespace_of(obj):
    return obj["metadata"].get("namespace", "")


def key_of(obj):
    metadata = obj["metadata"]
    namespace = metadata.get("namespace")
    return f"{namespace}/{metadata['name']}" if namespace else metadata["name"]


def uid_of(obj):
    return obj["metadata"]["uid"]


def labels_of(obj):
    return obj["metadata"].get("labels", {})


def node_of(pod):
    return pod["spec"].get("nodeName", "")


def owner_of(obj, kind):
    """The key of the object's owner of that kind, or None."""
    for owner in obj["metadata"].get("ownerReferences", ()):
        if owner["kind"] == kind:
            return f"{namespace_of(obj)}/{owner['name']}"
    return None


def condition_of(obj, name):
    for each in obj["status"].get("conditions", ()):
        if each["type"] == name:
            return each
    return {}


def is_ready(pod):
    return condition_of(pod, "Ready").get("status") == "True"


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def is_terminal(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_active(pod):
    return not (is_deleting(pod) or is_terminal(pod))


def timestamp(seconds):
    return f"{datetime.fromtimestamp(int(seconds), UTC).isoformat()[:19]}Z"


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


def scaled(amount, total, rounding=math.ceil):
    """A number, or a percentage of the total."""
    return amount if isinstance(amount, int) else rounding(int(amount[:-1]) * total / 100)


@cache
def _thousandths(quantity):
    number, suffix = re.fullmatch(r"([\d.]+)([A-Za-z]*)", str(quantity)).groups()
    return math.ceil(Fraction(number) * _SUFFIXES[suffix] * 1000)


def amounts(resources):
    """Each resource in thousandths of its unit."""
    return {name: _thousandths(quantity) for name, quantity in resources.items()}


def requests_of(spec, defaults=None):
    """What a pod needs of a node. `defaults` stand in for requests that a container omits."""

    def own(container):
        stated = dig(container, "resources", "requests", default={})
        return Counter(amounts((defaults or {}) | stated))

    sidecars, peak = Counter(), Counter()
    for container in spec.get("initContainers", ()):
        peak |= sidecars + own(container)
        if container.get("restartPolicy") == "Always":
            sidecars += own(container)
    running = sum(map(own, spec["containers"]), sidecars)
    return dict((running | peak) + Counter(amounts({"pods": 1, **spec.get("overhead", {})})))


def _holds(expression, labels):
    value, values = labels.get(expression["key"]), expression.get("values", ())
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case "Lt":
            return value is not None and int(value) < int(values[0])
    raise ValueError(f"unknown operator in {expression}")


def selects(selector, labels):
    """Whether a label selector, or a node selector term's expressions, match the labels."""
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(_holds(each, labels) for each in selector.get("matchExpressions", ()))
    )


def suits(spec, node):
    """Whether the node meets a pod's node selector and required node affinity."""
    labels, fields = labels_of(node), {"metadata.name": name_of(node)}
    terms = dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", default=[{}])
    return spec.get("nodeSelector", {}).items() <= labels.items() and any(
        selects(term, labels) and all(_holds(each, fields) for each in term.get("matchFields", ()))
        for term in terms
    )


def tolerates(spec, taint):
    return any(
        each.get("effect", "") in ("", taint["effect"])
        and each.get("key", "") in ("", taint["key"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in spec.get("tolerations", ())
    )


def untolerated(spec, node, effects=("NoSchedule", "NoExecute")):
    taints = node["spec"].get("taints", ())
    return [each for each in taints if each["effect"] in effects and not tolerates(spec, each)]
