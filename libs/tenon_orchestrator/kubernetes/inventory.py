"""The Nodes and NodeClaims that the API server has, and which belong together."""

import asyncio
from collections.abc import Callable

import msgspec

from tenon_kube.client import Client
from tenon_kube.resources import NODE_CLAIMS, NODES
from tenon_kube.watching import Watched
from tenon_orchestrator.kubernetes.objects import Claim, Node


class Inventory:
    def __init__(self, client: Client) -> None:
        self.listeners: list[Callable[[str], None]] = []  # Hear the name of a claim that changed.
        self._claims = Watched(
            client, NODE_CLAIMS, msgspec.json.Decoder(Claim).decode, self._claim_changed
        )
        self._nodes = Watched(client, NODES, msgspec.json.Decoder(Node).decode, self._node_changed)
        self.claims, self.nodes = self._claims.objects, self._nodes.objects
        self._claim_names: dict[str, str] = {}  # By provider ID.
        self._node_names: dict[str, str] = {}
        self._provider_ids: dict[str, str] = {}  # Of the Nodes, by instance ID.
        self._owned: dict[str, str] = {}  # A registered Node's name by its claim's.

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
        return self.nodes.get(self._node_names.get(provider_id, ""))

    def node_on(self, instance_id: str) -> Node | None:
        return self.node_with(self._provider_ids.get(instance_id, "")) if instance_id else None

    def node_of(self, name: str) -> Node | None:
        """The claim's Node, which may outlive it."""
        claim = self.claims.get(name)
        node = self.node_with(claim.status.provider_id) if claim else None
        return node or self.nodes.get(self._owned.get(name, ""))

    def _claim_changed(self, before: Claim | None, after: Claim | None) -> None:
        if before:
            self._claim_names.pop(before.status.provider_id, None)
        if after and after.status.provider_id:
            self._claim_names[after.status.provider_id] = after.key
        self._notify({each.key for each in (before, after) if each})

    def _node_changed(self, before: Node | None, after: Node | None) -> None:
        if before and self._node_names.get(before.spec.provider_id) == before.key:
            del self._node_names[before.spec.provider_id]
            self._provider_ids.pop(before.instance_id, None)
        if after and after.spec.provider_id:
            self._node_names[after.spec.provider_id] = after.key
            self._provider_ids[after.instance_id] = after.spec.provider_id
        if before:
            self._owned.pop(before.claim, None)
        if after and after.claim:
            self._owned[after.claim] = after.key
        seen = filter(None, (before, after))
        self._notify(
            {e.claim or self._claim_names.get(e.spec.provider_id, "") for e in seen} - {""}
        )

    def _notify(self, claims: set[str]) -> None:
        for listener in self.listeners:
            for name in claims:
                listener(name)
