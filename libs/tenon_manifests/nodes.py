"""Converts Nodes and NodeClaims to the model's `Node`, joining each Node with its claim.

A node that is still starting is described as it will be once it is initialized.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from tenon_manifests.cancellation import checkpoint
from tenon_manifests.node_pairing import NodePairing
from tenon_manifests.objects import cluster
from tenon_manifests.objects.base import Object, status_of
from tenon_manifests.objects.karpenter import NodeClaim
from tenon_manifests.objects.storage import CSINode
from tenon_manifests.pools import requirements_of, seconds_of, taints_of
from tenon_model import labels
from tenon_model.node import Lifetime, Node
from tenon_model.pool import NodePool
from tenon_model.quantity import Resources, parse_resources


def join_nodes(
    nodes: Iterable[cluster.Node],
    claims: Iterable[NodeClaim] = (),
    pools: Mapping[str, NodePool] | None = None,
    csi_nodes: Mapping[str, CSINode] | None = None,
) -> list[Node]:
    """Returns every node, sorted by name.

    A claim goes with the Node that it names or shares a provider ID with.
    """
    pools, csi_nodes = pools or {}, csi_nodes or {}
    waiting = {each.key: each for each in sorted(claims, key=lambda each: each.key)}
    by_name = {name: name for name in waiting}
    by_name |= {each.status.node_name: name for name, each in waiting.items()}
    pairing = NodePairing()
    for name, each in waiting.items():
        pairing.add_claim(name, each.status.provider_id)
    joined = {}
    for node in sorted(nodes, key=lambda each: each.key):
        claim = waiting.pop(
            pairing.claim_for(node.spec.provider_id, by_name.get(node.key, "")), None
        )
        pool = pools.get(node.metadata.labels.get(labels.POOL, ""))
        joined[node.key] = node_of(node, claim, pool, csi_nodes.get(node.key))
    for name, claim in waiting.items():
        joined.setdefault(name, node_of(None, claim))
    return [joined[name] for name in sorted(joined)]


def node_of(
    node: cluster.Node | None,
    claim: NodeClaim | None = None,
    pool: NodePool | None = None,
    csi_node: CSINode | None = None,
) -> Node:
    """Describes one node, from its Node, its NodeClaim or both."""
    checkpoint()
    if node is None:
        if claim is None:
            raise ValueError("a node needs a Node or a NodeClaim")
        return _promised(claim).protected_by(claim.metadata.annotations)
    model = _reported(node, csi_node)
    own = node.metadata.labels
    if (claim or labels.POOL in own) and own.get(labels.INITIALIZED) != "true":
        model = _once_started(model, node, claim, pool)
    elif status_of(node.status.conditions, "Ready") not in (None, "True"):
        model = replace(model, closed=True)
    if claim is None:
        return model.protected_by(node.metadata.annotations)
    return replace(
        model.protected_by(node.metadata.annotations, claim.metadata.annotations),
        closed=model.closed or claim.is_deleting,
        draining=model.draining or claim.is_deleting,
        created_at=_created_at(claim) or model.created_at,
        drifted=status_of(claim.status.conditions, "Drifted") == "True",
        lifetime=_lifetime(claim),
    )


def _reported(node: cluster.Node, csi_node: CSINode | None) -> Node:
    status, taints = node.status, taints_of(node.spec.taints)
    cordoned = node.spec.unschedulable and labels.HOLD not in node.metadata.annotations
    if not cordoned and labels.POOL in node.metadata.labels:  # The taint trails a hold's cordon.
        taints = tuple(each for each in taints if each.key != labels.UNSCHEDULABLE_TAINT)
    drivers = csi_node.spec.drivers if csi_node else ()
    draining = node.is_deleting or any(each.key == labels.DISRUPTED_TAINT for each in taints)
    return Node(
        name=node.key,
        labels=labels.with_aliases(node.metadata.labels),
        taints=taints,
        capacity=parse_resources(status.capacity or status.allocatable),
        allocatable=parse_resources(status.allocatable or status.capacity),
        attach_limits={
            each.name: max(each.allocatable.count, 0)
            for each in drivers
            if each.allocatable.count is not None
        },
        cordoned=cordoned,
        closed=draining,
        draining=draining,
        provider_id=node.spec.provider_id,
        created_at=_created_at(node),
    )


def _promised(claim: NodeClaim) -> Node:
    return Node(
        name=claim.key,
        labels=labels.with_aliases({labels.HOSTNAME: claim.key} | claim.metadata.labels),
        taints=taints_of(claim.spec.taints),
        capacity=parse_resources(claim.status.capacity or claim.status.allocatable),
        allocatable=parse_resources(claim.status.allocatable),
        closed=claim.is_deleting,
        initialized=False,
        daemons_due=True,
        provider_id=claim.status.provider_id,
        created_at=_created_at(claim),
        launches_as=None if claim.status.capacity else requirements_of(claim.spec.requirements),
        lifetime=_lifetime(claim),
    )


def _lifetime(claim: NodeClaim) -> Lifetime:
    """A claim keeps the `expireAfter` and the grace period that it was made with."""
    spec = claim.spec
    try:
        return Lifetime(*map(seconds_of, (spec.expire_after, spec.termination_grace_period)))
    except ValueError:  # What cannot be read must not expire a node early.
        return Lifetime(None, None)


def _once_started(
    model: Node, node: cluster.Node, claim: NodeClaim | None, pool: NodePool | None
) -> Node:
    """Removes a node's startup taints, and adds devices whose plugins have yet to report."""
    startup = claim.spec.startup_taints if claim else pool.startup_taints if pool else ()
    passing = {each.key for each in startup}
    taints = tuple(
        e for e in model.taints if e.key not in passing and not labels.is_boot_taint(e.key)
    )
    model = replace(model, taints=taints, initialized=False, daemons_due=True)
    if claim is None:
        return model
    promised = _promised(claim)
    if node.metadata.labels.get(labels.REGISTERED) != "true":  # Registration copies these over.
        merged = labels.with_aliases(claim.metadata.labels | node.metadata.labels)
        model = replace(model, labels=merged, taints=tuple(dict.fromkeys(taints + promised.taints)))
    return replace(
        model,
        capacity=promised.capacity | _nonzero(model.capacity),
        allocatable=promised.allocatable | _nonzero(model.allocatable),
    )


def _nonzero(amounts: Resources) -> Resources:
    return {name: amount for name, amount in amounts.items() if amount}


def _created_at(obj: Object) -> float | None:
    created = obj.metadata.creation_timestamp
    return created.timestamp() if created else None
