"""Launches an instance for each claim, waits for its node to join, and terminates it if asked."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from time import time

from msgspec.structs import replace

from tenon_cloud.protocol import Fleet, TerminationRefused
from tenon_launcher.cloud_retries import (
    FAILURES_BETWEEN_EVENTS,
    UNLISTED,
    UNTERMINATED,
    Stall,
    retry_until_answered,
)
from tenon_launcher.launching import ClaimLauncher
from tenon_launcher.pool_backoff import PoolBackoff
from tenon_launcher.termination_gate import TerminationGate
from tenon_model import labels
from tenon_model.launch import Exclusion
from tenon_model.node import Node
from tenon_model.plan import Event
from tenon_orchestrator.protocol import Orchestrator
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
_NO_LONGER_LISTED = "its instance no longer exists"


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
        self._launcher = ClaimLauncher(term, fleet, orchestrator)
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
        async with self._concurrency:
            launch, sold_out, refusals, spares_pool = await self._launcher.launch(entry.claim)
            records = [*_put_aside(sold_out), *_with_events([launch])]
            if refusals:
                message = f"it launched as a fallback, after the cloud refused others: {refusals}"
                event = Event("NodeClaim", launch.claim, "FellBack", message)
                records.append(Noticed(event, launch.time))
            if not spares_pool:
                records += self.backoff.records_after([launch], time())
            await self._term.commit(records)
        self._launching.discard(launch.claim)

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
        """Returns new records for the launches that are ready, dead or out of time."""
        asked_at, by_id = time(), {each.instance_id: each for each in starting}
        steps, health_problems = [], await self._orchestrator.health_problems()
        ask = partial(self._fleet.instances, list(by_id))
        listed = await retry_until_answered(self._term, ask, UNLISTED)
        for instance in listed:
            launch = by_id[instance.id]
            if launch.node and await self._orchestrator.joined(launch.node, instance):
                steps.append((launch, replace(launch, phase="Ready", time=time())))
            elif message := self._why_never_joined(
                launch, health_problems.get(launch.claim), asked_at
            ):
                steps.append((launch, replace(launch, reason="NeverJoined", message=message)))
        # An unlisted instance is either too new, or has died at once, as with an unusable KMS key.
        causes = await self._why_terminated(sorted(by_id.keys() - {each.id for each in listed}))
        steps += [(by_id[name], _vanished(by_id[name], cause)) for name, cause in causes.items()]
        failed = {e.instance_id: e.claim for _, e in steps if e.is_abandoned}
        spared = failed.keys() - await self.gate.allowed_among(failed)
        steps = [(before, after) for before, after in steps if before.instance_id not in spared]
        return [after for before, after in steps if self._is_unchanged(before)]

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

        await retry_until_answered(self._term, attempt, UNTERMINATED)
        failed = [_final_record(each, "Failed", each.reason, each.message) for each in launches]
        await self._record(failed, _suspect_types(launches, self._view.instances.launches.values()))

    async def terminate(self, claims: list[str]) -> None:
        """Terminates the claims' instances and logs that, retrying any that the cloud refuses."""
        launches = map(self._view.instances.launches.get, claims)
        if live := [each for each in launches if each and not each.ended]:
            self.terminating.update(claims)
            attempt = partial(self._try_to_terminate, live)
            causes = await retry_until_answered(self._term, attempt, UNTERMINATED)
            await self.record_terminated([each for each in live if each.instance_id not in causes])
            if refused := [each for each in live if each.instance_id in causes]:
                await self._term.commit(
                    [
                        termination_refused(
                            "NodeClaim", e.claim, e.instance_id, causes[e.instance_id]
                        )
                        for e in refused
                    ]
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
        still = f"{launch.instance_id} is still running"
        stall = Stall(still, launch.claim, "TerminationRefused", FAILURES_BETWEEN_EVENTS)
        attempt = partial(self._fleet.terminate, [launch.instance_id])
        await retry_until_answered(self._term, attempt, stall)
        await self.record_terminated([launch])

    async def record_terminated(self, launches: list[Launch]) -> None:
        """Records that Tenon has terminated these claims' instances."""
        await self._record([_final_record(each, "Terminated", "", "") for each in launches])

    async def record_vanished(self, launches: list[Launch]) -> None:
        """Records that these claims' instances are gone, and why if the cloud says."""
        causes = await self._why_terminated([each.instance_id for each in launches])
        live = (each for each in launches if self._is_unchanged(each))
        await self._record([_vanished(each, causes.get(each.instance_id)) for each in live])

    async def _why_terminated(self, ids: list[str]) -> Mapping[str, str]:
        ask = partial(self._fleet.why_terminated, ids)
        return await retry_until_answered(self._term, ask, UNLISTED) if ids else {}

    def _is_unchanged(self, launch: Launch) -> bool:
        """Whether no other loop has moved the launch on, or begun to terminate it."""
        is_latest = self._view.instances.launches.get(launch.claim) is launch
        return is_latest and launch.claim not in self.terminating

    async def _record(self, launches: list[Launch], sold_out: Sequence[Exclusion] = ()) -> None:
        strikes = self.backoff.records_after(launches, time())
        await self._term.commit([*_put_aside(sold_out), *_with_events(launches), *strikes])


def _put_aside(exclusions: Sequence[Exclusion]) -> list[InstanceRecord]:
    return [SoldOut((), time() + SOLD_OUT_SECONDS, tuple(exclusions))] if exclusions else []


def _with_events(launches: list[Launch]) -> Iterator[InstanceRecord]:
    for each in launches:
        yield each
        if each.reason and each.ended:
            yield Noticed(Event("NodeClaim", each.claim, each.reason, each.message), each.time)


def _suspect_types(failed: list[Launch], launches: Iterable[Launch]) -> list[Exclusion]:
    """Returns the types of nodes that never joined, in case their class cannot boot on them.

    A type is spared if another node of it has joined, or if its claim allowed no other.
    """
    suspects = {_type_in_class(each.node) for each in failed if each.node and each.had_other_types}
    proven = {_type_in_class(each.node) for each in launches if each.node and each.phase == "Ready"}
    return sorted(suspects - proven)


def _type_in_class(node: Node) -> Exclusion:
    kind, node_class = (node.labels.get(k, "") for k in (labels.INSTANCE_TYPE, labels.NODE_CLASS))
    return Exclusion(kind, node_class=node_class)


def _final_record(launch: Launch, phase: LaunchPhase, reason: str, message: str) -> Launch:
    return Launch(
        launch.claim, phase, time(), instance_id=launch.instance_id, reason=reason, message=message
    )


def _vanished(launch: Launch, cause: str | None) -> Launch:
    message = f"the cloud terminated its instance: {cause}" if cause else _NO_LONGER_LISTED
    return _final_record(launch, "Terminated", "Vanished", message)


def termination_refused(kind: str, name: str, instance_id: str, cause: str) -> Noticed:
    """Returns the event, on the object of that kind and name, about an instance that runs on."""
    message = f"the cloud will not terminate {instance_id}, and Tenon keeps asking: {cause}"
    return Noticed(Event(kind, name, "TerminationRefused", message), time())
