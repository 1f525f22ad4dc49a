"""The launcher's cache of the cluster's Nodes and NodeClaims."""

import asyncio
from collections.abc import Callable

import msgspec

from tenon_kube.client import Client
from tenon_kube.resources import NODE_CLAIMS, NODES
from tenon_kube.watching import Watched
from tenon_manifests.node_pairing import NodePairing
from tenon_orchestrator.kubernetes.objects import Claim, Node


class Inventory:
    """Watches Nodes and NodeClaims, and finds a Node by its claim, provider ID or instance."""

    def __init__(self, client: Client) -> None:
        # Each is called with a claim's name when the claim or its Node changes.
        self.listeners: list[Callable[[str], None]] = []
        self._claims = Watched(
            client, NODE_CLAIMS, msgspec.json.Decoder(Claim).decode, self._claim_changed
        )
        self._nodes = Watched(client, NODES, msgspec.json.Decoder(Node).decode, self._node_changed)
        self.claims, self.nodes = self._claims.objects, self._nodes.objects
        self._pairing = NodePairing()
        self._provider_ids: dict[str, str] = {}  # Of the Nodes, by instance ID.

    @property
    def is_current(self) -> bool:
        return self._claims.is_installed and not (self._claims.trouble or self._nodes.trouble)

    @property
    def has_crd(self) -> bool:
        return self._claims.is_installed

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._claims.run())
            group.create_task(self._nodes.run())

    def node_with(self, provider_id: str) -> Node | None:
        return self.nodes.get(self._pairing.node_for(provider_id))

    def node_on(self, instance_id: str) -> Node | None:
        return self.node_with(self._provider_ids.get(instance_id, "")) if instance_id else None

    def node_of(self, name: str) -> Node | None:
        """Returns the named claim's Node, even if the NodeClaim has been deleted."""
        claim = self.claims.get(name)
        provider_id = claim.status.provider_id if claim else ""
        return self.nodes.get(self._pairing.node_for(provider_id, name))

    def _claim_changed(self, before: Claim | None, after: Claim | None) -> None:
        if before:
            self._pairing.remove_claim(before.key, before.status.provider_id)
        if after:
            self._pairing.add_claim(after.key, after.status.provider_id)
        self._notify({each.key for each in (before, after) if each})

    def _node_changed(self, before: Node | None, after: Node | None) -> None:
        pairing = self._pairing
        if before:
            pairing.remove_node(before.key, before.spec.provider_id, before.claim)
            if not pairing.node_for(before.spec.provider_id):
                self._provider_ids.pop(before.instance_id, None)
        if after:
            pairing.add_node(after.key, after.spec.provider_id, after.claim)
            if after.spec.provider_id:
                self._provider_ids[after.instance_id] = after.spec.provider_id
        seen = filter(None, (before, after))
        self._notify({pairing.claim_for(each.spec.provider_id, each.claim) for each in seen} - {""})

    def _notify(self, claims: set[str]) -> None:
        for listener in self.listeners:
            for name in claims:
                listener(name)
