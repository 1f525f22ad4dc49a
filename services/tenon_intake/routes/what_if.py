"""The `POST plan` route, which plans a body over the live cluster and changes nothing."""

import asyncio
from typing import get_args

import structlog
from aiohttp import web

from tenon_intake.clusters import Clusters
from tenon_intake.routes.requests import body_in, cluster_in, is_set
from tenon_intake.what_if.inputs import PlanInputs, plan_inputs
from tenon_intake.worker_factories import what_if_planner
from tenon_model.plan import Effort
from tenon_runtime.http import Refusal
from tenon_runtime.settings import Settings
from tenon_runtime.worker import CallFailed, Worker, WorkerDied

_MOST_WAITING = 16
_PLAN_SECONDS = 300.0
_log = structlog.get_logger()


class WhatIfRoutes:
    """Queues what-if requests, and plans them one at a time in a worker process."""

    def __init__(self, settings: Settings, clusters: Clusters) -> None:
        self._settings = settings
        self._clusters = clusters
        self._worker = Worker(what_if_planner, stops_when_idle=True)
        self._lock = asyncio.Lock()
        self._waiting = 0

    async def plan(self, request: web.Request) -> web.Response:
        cluster, show_pods = cluster_in(request), is_set(request, "showPods")
        effort = next(
            (e for e in get_args(Effort) if e == request.query.get("effort", "normal")), None
        )
        if effort is None:
            raise Refusal(400, f"effort: expected one of {', '.join(get_args(Effort))}")
        if self._waiting >= _MOST_WAITING:
            raise Refusal(429, f"{_MOST_WAITING} plans are already waiting at this replica")
        self._waiting += 1
        try:
            body = await body_in(request)
            async with self._lock:
                view = await self._clusters.view(cluster)
                inputs = plan_inputs(view, self._settings, body, effort, show_pods)
                status, answer = await self._ask(inputs)
        finally:
            self._waiting -= 1
        if status != 200:
            raise Refusal(status, answer)
        return web.Response(text=answer, content_type="application/json")

    async def _ask(self, inputs: PlanInputs) -> tuple[int, str]:
        try:
            return await asyncio.wait_for(
                self._worker.call(lambda planner: planner.plan(inputs)), _PLAN_SECONDS
            )
        except TimeoutError:
            return 504, f"the plan took over {_PLAN_SECONDS:g} seconds; try `tenon plan`"
        except (CallFailed, WorkerDied):
            _log.exception("a what-if plan failed")
            return 500, "the plan failed; intake's log has the details"

    async def close(self) -> None:
        await self._worker.close()
