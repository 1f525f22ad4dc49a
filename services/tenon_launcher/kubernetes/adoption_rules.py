"""Decides what becomes of a NodeClaim that Tenon has no record of. `tenon doctor` asks it too.

A claim is adopted only if the cloud lists its instance as this cluster's, so with the wrong cloud,
account or cluster name, nothing is touched.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tenon_launcher.launch_requests import OverlaidCatalog
from tenon_manifests.objects.base import status_of
from tenon_manifests.objects.karpenter import NodeClaim
from tenon_manifests.pools import is_managed_elsewhere, requirements_of
from tenon_model import labels
from tenon_model.class_status import class_origin
from tenon_model.launch import Instance
from tenon_model.node import Node
from tenon_model.pool import NodePool
from tenon_state.instances import Launch
from tenon_state.offerings import Offered

_CLOCK_SKEW_SECONDS = 5.0  # Between the API server and the cloud.


def is_of_a_pool(claim: NodeClaim) -> bool:
    """Whether the claim belongs to a NodePool of the kind that Tenon runs."""
    is_elsewhere = is_managed_elsewhere(claim.spec.node_class_ref)
    return labels.POOL in claim.metadata.labels and not is_elsewhere


def is_unlisted(claim: NodeClaim, cloud: str, *, has_ready_node: bool) -> bool:
    """Whether a claim with no listed instance may have one where this cloud does not look."""
    provider_id = claim.status.provider_id
    return has_ready_node or bool(provider_id and not provider_id.startswith(f"{cloud}://"))


def instances_of(
    claims: Sequence[NodeClaim], listed: Sequence[Instance], taken: Iterable[str] = ()
) -> dict[str, Instance]:
    """Finds each claim's instance. `taken` holds the provider IDs of any further claims.

    Karpenter tags an instance with its claim only once the node has registered. If it was stopped
    between a launch and writing the provider ID, nothing links the two. Such a claim gets an
    untagged instance that could have been launched for it.
    """
    by_id, by_tag = {e.provider_id: e for e in listed}, {e.claim: e for e in listed}
    found: dict[str, Instance] = {}
    for claim in claims:
        provider_id = claim.status.provider_id
        if instance := by_id.get(provider_id) if provider_id else by_tag.get(claim.key):
            found[claim.key] = _as_bought(instance, claim)
    used = {*taken, *(each.provider_id for each in found.values())}
    spare = [each for each in listed if not (each.claim or each.provider_id in used)]
    unlinked = [each for each in claims if not (each.status.provider_id or each.key in found)]
    options = [(claim, [e for e in spare if _may_be_for(e, claim)]) for claim in unlinked]
    # The claim with the fewest options chooses first, so that no other takes its only one.
    for claim, instances in sorted(options, key=lambda each: len(each[1])):
        if instance := next((each for each in instances if each.provider_id not in used), None):
            used.add(instance.provider_id)
            found[claim.key] = _as_bought(instance, claim)
    return found


def adopted(
    claim: NodeClaim,
    node: Node,
    instance: Instance,
    pool: NodePool | None,
    offered: Offered | None,
    catalog: OverlaidCatalog | None,
    now: float,
) -> Launch:
    """Builds the launch record of an adopted claim.

    Karpenter's hashes cannot be compared with Tenon's, so its nodes are assumed to match the
    current pool and node class.
    """
    node = replace(node, provider_id=instance.provider_id, closed=False)
    node, price = catalog.adopted(node, instance) if catalog else (node, None)
    if node.allocatable:
        node = replace(node, launches_as=None)
    annotations = claim.metadata.annotations
    template_hash = annotations.get(labels.POOL_HASH) or (pool.template_hash() if pool else None)
    origin = replace(instance.origin, class_hash=annotations.get(labels.CLASS_HASH, ""))
    if offered:
        origin = origin.completed_by(class_origin(offered.node_class, offered.status))
    return Launch(
        claim.key,
        "Ready" if status_of(claim.status.conditions, "Initialized") == "True" else "Launched",
        now,
        instance_id=instance.id,
        node=replace(node, template_hash=template_hash),
        price=price,
        origin=origin,
    )


def _allows(claim: NodeClaim, key: str, value: str) -> bool:
    required = (each for each in requirements_of(claim.spec.requirements) if each.key == key)
    return claim.metadata.labels.get(key, value) == value and all(e.allows(value) for e in required)


def _as_bought(instance: Instance, claim: NodeClaim) -> Instance:
    """Counts an on-demand instance as such, though EC2 has put it in an open reservation."""
    if instance.reservation_id and not _allows(claim, labels.CAPACITY_TYPE, labels.RESERVED):
        return replace(instance, capacity_type=labels.ON_DEMAND, reservation_id=None)
    return instance


def _may_be_for(instance: Instance, claim: NodeClaim) -> bool:
    created = claim.metadata.creation_timestamp
    if created is None or instance.launched_at < created.timestamp() - _CLOCK_SKEW_SECONDS:
        return False
    facts = {
        labels.POOL: instance.pool,
        labels.INSTANCE_TYPE: instance.instance_type,
        labels.ZONE: instance.zone,
        labels.CAPACITY_TYPE: _as_bought(instance, claim).capacity_type,
    }
    return is_of_a_pool(claim) and all(_allows(claim, *each) for each in facts.items())
