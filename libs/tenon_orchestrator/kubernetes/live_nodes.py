"""Reads an instance's Node from the API server itself, for decisions that a cache must not make."""

import asyncio
from contextlib import suppress
from math import inf
from time import monotonic

import msgspec

from tenon_kube.client import Client
from tenon_kube.errors import KubeError, NotFound
from tenon_kube.resources import NODES
from tenon_orchestrator.kubernetes.objects import Node

_SECONDS_BETWEEN_LISTS = 1.0
_read_node = msgspec.json.Decoder(Node).decode


class LiveNodes:
    """Finds a Node by its instance. Callers that must list every Node share one list."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = asyncio.Lock()
        self._listed_at = -inf
        self._listed: dict[str, Node] | KubeError = {}  # By instance ID.

    async def node_on(self, instance_id: str, cached: Node | None) -> Node | None:
        """Returns the instance's Node as it is now, or None if it has none. Raises `KubeError`."""
        if cached:
            with suppress(NotFound):
                return _read_node(await self._client.get(NODES.path(cached.key)))
        # No field selector finds a Node by its provider ID.
        asked_at = monotonic()
        async with self._lock:
            if self._listed_at <= asked_at:
                await self._list()
            if isinstance(self._listed, KubeError):
                raise self._listed
            return self._listed.get(instance_id)

    async def _list(self) -> None:
        await asyncio.sleep(max(0.0, self._listed_at + _SECONDS_BETWEEN_LISTS - monotonic()))
        began = monotonic()
        try:
            nodes, _ = await self._client.listed(NODES, _read_node)
            self._listed = {each.instance_id: each for each in nodes if each.instance_id}
        except KubeError as error:
            self._listed = error
        self._listed_at = began
