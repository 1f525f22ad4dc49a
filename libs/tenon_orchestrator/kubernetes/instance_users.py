"""Finds the NodeClaim or the Node of instances that Tenon's log has no record of."""

from collections.abc import Iterable, Sequence

import msgspec

from tenon_kube.client import Client
from tenon_kube.resources import NODE_CLAIMS, NODES
from tenon_model.launch import Instance
from tenon_orchestrator.kubernetes.objects import Claim, Node
from tenon_orchestrator.protocol import InstanceUser


def users_among(
    instances: Sequence[Instance], claims: Iterable[Claim], nodes: Iterable[Node]
) -> dict[str, InstanceUser]:
    """A NodeClaim that has no provider ID yet uses any instance that is tagged with its name."""
    claimed = {each.status.provider_id.rpartition("/")[2] or each.key for each in claims}
    registered = {each.instance_id for each in nodes}
    users: dict[str, InstanceUser] = {e.id: "Node" for e in instances if e.id in registered}
    return users | {e.id: "NodeClaim" for e in instances if e.id in claimed or e.claim in claimed}


async def live_users(client: Client, instances: Sequence[Instance]) -> dict[str, InstanceUser]:
    """Asks the API server itself. Raises `KubeError`."""
    claims, _ = await client.listed(NODE_CLAIMS, msgspec.json.Decoder(Claim).decode)
    nodes, _ = await client.listed(NODES, msgspec.json.Decoder(Node).decode)
    return users_among(instances, claims, nodes)
