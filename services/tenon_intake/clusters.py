"""Tracks which clusters exist, creates one on first use, and gives routes their views."""

import asyncio
import re
from contextlib import nullcontext
from time import monotonic, time

import structlog
from aiohttp import web
from msgspec import Struct

from tenon_bus import outgoing, subjects, workloads
from tenon_bus.connection import Bus
from tenon_manifests.errors import quoted
from tenon_model.messages import EventMessage, timestamp
from tenon_model.text import is_dns_label
from tenon_runtime.http import Refusal, json_response
from tenon_runtime.live_views import LiveView, Views
from tenon_state.view import View

_ANSWERABLE_NAME = re.compile(r"[!-)+-=?-~]{1,253}")  # Printable ASCII, less `*` and `>`.
_REFUSING_SECONDS = 0.2  # Leases are renewed in the same round, and must not wait long.
_POLL_SECONDS = 0.05
_log = structlog.get_logger()


class ClusterItem(Struct):
    name: str


class ClusterList(Struct):
    """The clusters that exist, and the one that a client should show first."""

    items: list[ClusterItem]
    default: str  # Under Kubernetes, the name of that cluster.


def not_a_label(name: str) -> str:
    rule = "at most 63 lower-case letters, digits and inner hyphens"
    return f"the cluster name {quoted(name)} is not a DNS label: {rule}"


class Clusters:
    """The registry of clusters, which enforces valid names and `--max-clusters`."""

    def __init__(self, bus: Bus, views: Views, limit: int) -> None:
        self._bus = bus
        self._views = views
        self._limit = limit
        self._strays = workloads.StrayEvents(bus)
        self._creating = asyncio.Lock()
        self._known: set[str] = set()
        self._poll_at = 0.0

    async def index(self, default: str, _: web.Request) -> web.Response:
        names = sorted(await self._bus.clusters() | {default})
        return json_response(ClusterList([ClusterItem(name) for name in names], default))

    async def wanted(self) -> set[str]:
        """Returns the clusters that need a leader: those that exist, and those with queued events.

        Events for an invalid name, or for a cluster over the limit, are rejected here.
        """
        names = await self._bus.clusters() | {subjects.DEFAULT_CLUSTER}
        refused: dict[str, str] = {}
        for name in sorted(await workloads.waiting_clusters(self._bus) - names):
            if not is_dns_label(name):
                refused[name] = not_a_label(name)
            elif len(names) >= self._limit:
                refused[name] = self._too_many()
            else:
                names.add(name)
        if refused:
            await self._refuse(refused)
        return names

    async def _refuse(self, causes: dict[str, str]) -> None:
        discarded = await self._strays.discard(causes, _REFUSING_SECONDS)
        for name, count in discarded.items():
            _log.warning("refused workload events", count=count, cause=causes[name])
            if _ANSWERABLE_NAME.fullmatch(name):
                now = timestamp(time())
                refusal = EventMessage("WorkloadEvent", name, "Rejected", causes[name], now)
                await outgoing.publish(self._bus, name, [refusal])

    def _too_many(self) -> str:
        return f"there are already {self._limit} clusters, which is --max-clusters"

    async def existing(self, name: str) -> LiveView | None:
        """Returns the cluster's view, caught up with every acknowledged write, or None if there is
        no such cluster.
        """
        if name not in self._views and name not in await self._bus.clusters():
            return None
        following = await self._views.get(name)
        await following.catch_up()
        return following

    async def view(self, name: str) -> View:
        """Like `existing`, but a cluster that does not exist has an empty view."""
        following = await self.existing(name)
        return following.view if following else View()

    async def awaited(self, name: str) -> LiveView:
        """Waits until something else has created the cluster, and returns its view."""
        while name not in self._known or (following := await self.existing(name)) is None:
            await asyncio.sleep(_POLL_SECONDS)
            if monotonic() >= self._poll_at:  # One query serves all who wait.
                self._poll_at = monotonic() + _POLL_SECONDS
                self._known = await self._bus.clusters()
        return following

    async def created(self, name: str) -> LiveView:
        """Returns the cluster's view, creating the cluster if need be. Raises `Refusal`."""
        if name in self._views:
            return await self._views.get(name)
        names = await self._bus.clusters() | {subjects.DEFAULT_CLUSTER}
        async with nullcontext() if name in names else self._creating:
            names |= await self._bus.clusters()
            if name not in names and len(names) >= self._limit:
                raise Refusal(403, self._too_many())
            following = await self._views.get(name)
        await self._bus.client.publish(subjects.NUDGE)
        return following
