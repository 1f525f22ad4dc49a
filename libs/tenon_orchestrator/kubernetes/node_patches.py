"""Builds the patches that register, initialize and taint a Node. None means nothing to change."""

from tenon_kube.client import Json
from tenon_model import labels
from tenon_model.quantity import parse_resources
from tenon_model.taint import NO_SCHEDULE
from tenon_orchestrator.kubernetes.conditions import WantedCondition
from tenon_orchestrator.kubernetes.objects import (
    FINALIZER,
    OUT_OF_BALANCERS,
    Claim,
    Node,
    Owner,
    Taint,
    timestamp_text,
)

_UNREACHABLE_TAINT = "node.kubernetes.io/unreachable"


def registration_patch(node: Node, claim: Claim, hold_from: float | None) -> Json | None:
    """Copies the claim's labels, annotations and taints to its Node, and holds it if asked to.

    It is one patch, so that no pod can land between the removal of the `unregistered` taint and the
    cordon.
    """
    if node.is_registered:
        return None
    taints = {(e.key, e.effect): e for e in node.spec.taints if e.key != labels.UNREGISTERED_TAINT}
    if node.metadata.labels.get(labels.NO_TAINT_SYNC) != "true":
        for each in (*claim.spec.taints, *claim.spec.startup_taints):
            taints.setdefault((each.key, each.effect), each)
    owner = Owner("karpenter.sh/v1", "NodeClaim", claim.key, claim.metadata.uid, True)
    annotations = {
        k: v for k, v in claim.metadata.annotations.items() if not k.startswith("kubectl.")
    }
    spec: Json = {"taints": list(taints.values())}
    if hold_from is not None and not node.spec.unschedulable:
        spec["unschedulable"], annotations[labels.HOLD] = True, timestamp_text(hold_from)
    metadata = {
        "labels": claim.metadata.labels | {labels.REGISTERED: "true", labels.INITIALIZED: None},
        "annotations": annotations,
        "finalizers": list(dict.fromkeys([*node.metadata.finalizers, FINALIZER])),
        "ownerReferences": [*(e for e in node.metadata.owner_references if e != owner), owner],
    }
    return {"metadata": metadata, "spec": spec}


def why_not_initialized(node: Node, claim: Claim) -> WantedCondition | None:
    """Returns why a registered node cannot take its pods yet, or None if it can."""
    if not node.is_ready:
        return WantedCondition(None, "NodeNotReady", "the node is not Ready")
    startup = {(each.key, each.effect) for each in claim.spec.startup_taints}
    for taint in node.spec.taints:
        if (taint.key, taint.effect) in startup:
            return WantedCondition(
                None, "StartupTaintsExist", f"it still has the taint {taint.key}"
            )
        if labels.is_boot_taint(taint.key) or taint.key == _UNREACHABLE_TAINT:
            return WantedCondition(
                None, "KnownEphemeralTaintsExist", f"it still has the taint {taint.key}"
            )
    offered = parse_resources(node.status.allocatable)
    for resource, amount in parse_resources(claim.spec.resources.requests).items():
        if amount and "/" in resource and not offered.get(resource):
            return WantedCondition(
                None, "ResourceNotRegistered", f"it does not offer {resource} yet"
            )
    return None


def initialization_patch(node: Node, claim: Claim) -> Json | None:
    if node.is_initialized or not node.is_registered or why_not_initialized(node, claim):
        return None
    return {"metadata": {"labels": {labels.INITIALIZED: "true"}}}


def disruption_patch(node: Node, *, is_leaving: bool, is_draining: bool) -> Json | None:
    """Taints a node that is being disrupted, and takes a draining one out of load balancers."""
    patch: Json = {}
    others = [each for each in node.spec.taints if each.key != labels.DISRUPTED_TAINT]
    if is_leaving != node.is_disrupted:
        taint = [Taint(labels.DISRUPTED_TAINT, NO_SCHEDULE)] if is_leaving else []
        patch["spec"] = {"taints": others + taint}
    if is_draining and OUT_OF_BALANCERS not in node.metadata.labels:
        patch["metadata"] = {"labels": {OUT_OF_BALANCERS: "karpenter"}}
    return patch or None
