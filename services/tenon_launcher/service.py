"""The launcher's entry point, which chooses the orchestrator and starts the launcher's loops."""

import asyncio
from functools import partial

from tenon_bus.connection import Bus
from tenon_cloud.protocol import Fleet
from tenon_cloud.sim.cloud import SimulatedCloud
from tenon_cloud.sim.kubelet import Delays, fleet_with_kubelets
from tenon_launcher.binding import Binder
from tenon_launcher.chores import do_chores
from tenon_launcher.draining import Drainer
from tenon_launcher.instance_lifecycle import InstanceLifecycle
from tenon_launcher.interruptions import record_interruptions
from tenon_launcher.kubernetes.takeover import OpenFleet, lead_kubernetes, stand_by
from tenon_launcher.new_nodes import NewNodes
from tenon_launcher.sweeping import Sweeper
from tenon_orchestrator.bus import BusOrchestrator
from tenon_orchestrator.protocol import Orchestrator
from tenon_runtime.clouds import open_cloud
from tenon_runtime.feature_gates import NODE_REPAIR
from tenon_runtime.kubernetes import check_kubernetes
from tenon_runtime.live_views import Views
from tenon_runtime.service import Service
from tenon_runtime.settings import Settings
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord


class LauncherService(Service):
    """Leads one cluster's launches: on Kubernetes, on the bus alone, or idly in shadow mode."""

    name = "launcher"
    writes = "instances"
    reads = ("objects", "offerings", "plans", "disruptions")  # The last is for its events.

    def __init__(self, settings: Settings, bus: Bus, views: Views) -> None:
        super().__init__(settings, bus, views)
        self._cloud = open_cloud(settings, bus)
        check_kubernetes(settings)

    async def close(self) -> None:
        await self._cloud.close()

    async def lead(self, term: Term[InstanceRecord]) -> None:
        settings = self.settings
        has_api_server = settings.has_api_server(term.cluster)
        if settings.is_shadow and (has_api_server or settings.cloud != "sim"):
            await stand_by(term)
        elif has_api_server:
            await lead_kubernetes(term, settings, self._kubernetes_fleet(term), self._work)
        else:
            async with self._cloud.fleet(term.cluster, term.view.offerings) as fleet:
                await self._work(term, fleet, BusOrchestrator())

    def _kubernetes_fleet(self, term: Term[InstanceRecord]) -> OpenFleet:
        """Real instances boot their own kubelets, but simulated ones need simulated kubelets."""
        cloud = self._cloud
        if isinstance(cloud, SimulatedCloud):
            delays = Delays(self.settings.sim_stop_time, self.settings.sim_agent_time)
            return partial(fleet_with_kubelets, cloud, term.cluster, term.view, delays)
        return lambda _client, _inventory: cloud.fleet(term.cluster, term.view.offerings)

    async def _work(
        self, term: Term[InstanceRecord], fleet: Fleet, orchestrator: Orchestrator
    ) -> None:
        await work(term, fleet, orchestrator, self.settings)


async def work(
    term: Term[InstanceRecord], fleet: Fleet, orchestrator: Orchestrator, settings: Settings
) -> None:
    """Runs the loops that every orchestrator shares: instance lifecycle, binding, draining,
    interruptions, the sweep and the fleet's chores.
    """
    lifecycle = InstanceLifecycle(term, fleet, orchestrator, settings.join_seconds)
    collects_orphans = settings.collect_orphans and settings.has_api_server(term.cluster)
    sweeper = Sweeper(
        term,
        fleet,
        orchestrator,
        lifecycle,
        repairs=settings.is_enabled(NODE_REPAIR),
        orphan_grace_seconds=settings.join_seconds if collects_orphans else None,
    )
    async with asyncio.TaskGroup() as group:
        group.create_task(lifecycle.run())
        group.create_task(Binder(term, orchestrator).run())
        group.create_task(Drainer(term, orchestrator, lifecycle).run())
        if term.view.capabilities.binds_pods:
            group.create_task(NewNodes(term, lifecycle.backoff).run())
        group.create_task(record_interruptions(term, fleet))
        group.create_task(sweeper.run())
        group.create_task(do_chores(term, fleet))
        if not term.is_working:
            await term.working()
