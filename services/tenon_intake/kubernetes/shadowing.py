"""Shadow mode, which reports what Tenon would launch and disrupt in a live cluster."""

import asyncio
from time import monotonic, time

import structlog
from aiohttp import web
from msgspec.structs import replace

from tenon_intake.clusters import Clusters
from tenon_intake.routes.requests import cluster_in
from tenon_intake.what_if.inputs import plan_inputs
from tenon_intake.worker_factories import what_if_planner
from tenon_model.messages import timestamp
from tenon_model.pacing import Throttle
from tenon_model.shadow import ShadowReport
from tenon_runtime.http import Refusal, json_response
from tenon_runtime.settings import Settings
from tenon_runtime.term import Term
from tenon_runtime.worker import CallFailed, Worker, WorkerDied
from tenon_state.objects import Deleted, ObjectRecord, Shadowed, Stored
from tenon_state.offerings import Offered
from tenon_state.slice import Record
from tenon_state.view import View

_THROTTLE = Throttle(4, shortest=1.0)

_log = structlog.get_logger()


async def shadow_report(clusters: Clusters, request: web.Request) -> web.Response:
    objects = (await clusters.view(name := cluster_in(request))).objects
    if objects.synced.mode != "shadow":
        raise Refusal(404, f"the cluster {name} is not in shadow mode")
    if objects.shadow is None:
        raise Refusal(503, "the first report is not ready; try again")
    return json_response(objects.shadow)


class ShadowReporter:
    """Plans the cluster in a worker process after each change, and logs any new report."""

    def __init__(self, term: Term[ObjectRecord], settings: Settings) -> None:
        self._term = term
        self._settings = settings
        self._worker = Worker(what_if_planner)
        self._is_due = True
        for each in (term.view.objects, term.view.offerings):
            term.listen(each, self._notice)

    def _notice(self, records: list[Record]) -> None:
        self._is_due |= any(isinstance(each, Stored | Deleted | Offered) for each in records)

    async def run(self) -> None:
        view = self._term.view
        alarm = self._term.alarm(view.objects, view.offerings)
        try:
            while True:
                await alarm.wait()
                is_known = view.capabilities.owns_objects and view.is_current(time())
                if self._is_due and is_known and view.has_catalogs():
                    self._is_due, began = False, monotonic()
                    await self._report()
                    await asyncio.sleep(_THROTTLE.pause_after(monotonic() - began))
        finally:
            await self._worker.close()

    async def _report(self) -> None:
        term = self._term
        try:
            inputs = plan_inputs(term.view, self._settings)
            report = await self._worker.call(lambda planner: planner.shadow(inputs))
        except (CallFailed, WorkerDied):
            _log.exception("the shadow plan failed")
            return
        report = _by_claim(report, term.view)
        last = term.view.objects.shadow
        if last is None or replace(last, time="") != report:
            await term.commit([Shadowed(replace(report, time=timestamp(time())))])


def _by_claim(report: ShadowReport, view: View) -> ShadowReport:
    """Renames the report's Nodes to their claims, as everywhere else in a running Tenon."""
    claims = (each.node for each in view.objects.stored.get("NodeClaim", {}).values() if each.node)
    names = {each.node_name: each.name for each in claims}
    moves = (
        replace(move, nodes=tuple(names.get(each, each) for each in move.nodes))
        for move in report.disruptions
    )
    return replace(report, disruptions=tuple(moves))
