"""The labels and taints that a new node's kubelet is told to register with.

AWS's user data and the simulated kubelet both follow this rule.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.taint import NO_EXECUTE, Taint

# The cloud picks the offering, so user data cannot know these. They are added at registration.
_UNKNOWN_YET = (labels.WELL_KNOWN - {labels.POOL}) | labels.ALIASES.keys() | {labels.HOSTNAME}
# These say how far a node has come, so only Tenon sets them.
_EARNED = {labels.REGISTERED, labels.INITIALIZED}
# A kubelet refuses to start with any other label under Kubernetes' own domains.
_KUBERNETES_DOMAIN = re.compile(r"(.*\.)?(kubernetes|k8s)\.io/")
_KUBELETS_DOMAIN = re.compile(r"(.*\.)?(kubelet|node)\.kubernetes\.io/")


class Registration(NamedTuple):
    """The labels and taints of a claim that are settled before its instance is launched."""

    labels: Labels
    taints: tuple[Taint, ...]


def registration(
    claim_labels: Labels, taints: Iterable[Taint], capacity_type: str, user_data: str
) -> Registration:
    """`taints` include the startup taints, and `user_data` is the node class's own."""
    known = {k: v for k, v in claim_labels.items() if k not in _UNKNOWN_YET and k not in _EARNED}
    known[labels.CAPACITY_TYPE] = capacity_type
    # The kubelet registers with the taints, unless the user's flag overrides them. Adding them
    # again at registration could restore a startup taint that its agent had already removed.
    if "register-with-taints" not in user_data:
        known[labels.NO_TAINT_SYNC] = "true"
    unregistered = Taint(labels.UNREGISTERED_TAINT, NO_EXECUTE)
    return Registration(known, tuple(sorted({*taints, unregistered})))


def kubelet_labels(node_labels: Labels) -> Labels:
    """The labels that a kubelet may set itself. The others are added at registration."""
    return {
        key: value
        for key, value in sorted(node_labels.items())
        if _KUBELETS_DOMAIN.match(key) or not _KUBERNETES_DOMAIN.match(key)
    }
