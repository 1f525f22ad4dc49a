"""Finds pods with a feature that Tenon does not model, which only kube-scheduler may bind.

It lists what is known to be harmless, so a feature of a later Kubernetes is caught too.
"""

import msgspec
from msgspec import Raw, Struct

from tenon_manifests.decoding import has_unknown_fields
from tenon_manifests.objects.pods import PodSpec

_KNOWN_IN_A_VOLUME = frozenset(
    {"name", "persistentVolumeClaim", "ephemeral"}
    | {"configMap", "downwardAPI", "emptyDir", "hostPath", "nfs", "projected", "secret"}
)
_KNOWN_OPERATORS = ("", "Equal", "Exists")


class _Pod(Struct, gc=False):
    spec: Raw = Raw(b"{}")


class _Container(Struct, gc=False, rename="camel"):
    restart_policy_rules: list[Raw] | None = None


class _Spec(Struct, gc=False, rename="camel"):
    volumes: list[dict[str, Raw]] | None = None
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    host_users: bool | None = None


_decode_pod = msgspec.json.Decoder(_Pod).decode
_decode_spec = msgspec.json.Decoder(_Spec).decode


def is_unmodelled(text: Raw, spec: PodSpec) -> bool:
    """Judges a pod by its JSON from an API server. `spec` is what Tenon has read of that."""
    written = _decode_pod(text).spec
    if spec.workload_ref or has_unknown_fields(written, PodSpec):
        return True
    if any(each.operator not in _KNOWN_OPERATORS for each in spec.tolerations):
        return True
    unread = _decode_spec(written)
    containers = (*(unread.containers or ()), *(unread.init_containers or ()))
    # kube-scheduler may keep a pod with these to the nodes that declare support for them.
    if unread.host_users is False or any(each.restart_policy_rules for each in containers):
        return True
    return any(not each.keys() <= _KNOWN_IN_A_VOLUME for each in unread.volumes or ())
