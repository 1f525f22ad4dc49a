"""Launches an instance for each claim, waits for its node to join, and terminates it when asked.

The whole launch request is logged before the cloud is called. After a crash, the next leader
repeats the same request, and the cloud answers with the instance that it already launched.
"""

import asyncio
import secrets
from collections.abc import Mapping
from functools import partial
from time import time

from msgspec.structs import replace

from tenon_cloud.protocol import Fleet, LaunchRefused, NoCapacity, TerminationRefused
from tenon_launcher.cloud_retries import retry_until_answered
from tenon_launcher.launch_requests import OverlaidCatalog, overlaid_catalogs
from tenon_launcher.pool_backoff import PoolBackoff
from tenon_launcher.termination_gate import TerminationGate
from tenon_model.catalog import Catalog
from tenon_model.launch import Instance, LaunchRequest, Market
from tenon_model.node import NodeClaim
from tenon_model.plan import Event
from tenon_orchestrator.protocol import ClaimRefused, Orchestrator
from tenon_runtime.term import Term
from tenon_state.instances import (
    SOLD_OUT_SECONDS,
    HealthProblem,
    InstanceRecord,
    Launch,
    LaunchPhase,
    SoldOut,
)
from tenon_state.plans import NodeEntry
from tenon_state.slice import Noticed, Record

_AT_ONCE = 100


class InstanceLifecycle:
    """Moves each claim through `Requested`, `Launched`, `Ready` and `Terminated` or `Failed`.

    Each phase is logged as a `Launch` record.
    """

    def __init__(
        self,
        term: Term[InstanceRecord],
        fleet: Fleet,
        orchestrator: Orchestrator,
        join_seconds: float,
    ) -> None:
        self._term = term
        self._view = term.view
        self._fleet = fleet
        self._orchestrator = orchestrator
        self._touched = set(term.view.plans.nodes)
        self._launching: set[str] = set()
        self._join_seconds = join_seconds
        self.backoff = PoolBackoff(term.view)
        self.gate = TerminationGate(term, orchestrator)
        self.terminating: set[str] = set()
        self._concurrency = asyncio.Semaphore(_AT_ONCE)
        self._catalogs: tuple[int, dict[str, OverlaidCatalog]] = (-1, {})
        launches = term.view.instances.launches.values()
        self._starting = {each.claim for each in launches if each.phase == "Launched"}
        self._began = time()
        self._ready_at: dict[str, float] = {}  # When each starting node last reported Ready.
        self._any_starting = asyncio.Event()
        self._alarm = term.alarm(term.view.plans)
        term.listen(term.view.plans, self._on_plans)
        term.listen(term.view.instances, self._on_instances)

    def _on_instances(self, records: list[Record]) -> None:
        """Tracks every starting instance, whether it was launched here or adopted."""
        for record in records:
            if isinstance(record, Launch) and record.phase == "Launched":
                self._starting.add(record.claim)
                self._any_starting.set()

    def _on_plans(self, _: list[Record]) -> None:
        self._touched |= self._view.plans.touched

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._await_joins(group))
            while True:
                await self._alarm.wait()
                touched, self._touched = self._touched, set()
                entries = [*filter(None, map(self._view.plans.nodes.get, sorted(touched)))]
                for entry in filter(self._wants_launch, entries):
                    self._launching.add(entry.node.name)
                    group.create_task(self._launch(entry))

    def _wants_launch(self, entry: NodeEntry) -> bool:
        launch = self._view.instances.launches.get(entry.node.name)
        is_open = launch is None or launch.phase == "Requested"
        return entry.claim is not None and is_open and entry.node.name not in self._launching

    async def _launch(self, entry: NodeEntry) -> None:
        assert entry.claim is not None
        claim = entry.claim
        async with self._concurrency:
            try:
                request = await self._logged_request(claim)
                await self._create_claim(claim)
                instance, sold_out = await retry_until_answered(lambda: self._fleet.launch(request))
                outcome = self._launched(claim, request, instance)
            except LaunchRefused as refusal:
                sold_out = refusal.sold_out
                outcome = Launch(
                    claim.name, "Failed", time(), reason=refusal.reason, message=str(refusal)
                )
            await self._record([outcome], sold_out)
        self._launching.discard(claim.name)

    async def _create_claim(self, claim: NodeClaim) -> None:
        try:
            await self._orchestrator.claim(claim)
        except ClaimRefused as refusal:
            raise LaunchRefused(str(refusal)) from refusal

    async def _logged_request(self, claim: NodeClaim) -> LaunchRequest:
        """Returns the claim's request from the log, building and logging it first if need be."""
        view = self._view
        if (launch := view.instances.launches.get(claim.name)) and launch.request:
            return launch.request
        pool = view.objects.pool(claim.node_pool)
        catalog = self._catalog(pool.node_class) if pool else None
        if pool is None or catalog is None:
            raise LaunchRefused(f"the pool {claim.node_pool} or its node class is gone")
        request = catalog.request(
            claim, pool, view.instances.sold_out(time()), secrets.token_hex(16)
        )
        if not request.choices:
            raise NoCapacity(())
        request = await retry_until_answered(partial(self._fleet.prepare, request))
        await self._term.commit([Launch(claim.name, "Requested", time(), request)])
        return request

    def _launched(self, claim: NodeClaim, request: LaunchRequest, instance: Instance) -> Launch:
        launch = Launch(claim.name, "Launched", time(), instance_id=instance.id)
        catalog = self._catalog(request.node_class) or OverlaidCatalog(Catalog("", (), ()), ())
        try:
            node, price = catalog.launched(claim, instance)
        except LookupError as error:
            return replace(launch, reason="UnknownOffering", message=str(error))
        return replace(launch, node=node, price=price, origin=instance.origin)

    def _catalog(self, node_class: str) -> OverlaidCatalog | None:
        if self._catalogs[0] != self._view.setup_version:
            self._catalogs = (self._view.setup_version, overlaid_catalogs(self._view.setup()))
        return self._catalogs[1].get(node_class)

    async def _await_joins(self, group: asyncio.TaskGroup) -> None:
        """Polls starting instances until each one is `Ready` or has failed."""
        launches = self._view.instances.launches
        while True:
            self._any_starting.clear()
            self._starting = {
                name
                for name in self._starting
                if name in launches and launches[name].phase == "Launched"
            }
            if failing := sorted(name for name in self._starting if launches[name].is_abandoned):
                self._starting.difference_update(failing)
                group.create_task(self._fail([launches[name] for name in failing]))
            self._ready_at = {n: at for n, at in self._ready_at.items() if n in self._starting}
            if not self._starting:
                await self._any_starting.wait()
                continue
            await self._record(
                await self._check_joins([launches[name] for name in sorted(self._starting)])
            )
            await asyncio.sleep(self._fleet.poll_seconds)

    async def _check_joins(self, starting: list[Launch]) -> list[Launch]:
        """Returns new records for the launches that have become ready or have run out of time."""
        asked_at, by_id = time(), {each.instance_id: each for each in starting}
        steps, health_problems = [], await self._orchestrator.health_problems()
        for instance in await retry_until_answered(partial(self._fleet.instances, list(by_id))):
            launch = by_id[instance.id]
            if launch.node and await self._orchestrator.joined(launch.node, instance):
                steps.append((launch, replace(launch, phase="Ready", time=time())))
            elif message := self._why_never_joined(
                launch, health_problems.get(launch.claim), asked_at
            ):
                steps.append((launch, replace(launch, reason="NeverJoined", message=message)))
        failed = {e.instance_id: e.claim for _, e in steps if e.is_abandoned}
        spared = failed.keys() - await self.gate.allowed_among(failed)
        steps = [(before, after) for before, after in steps if before.instance_id not in spared]
        launches = self._view.instances.launches
        return [after for before, after in steps if launches.get(before.claim) is before]

    def _why_never_joined(
        self, launch: Launch, health: HealthProblem | None, now: float
    ) -> str | None:
        """Returns why a starting node counts as failed, or None if it may go on starting.

        A Node that is Ready and healthy has no time limit for losing its startup taints.
        """
        name, seconds = launch.claim, self._join_seconds
        if self._orchestrator.is_alive(name):
            self._ready_at[name] = now
        if now < launch.time + seconds:
            return None
        entry = self._view.plans.nodes.get(name)
        if entry is None or not entry.node.node_name:
            return f"its node did not join within {seconds:g} s"
        if entry.node.do_not_repair:
            return None
        if now >= self._ready_at.get(name, self._began) + seconds:
            return f"its node registered, but has not been Ready for {seconds:g} s"
        if health and now >= health.repair_at:
            return f"its node never finished starting, and {health.problem}"
        return None

    async def _fail(self, launches: list[Launch]) -> None:
        """Terminates the instances, and then records the launches as `Failed`.

        Termination comes first because a failed claim no longer counts toward its pool's limits. An
        instance that the cloud refuses to terminate is left to the sweep, so that its pods can be
        planned again at once.
        """

        async def attempt() -> None:
            # The gate is asked afresh each time, as a node may have come back with pods since.
            claims = {each.instance_id: each.claim for each in launches}
            while len(await self.gate.allowed_among(claims)) < len(claims):  # noqa: ASYNC110
                await asyncio.sleep(self._fleet.poll_seconds)
            await self._try_to_terminate(launches)

        await retry_until_answered(attempt)
        await self._record([_final_record(e, "Failed", e.reason, e.message) for e in launches])

    async def terminate(self, claims: list[str]) -> None:
        """Terminates the claims' instances and logs that, retrying any that the cloud refuses."""
        launches = map(self._view.instances.launches.get, claims)
        if live := [each for each in launches if each and not each.ended]:
            self.terminating.update(claims)
            causes = await retry_until_answered(partial(self._try_to_terminate, live))
            await self.record_terminated([each for each in live if each.instance_id not in causes])
            if refused := [each for each in live if each.instance_id in causes]:
                await self._term.commit(
                    [_termination_refused(e, causes[e.instance_id]) for e in refused]
                )
                await asyncio.gather(*map(self._retry_termination, refused))
            self.terminating.difference_update(claims)

    async def _try_to_terminate(self, launches: list[Launch]) -> Mapping[str, str]:
        """Returns the cloud's reason for each instance that it refuses to terminate."""
        try:
            await self._fleet.terminate([each.instance_id for each in launches])
        except TerminationRefused as refusal:
            return refusal.causes
        return {}

    async def _retry_termination(self, launch: Launch) -> None:
        await retry_until_answered(partial(self._fleet.terminate, [launch.instance_id]))
        await self.record_terminated([launch])

    async def record_terminated(
        self, launches: list[Launch], reason: str = "", message: str = ""
    ) -> None:
        """Records that these claims' instances are gone."""
        await self._record(
            [_final_record(each, "Terminated", reason, message) for each in launches]
        )

    async def _record(self, launches: list[Launch], sold_out: tuple[Market, ...] = ()) -> None:
        records: list[InstanceRecord] = (
            [SoldOut(sold_out, time() + SOLD_OUT_SECONDS)] if sold_out else []
        )
        for each in launches:
            records.append(each)
            if each.reason and each.ended:
                records.append(
                    Noticed(Event("NodeClaim", each.claim, each.reason, each.message), each.time)
                )
        await self._term.commit([*records, *self.backoff.records_after(launches, time())])


def _final_record(launch: Launch, phase: LaunchPhase, reason: str, message: str) -> Launch:
    return Launch(
        launch.claim, phase, time(), instance_id=launch.instance_id, reason=reason, message=message
    )


def _termination_refused(launch: Launch, cause: str) -> Noticed:
    message = f"the cloud will not terminate {launch.instance_id}, and Tenon keeps asking: {cause}"
    return Noticed(Event("NodeClaim", launch.claim, "TerminationRefused", message), time())
