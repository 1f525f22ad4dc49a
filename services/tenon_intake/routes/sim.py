"""The `sim/` routes, which exist only on the simulated cloud."""

import asyncio

import msgspec
from aiohttp import web

from tenon_bus import subjects
from tenon_bus.connection import Bus
from tenon_bus.log_reader import LogReader
from tenon_cloud.sim.faults import Fault
from tenon_cloud.sim.state import SimState
from tenon_intake.clusters import Clusters
from tenon_intake.routes.requests import body_in, cluster_in
from tenon_intake.routes.streaming import items_response
from tenon_model.answers import SimInstance
from tenon_runtime.http import Refusal, json_response

_LAUNCHER_SECONDS = 10.0
_LARGEST_FAULT = 4096


class SimRoutes:
    """Lists the simulated cloud's instances, and injects faults into it."""

    def __init__(self, bus: Bus, clusters: Clusters) -> None:
        self._bus = bus
        self._clusters = clusters

    async def instances(self, request: web.Request) -> web.StreamResponse:
        books = SimState()
        if await self._clusters.existing(cluster := cluster_in(request)):
            reader = LogReader(self._bus, cluster, books)
            await reader.create()
            async with asyncio.TaskGroup() as group:
                following = group.create_task(reader.follow())
                await reader.catch_up()
                following.cancel()
        started = [*books.terminated.values(), *books.live.values()]
        items = (
            SimInstance(
                each.id,
                each.claim,
                each.instance_type,
                each.zone,
                each.capacity_type,
                "running" if each.id in books.live else "terminated",
            )
            for each in sorted(
                (each.instance for each in started), key=lambda each: each.launched_at
            )
        )
        return await items_response(request, items)

    async def faults(self, request: web.Request) -> web.Response:
        cluster, body = cluster_in(request), await body_in(request)
        if len(body) > _LARGEST_FAULT:
            raise Refusal(413, f"a fault is at most {_LARGEST_FAULT} bytes")
        try:
            fault = msgspec.json.decode(body, type=Fault)
        except msgspec.DecodeError as error:
            raise Refusal(400, f"not a fault that can be rehearsed: {error}") from error
        await self._clusters.created(cluster)
        async with asyncio.timeout(_LAUNCHER_SECONDS):
            while not await self._bus.answers(subjects.leader("launcher", cluster)):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        subject = subjects.faults(cluster)
        answer = await self._bus.client.request(subject, body, timeout=_LAUNCHER_SECONDS)
        if answer.data:
            raise Refusal(404, answer.data.decode())
        return json_response(fault)
