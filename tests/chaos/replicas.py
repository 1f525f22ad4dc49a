"""Real services on a real NATS, inside the test's own process, where it can reach into them."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from tenon_bus.connection import Bus
from tenon_catalog.service import CatalogService
from tenon_intake.service import IntakeService
from tenon_launcher.service import LauncherService
from tenon_runtime.leadership import Leadership
from tenon_runtime.live_views import Views
from tenon_runtime.settings import Settings
from tenon_scheduler.service import SchedulerService
from tests.chaos import market
from tests.chaos.run import remaining
from tests.support.bus import connected


class Replica(NamedTuple):
    bus: Bus
    leadership: Leadership
    stop: asyncio.Event

    @property
    def clusters(self):
        """Those that it is working on."""
        return {name for name, led in self.leadership._led.items() if led.is_working}


@asynccontextmanager
async def replica(kind, server):
    settings = Settings(
        catalog=market.catalog_file(server.folder),
        empty=True,
        batch_idle=0.02,
        sim_boot_time=0.0,
        join_timeout=3600.0,
    )
    async with connected(server) as bus, asyncio.TaskGroup() as tasks:
        views, stop = Views(bus, (kind.writes, *kind.reads), tasks), asyncio.Event()
        leadership = Leadership(service := kind(settings, bus, views))
        leading = tasks.create_task(leadership.run(stop))
        yield Replica(bus, leadership, stop)
        stop.set()
        await leading
        views.close_all()
        await service.close()


@asynccontextmanager
async def system(server):
    """One replica of each service that it takes to place a pod, by name."""
    kinds = (IntakeService, CatalogService, SchedulerService, LauncherService)
    async with AsyncExitStack() as stack:
        yield {kind.name: await stack.enter_async_context(replica(kind, server)) for kind in kinds}


async def until(condition):
    assert not await remaining(lambda: () if condition() else ["it never came true"])
