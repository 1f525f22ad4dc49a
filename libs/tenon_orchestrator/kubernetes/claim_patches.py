"""Builds a NodeClaim, and the patches that keep it current. None means nothing to change."""

from msgspec.structs import replace

from tenon_kube.client import Json
from tenon_manifests.objects import karpenter
from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.node import NodeClaim
from tenon_model.quantity import format_resources
from tenon_model.requirement import Expression
from tenon_orchestrator.kubernetes.conditions import (
    WantedCondition,
    WantedConditions,
    with_conditions,
)
from tenon_orchestrator.kubernetes.node_patches import why_not_initialized
from tenon_orchestrator.kubernetes.objects import FINALIZER, Claim, Node, Owner
from tenon_state.guards import Guards
from tenon_state.instances import Launch
from tenon_state.plans import NodeEntry
from tenon_state.view import View

# Karpenter's CRDs allow only some keys here, and which ones depends on their version.
_REQUIREMENT_KEYS = (
    labels.INSTANCE_TYPE,
    labels.ZONE,
    labels.CAPACITY_TYPE,
    labels.ARCH,
    labels.OS,
    labels.TENANCY,  # A claim has it only if its pool does.
)


def claim_object(claim: NodeClaim, pool: karpenter.NodePool) -> Json:
    """Builds the NodeClaim to create before the launch, without offering-specific labels."""
    template = pool.spec.template.spec
    own = {
        key: value
        for key, value in _without_join_labels(claim.labels).items()
        if key not in labels.WELL_KNOWN or key in (labels.POOL, labels.OS)
    }
    if template.node_class_ref:
        own[labels.NODE_CLASS] = template.node_class_ref.name
    owner = Owner(pool.api_version, pool.kind, pool.key, pool.metadata.uid, True)
    spec = {
        "nodeClassRef": template.node_class_ref,
        "requirements": _requirements(claim),
        "resources": {"requests": format_resources(claim.requested)},
        "taints": claim.taints,
        "startupTaints": claim.startup_taints,
        "expireAfter": template.expire_after,
        "terminationGracePeriod": template.termination_grace_period,
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {
            "name": claim.name,
            "labels": own,
            "annotations": claim.annotations,
            "finalizers": [FINALIZER],
            "ownerReferences": [owner],
        },
        "spec": {name: value for name, value in spec.items() if value},
    }


def _requirements(claim: NodeClaim) -> list[Expression]:
    listed = {
        e.key: e for e in claim.requirements if e.key in _REQUIREMENT_KEYS and e.operator == "In"
    }
    listed.setdefault(
        labels.INSTANCE_TYPE, Expression(labels.INSTANCE_TYPE, "In", claim.instance_type_options)
    )
    listed[labels.POOL] = Expression(labels.POOL, "In", (claim.node_pool,))
    return [
        replace(each, min_values=min(each.min_values or 0, len(each.values)) or None)
        for each in listed.values()
    ]


def _without_join_labels(node_labels: Labels) -> Labels:
    """Drops the labels that a node gains only as it joins the cluster."""
    gained = (labels.HOSTNAME, labels.REGISTERED, labels.INITIALIZED, *labels.ALIASES)
    return {key: value for key, value in node_labels.items() if key not in gained}


def launched_patch(claim: Claim, launch: Launch, pool_hash: str | None) -> Json | None:
    """Adds the launched instance's labels, and the hashes by which drift is detected."""
    if launch.node is None:
        return None
    metadata = claim.metadata
    launched = _without_join_labels(launch.node.labels)
    node_labels: Json = {
        key: value for key, value in launched.items() if key not in metadata.labels
    }
    node_labels |= on_demand_labels(metadata.labels, launch)
    hashes = {labels.POOL_HASH: pool_hash, labels.CLASS_HASH: launch.origin.class_hash}
    annotations = {
        key: value for key, value in hashes.items() if value and key not in metadata.annotations
    }
    return (
        {"metadata": {"labels": node_labels, "annotations": annotations}}
        if node_labels or annotations
        else None
    )


def on_demand_labels(own: Labels, launch: Launch) -> Json:
    """Returns the label changes for a node that runs on demand since its reservation ended."""
    sold_as = launch.node.labels.get(labels.CAPACITY_TYPE) if launch.node else None
    if (own.get(labels.CAPACITY_TYPE), sold_as) != (labels.RESERVED, labels.ON_DEMAND):
        return {}
    return {labels.CAPACITY_TYPE: sold_as, **dict.fromkeys(labels.OF_A_RESERVATION)}


def disruption_conditions(view: View, entry: NodeEntry, now: float) -> WantedConditions:
    """Returns `Drifted` and `Consolidatable`. As in Karpenter, each is either true or absent."""
    guards = Guards(view, now)
    drift = guards.drift(entry)
    is_consolidatable = entry.phase == "Ready" and now >= guards.consolidatable_at(entry)
    return {
        "Drifted": WantedCondition(True, message=drift) if drift else None,
        "Consolidatable": WantedCondition(True) if is_consolidatable else None,
    }


def status_patch(
    claim: Claim, launch: Launch, node: Node | None, more: WantedConditions, now: float
) -> Json | None:
    """Brings the claim's status up to date. `more` holds conditions besides the lifecycle's."""
    if launch.node is None:
        return None
    status: Json = {}
    if not claim.status.provider_id:
        status["providerID"] = launch.node.provider_id
        status["capacity"] = format_resources(launch.node.capacity)
        status["allocatable"] = format_resources(launch.node.allocatable)
        if launch.origin.image:
            status["imageID"] = launch.origin.image
    if node and node.key != claim.status.node_name:
        status["nodeName"] = node.key
    before = claim.status.conditions
    wanted = {**_lifecycle_conditions(claim, node), **more}
    # A condition that has become true never turns false or unknown again.
    changes = {name: e for name, e in wanted.items() if e is None or not claim.has(name)}
    after = with_conditions(before, changes, claim.metadata.generation, now)
    if after != before:
        # Karpenter's CRD requires a message, so one that was empty must not be left out.
        status["conditions"] = [replace(each, message=each.message or "") for each in after]
    return {"status": status} if status else None


def _lifecycle_conditions(claim: Claim, node: Node | None) -> WantedConditions:
    registered = initialized = WantedCondition(None, "NodeNotFound", "the node has not joined yet")
    if node and node.is_registered:
        registered = initialized = WantedCondition(True)
        if not node.is_initialized:
            initialized = why_not_initialized(node, claim) or WantedCondition(None, "Initializing")
    return {
        "Launched": WantedCondition(True),
        "Registered": registered,
        "Initialized": initialized,
        "Ready": initialized,
    }
