"""Simulates the kubelets of simulated instances, against a real API server."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from time import monotonic, time
from typing import NamedTuple

import structlog

from tenon_cloud.registration import kubelet_labels, registration
from tenon_cloud.sim.cloud import SimulatedCloud, SimulatedFleet
from tenon_cloud.sim.kubelet_pods import PodRunner
from tenon_kube.client import STRATEGIC, Client, Json
from tenon_kube.errors import Conflict, KubeError, NotFound
from tenon_kube.resources import LEASES, NODES
from tenon_model import labels, node
from tenon_model.launch import Instance
from tenon_model.quantity import Resources, format_resources
from tenon_model.taint import Taint
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Claim, Node, Owner, timestamp_text
from tenon_state.view import View

SCHEME = "sim://"
_ROUND_SECONDS = 0.1
_RENEW_SECONDS = 10.0
_AT_ONCE = 32
_SELF_REPORTED = (labels.ARCH, labels.OS, labels.INSTANCE_TYPE, labels.REGION, labels.ZONE)
_IMPAIRED = "SimulatedFault"
_log = structlog.get_logger()


class Delays(NamedTuple):
    """How many seconds a simulated node takes to stop a pod, and to start its agents.

    The agents stand for the DaemonSets that remove startup taints, add the EBS zone label and offer
    devices. With None, a Node registers with that label and its devices, and its startup taints
    are left for somebody else to remove.
    """

    pod_stop: float
    agents: float | None


@asynccontextmanager
async def fleet_with_kubelets(
    cloud: SimulatedCloud,
    cluster: str,
    view: View,
    delays: Delays,
    client: Client,
    inventory: Inventory,
) -> AsyncIterator[SimulatedFleet]:
    """Opens the cluster's simulated fleet, and runs its kubelets for as long as it is open."""
    async with cloud.fleet(cluster, view.offerings) as fleet, asyncio.TaskGroup() as group:
        kubelets = Kubelets(client, fleet, view, inventory, delays)
        await kubelets.recover()
        running = group.create_task(kubelets.run())
        try:
            yield fleet
        finally:
            running.cancel()


class Kubelets:
    """Registers a Node for each simulated instance, renews its lease and reports its health.

    `PodRunner` runs the Nodes' pods. A Node that has no simulated instance is never touched.
    """

    def __init__(
        self,
        client: Client,
        fleet: SimulatedFleet,
        view: View,
        inventory: Inventory,
        delays: Delays,
    ) -> None:
        self._client = client
        self._fleet = fleet
        self._view = view
        self._agent_seconds = delays.agents
        self._inventory = inventory
        self._running: dict[str, Instance] = {}  # By provider ID.
        self._renewed_at: dict[str, float] = {}  # For each that has registered.
        self._agents_at: dict[str, float] = {}  # When they start. Infinite once they have.
        self._pods = PodRunner(client, self._working_node, delays.pod_stop)

    async def recover(self) -> None:
        """Restores instances from the cluster's NodeClaims, in case the NATS data was lost."""
        claims = self._inventory.claims.values()
        await self._fleet.restore(list(filter(None, map(_instance_of, claims))))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._pods.run())
            while True:
                listed = self._fleet.live_instances()
                self._running = {e.provider_id: e for e in listed if e.state == "running"}
                self._renewed_at = {k: v for k, v in self._renewed_at.items() if k in self._running}
                self._agents_at = {k: v for k, v in self._agents_at.items() if k in self._running}
                if self._inventory.is_current:
                    await _run_steps(filter(None, map(self._next_step, self._running.values())))
                await asyncio.sleep(_ROUND_SECONDS)

    def _working_node(self, name: str) -> Node | None:
        found = self._inventory.nodes.get(name)
        instance = self._running.get(found.spec.provider_id) if found else None
        return found if instance and not instance.impaired else None

    def _next_step(self, instance: Instance) -> Awaitable[None] | None:
        known = self._inventory.node_with(instance.provider_id)
        renewed_at = self._renewed_at.get(instance.provider_id)
        launch = self._view.instances.launches.get(instance.claim)
        launched, claim = launch and launch.node, self._inventory.claims.get(instance.claim)
        if known is None:
            is_new = launch is not None and launch.phase == "Launched" and renewed_at is None
            return (
                self._register(instance, launched, claim) if is_new and launched and claim else None
            )
        ready = next((each for each in known.status.conditions if each.type == "Ready"), None)
        was_impaired = ready is not None and ready.reason == _IMPAIRED
        if ready is None or ready.status == "Unknown" or was_impaired != instance.impaired:
            return self._report(instance, known)
        if renewed_at is None or monotonic() > renewed_at + _RENEW_SECONDS:
            return self._renew(instance, known)
        if launched and claim and self._are_agents_due(instance):
            return self._start_agents(known, launched, claim)
        return None

    def _are_agents_due(self, instance: Instance) -> bool:
        if self._agent_seconds is None or instance.impaired:
            return False
        now = monotonic()
        return now >= self._agents_at.setdefault(instance.provider_id, now + self._agent_seconds)

    async def _register(self, instance: Instance, launched: node.Node, claim: Claim) -> None:
        offered = self._view.offerings.offered.get(launched.labels.get(labels.NODE_CLASS, ""))
        told = registration(
            launched.labels,
            (
                Taint(e.key, e.effect, e.value)
                for e in claim.spec.taints + claim.spec.startup_taints
            ),
            instance.capacity_type,
            offered.node_class.launch.user_data if offered else "",
        )
        found = {key: launched.labels[key] for key in _SELF_REPORTED if key in launched.labels}
        node_labels = labels.with_aliases(found) | {labels.HOSTNAME: instance.id}
        capacity, allocatable = launched.capacity, launched.allocatable
        if self._agent_seconds is not None:
            node_labels.pop(labels.EBS_ZONE, None)
            capacity, allocatable = _without_devices(capacity), _without_devices(allocatable)
        new = {
            "metadata": {"name": instance.id, "labels": kubelet_labels(told.labels) | node_labels},
            "spec": {"providerID": instance.provider_id, "taints": told.taints},
            "status": _sizes(capacity, allocatable) | {"conditions": _conditions(instance)},
        }
        with suppress(Conflict):
            await self._client.create(NODES.path(), new)
        self._renewed_at[instance.provider_id] = monotonic()

    async def _start_agents(self, known: Node, launched: node.Node, claim: Claim) -> None:
        startup = {(each.key, each.effect) for each in claim.spec.startup_taints}

        def started(current: Node) -> Json:
            taints = [e for e in current.spec.taints if (e.key, e.effect) not in startup]
            zone = {labels.EBS_ZONE: launched.labels.get(labels.ZONE)}
            return {"metadata": {"labels": zone}, "spec": {"taints": taints}}

        sizes = {"status": _sizes(launched.capacity, launched.allocatable)}
        await self._client.patch(NODES.path(known.key, "status"), sizes)
        await self._client.amend(NODES.path(known.key), Node, started)
        self._agents_at[known.spec.provider_id] = math.inf

    async def _report(self, instance: Instance, known: Node) -> None:
        await self._renew(instance, known)
        status = {"status": {"conditions": _conditions(instance)}}
        await self._client.patch(NODES.path(known.key, "status"), status, STRATEGIC)
        self._pods.resync(known.key)

    async def _renew(self, instance: Instance, known: Node) -> None:
        now = datetime.fromtimestamp(time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": known.key, "leaseDurationSeconds": 40, "renewTime": now}
        if instance.provider_id not in self._renewed_at:
            self._pods.resync(known.key)
        self._renewed_at[instance.provider_id] = monotonic()
        try:
            await self._client.patch(LEASES.path(f"kube-node-lease/{known.key}"), {"spec": spec})
        except NotFound:
            owner = Owner("v1", "Node", known.key, known.metadata.uid)
            lease = {"metadata": {"name": known.key, "ownerReferences": [owner]}, "spec": spec}
            await self._client.create(LEASES.path("kube-node-lease/"), lease)


async def _run_steps(steps: Iterable[Awaitable[None]]) -> None:
    """Runs the steps concurrently. One that fails is tried again in the next round."""
    concurrency = asyncio.Semaphore(_AT_ONCE)

    async def take(step: Awaitable[None]) -> None:
        async with concurrency:
            try:
                await step
            except KubeError as error:
                _log.warning("a simulated kubelet failed", error=str(error))
                await asyncio.sleep(1)

    await asyncio.gather(*map(take, steps))


def _without_devices(amounts: Resources) -> Resources:
    return {name: amount for name, amount in amounts.items() if "/" not in name}


def _sizes(capacity: Resources, allocatable: Resources) -> Json:
    return {"capacity": format_resources(capacity), "allocatable": format_resources(allocatable)}


def _conditions(instance: Instance) -> list[Json]:
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp_text(time()))
    ready = ("False", _IMPAIRED) if instance.impaired else ("True", "KubeletReady")
    no_pressure = dict.fromkeys(
        ("MemoryPressure", "DiskPressure", "PIDPressure"), ("False", "Simulated")
    )
    return [
        {"type": name, "status": status, "reason": reason, "message": ""} | times
        for name, (status, reason) in (no_pressure | {"Ready": ready}).items()
    ]


def _instance_of(claim: Claim) -> Instance | None:
    provider_id, node_labels = claim.status.provider_id, claim.metadata.labels
    if not provider_id.startswith(SCHEME):
        return None
    created = claim.metadata.creation_timestamp
    return Instance(
        provider_id.rpartition("/")[2],
        provider_id,
        claim.key,
        node_labels.get(labels.INSTANCE_TYPE, ""),
        node_labels.get(labels.ZONE, ""),
        node_labels.get(labels.CAPACITY_TYPE, labels.ON_DEMAND),
        created.timestamp() if created else time(),
        reservation_id=node_labels.get(labels.RESERVATION_ID),
    )
