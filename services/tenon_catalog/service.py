"""Keeps one catalog in the log for each node class that a pool names."""

from collections.abc import Iterator
from time import monotonic, time

from tenon_bus.connection import Bus
from tenon_catalog.pool_logging import log_pool_catalogs
from tenon_model.class_status import ClassStatus
from tenon_model.plan import Event
from tenon_runtime.clouds import open_cloud
from tenon_runtime.live_views import Views
from tenon_runtime.service import Service
from tenon_runtime.settings import Settings
from tenon_runtime.term import Term
from tenon_state.offerings import Offered, OfferingRecord, Withdrawn
from tenon_state.slice import Noticed

_NOT_READY_SECONDS = 15.0  # How soon a class that cannot launch is looked at again.


class CatalogService(Service):
    """Asks the cloud what it offers to each node class, and logs the answer when it changes."""

    name = "catalog"
    writes = "offerings"
    reads = ("objects",)

    def __init__(self, settings: Settings, bus: Bus, views: Views) -> None:
        super().__init__(settings, bus, views)
        self._cloud = open_cloud(settings, bus)

    async def close(self) -> None:
        await self._cloud.close()

    async def lead(self, term: Term[OfferingRecord]) -> None:
        log_pool_catalogs(term)
        alarm = term.alarm(term.view.objects)
        # A new leader reads every class again: it may have been started with another --catalog.
        due: dict[str, float] = {}
        seen = -1
        while True:
            soonest = min(due.values(), default=float("inf"))
            await alarm.wait(None if soonest == float("inf") else soonest - monotonic())
            if seen != term.view.objects.setup_version or monotonic() >= soonest:
                seen = term.view.objects.setup_version
                due = await self._update(term, due)
            if not term.is_working:
                await term.working()

    async def _update(self, term: Term[OfferingRecord], due: dict[str, float]) -> dict[str, float]:
        """Refreshes the classes that are due or changed, and returns when each is next due."""
        objects, offerings = term.view.objects, term.view.offerings
        next_due = {}
        for node_class in objects.node_classes():
            name = node_class.name
            if offerings.covers(node_class) and monotonic() < due.get(name, float("-inf")):
                next_due[name] = due[name]
                continue
            last = offerings.offered.get(name)
            nodes = [each.node for each in objects.of_kind("Node") if each.node]
            offered = await self._cloud.offer(term.cluster, node_class, last, nodes)
            if offered != last:
                events = (Noticed(each, time()) for each in news(last, offered))
                await term.commit([offered, *events])
            next_due[name] = monotonic() + self._refresh_seconds(offered.status)
        await term.commit(map(Withdrawn, sorted(offerings.offered.keys() - next_due.keys())))
        return next_due

    def _refresh_seconds(self, status: ClassStatus | None) -> float:
        seconds = self._cloud.refresh_seconds or float("inf")
        return seconds if status is None or status.ready else min(seconds, _NOT_READY_SECONDS)


def news(last: Offered | None, offered: Offered) -> Iterator[Event]:
    """Yields an event for each change in the class's readiness, or in its data's freshness."""
    name, status = offered.node_class.name, offered.status
    before = (last and last.status) or ClassStatus()
    if status is None:
        return
    if not status.ready and status.why_not_ready != before.why_not_ready:
        yield Event("EC2NodeClass", name, "NodeClassNotReady", status.why_not_ready)
    if status.ready and not before.ready:
        yield Event("EC2NodeClass", name, "NodeClassReady", "it can launch nodes")
    for warning in status.warnings:
        if warning not in before.warnings:
            yield Event("EC2NodeClass", name, "CatalogStale", warning)
    for ignored in status.ignored:
        if ignored not in before.ignored:
            yield Event("EC2NodeClass", name, "SettingIgnored", ignored)
    if status.ready and before.warnings and not status.warnings:
        yield Event("EC2NodeClass", name, "CatalogLive", "all of its data is live again")
