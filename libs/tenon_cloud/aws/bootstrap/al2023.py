"""AL2023: a MIME archive. nodeadm merges its NodeConfig parts in order, and Tenon's comes last."""

import email
import re
from collections.abc import Iterator
from email.parser import HeaderParser
from hashlib import sha256
from typing import Any

import msgspec
import yaml

from tenon_cloud.aws.bootstrap.node import BadUserData, NodeSetup, pairs

_NODE_CONFIG = "application/node.eks.aws"
_IS_MIME = re.compile(r"\s*(mime-version|content-type):", re.IGNORECASE)


class _GoDumper(yaml.SafeDumper):
    """Also quotes words such as `y` and `1e3`, which are text to PyYAML but not to nodeadm."""


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    is_ambiguous = re.fullmatch(r"[yYnN]|[0-9].*", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if is_ambiguous else None)


_GoDumper.add_representer(str, _text)


def render(setup: NodeSetup) -> str:
    own = _part(_NODE_CONFIG, yaml.dump(_node_config(setup), Dumper=_GoDumper))
    parts = [*_parts(setup.node_class.launch.user_data), own]
    # No part can hold a digest of itself, and the same parts always give the same text.
    boundary = f"tenon-{sha256(''.join(parts).encode()).hexdigest()[:16]}"
    head = f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n\n'
    return head + "".join(f"--{boundary}\n{part}\n" for part in parts) + f"--{boundary}--\n"


def _node_config(setup: NodeSetup) -> dict[str, Any]:
    cluster, labels = setup.cluster, setup.kubelet_labels
    taints = [msgspec.to_builtins(each) for each in setup.taints]
    spec: dict[str, Any] = {
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            "cidr": cluster.service_cidr,
        },
        "kubelet": {
            "config": _kubelet_config(setup) | {"registerWithTaints": taints},
            "flags": [f"--node-labels={pairs(labels)}"] if labels else [],
        },
    }
    if setup.node_class.instance_store_policy == "RAID0":
        spec["instance"] = {"localStorage": {"strategy": "RAID0"}}
    return {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}


def _kubelet_config(setup: NodeSetup) -> dict[str, Any]:
    config = setup.node_class.further.kubelet | setup.kubelet_config()
    if config.get("reservedSystemCPUs"):
        # nodeadm names both cgroups, and a kubelet that has them refuses to reserve CPUs.
        return {"kubeReservedCgroup": "", "systemReservedCgroup": ""} | config
    return config


def _part(content_type: str, body: str) -> str:
    return f"Content-Type: {content_type}\n\n{body}"


def _parts(text: str) -> Iterator[str]:
    if _IS_MIME.match(text):
        yield from _archived_parts(text)
    elif text.startswith("#cloud-config"):
        yield _part("text/cloud-config", text)
    elif _is_node_config(text):
        yield _part(_NODE_CONFIG, text)
    elif text.strip():
        yield _part('text/x-shellscript; charset="utf-8"', text)


def _archived_parts(text: str) -> Iterator[str]:
    for part in email.message_from_string(_closed(text.lstrip())).walk():
        if part.defects:
            flaw = type(part.defects[0]).__name__
            raise BadUserData(f"spec.userData is not a well-formed MIME archive ({flaw})")
        if not part.is_multipart():
            headers = "".join(f"{name}: {value}\n" for name, value in part.items())
            yield f"{headers}\n{part.get_payload()}"


def _closed(archive: str) -> str:
    """Closes an archive that ends on a plain delimiter, as Karpenter's own example does."""
    boundary, trimmed = HeaderParser().parsestr(archive).get_boundary(), archive.rstrip()
    return f"{trimmed}--\n" if boundary and trimmed.endswith(f"\n--{boundary}") else archive


def _is_node_config(text: str) -> bool:
    if text.startswith("#!") or "NodeConfig" not in text:
        return False
    try:
        documents = yaml.compose_all(text, yaml.SafeLoader)
        return isinstance(next(documents, None), yaml.MappingNode)
    except (yaml.YAMLError, RecursionError) as error:
        if re.search(r"^kind:", text, re.MULTILINE):
            raise BadUserData("spec.userData is a NodeConfig, but not valid YAML") from error
        return False
