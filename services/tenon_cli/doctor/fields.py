"""Finds the objects that Tenon rejects, and the fields that it does not support or know."""

from collections.abc import Iterable, Iterator

import msgspec

from tenon_cli.doctor.cluster import KARPENTER_KINDS, WORKLOAD_KINDS, Cluster
from tenon_cli.doctor.findings import Finding, Severity
from tenon_cloud.aws.resolving import refusals
from tenon_manifests.decoding import decode_leniently
from tenon_manifests.field_warnings import UNSUPPORTED, warnings_of
from tenon_manifests.kinds import Manifest
from tenon_manifests.node_classes import node_class_of
from tenon_manifests.objects.karpenter import EC2NodeClass

_LEAVE_OR_REMOVE = "Remove the field, or stay on Karpenter while you need it."


def field_findings(cluster: Cluster) -> Iterator[Finding]:
    if "NodeClaim" in cluster.missing_kinds:
        problem = "the cluster has no NodeClaim CRD, so Tenon would wait for it"
        remedy = "Install Tenon's chart, or run `tenon crds | kubectl create -f -`."
        yield Finding("blocker", "fields", ("Cluster",), problem, remedy)
    yield from _of_karpenters_objects(cluster)
    for kind in WORKLOAD_KINDS:
        for key, seen in cluster.seen[kind].items():
            # Of a running cluster's workloads, Tenon depends only on the pods that they make.
            for problem in _unsupported(seen.manifest):
                if problem.startswith("spec.template."):
                    yield Finding(
                        "warning", "fields", (f"{kind}/{key}",), problem, _LEAVE_OR_REMOVE
                    )


def _of_karpenters_objects(cluster: Cluster) -> Iterator[Finding]:
    used_classes = {each.node_class for each in cluster.pools.values()}
    for kind in KARPENTER_KINDS:
        for key, seen in cluster.seen[kind].items():
            about, manifest = (f"{kind}/{key}",), seen.manifest
            is_unused = kind == "EC2NodeClass" and key not in used_classes
            severity: Severity = "warning" if is_unused else "blocker"
            problems: Iterable[str] = ()
            if seen.refusal:
                problem = f"Tenon rejects it: {seen.refusal}"
                yield Finding(severity, "fields", about, problem, "Correct that field.")
            elif isinstance(manifest, EC2NodeClass):
                # A class that is in use is resolved, which finds the same and more.
                problems = refusals(node_class_of(manifest)) if is_unused else ()
            elif kind == "NodeOverlay" or key in cluster.pools:
                problems = [*_unknown(manifest, cluster.texts[kind][key]), *_unsupported(manifest)]
            yield from (Finding(severity, "fields", about, e, _LEAVE_OR_REMOVE) for e in problems)


def _unknown(manifest: Manifest, text: bytes) -> list[str]:
    _, warnings = decode_leniently(msgspec.json.decode(text), type(manifest))
    return [f"Tenon does not read {each.partition(': ')[0]}" for each in warnings]


def _unsupported(manifest: Manifest) -> list[str]:
    return [message for reason, message in warnings_of(manifest) if reason == UNSUPPORTED]
