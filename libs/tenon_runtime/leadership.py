"""Shares a service's clusters out among its replicas, and runs a term for each one led here."""

import asyncio
import secrets
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from itertools import compress, islice
from time import monotonic, time_ns
from typing import Any

import structlog
from nats.aio.msg import Msg
from prometheus_client import Counter, Gauge

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS, BusRefused, persistently
from tenon_bus.leases import Lease
from tenon_bus.log_reader import LogLost, NewerFormat
from tenon_bus.log_writer import Deposed, LogWriter
from tenon_bus.outgoing import Announcer
from tenon_model.pacing import Backoff
from tenon_runtime.commit_logging import log_commits
from tenon_runtime.replica_metrics import measure_term
from tenon_runtime.service import Service
from tenon_runtime.term import Term, answer
from tenon_runtime.worker import WorkerDied

_ROUND_SECONDS = 0.5
_PRESENT_SECONDS = 2.0
_STOP_SECONDS = 2.0
_BACKOFF = Backoff(_ROUND_SECONDS, 15.0)

_LEADING = Gauge("tenon_clusters_led", "Clusters that this replica leads.")
_FAILURES = Counter("tenon_terms_failed", "Terms as leader that ended in an error.", ["cluster"])
_log = structlog.get_logger()


def fair_share(clusters: int, replicas: list[str], replica: str) -> int:
    """How many clusters the replica should lead. The older replicas take the odd ones."""
    each, odd = divmod(clusters, len(replicas))
    return each + (sorted(replicas).index(replica) < odd)


@dataclass
class _LedCluster:
    """A cluster whose lease this replica holds, and the task that runs its terms."""

    lease: Lease
    task: asyncio.Task[None] = field(init=False)
    term: Term[Any] | None = None
    has_failed: bool = False
    stop: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_working(self) -> bool:
        return self.term is not None and self.term.is_working


class Leadership:
    """Takes this replica's fair share of the service's clusters, and leads each of them.

    Replicas count each other by their heartbeats. Each round renews the leases that are held, and
    then releases one or takes more to match the share.
    """

    def __init__(self, service: Service) -> None:
        self.replica = f"{time_ns():016x}{secrets.token_hex(4)}"  # Sorts by age.
        self._service = service
        self._bus = service.bus
        self._led: dict[str, _LedCluster] = {}
        self._last_seen: dict[str, float] = {}
        self._listed: set[str] = set()  # The service's clusters.
        self._list_at = 0.0
        self._nudged = asyncio.Event()
        self._is_ready = False
        self._provisioned = 0
        _LEADING.set_function(lambda: len(self._led) * self._bus.client.is_connected)

    def unready(self) -> str | None:
        """Returns why `/readyz` must fail. A standby is ready, and so is a caught-up leader."""
        if not self._bus.client.is_connected:
            return "not connected to NATS"
        return None if self._is_ready else "catching up"

    async def run(self, stop: asyncio.Event) -> None:
        client = self._bus.client
        await client.subscribe(subjects.replica(self.replica), cb=answer)
        await client.subscribe(subjects.roll_call(self._service.name), cb=self._on_heartbeat)
        await client.subscribe(subjects.NUDGE, cb=self._nudge)
        async with asyncio.TaskGroup() as terms:
            loops = [
                terms.create_task(e) for e in (self._send_heartbeats(), self._run_rounds(terms))
            ]
            await stop.wait()
            for each in loops:
                each.cancel()
            await self._send_heartbeat("-")
            await asyncio.gather(*map(self._step_down, list(self._led)))

    async def _send_heartbeats(self) -> None:
        """Runs apart from the rounds, so that a slow round does not make this replica look dead."""
        while True:
            await self._send_heartbeat("+")
            await asyncio.sleep(_ROUND_SECONDS)

    async def _send_heartbeat(self, sign: str) -> None:
        if self._bus.client.is_connected:
            with suppress(*BUS_ERRORS):
                subject = subjects.roll_call(self._service.name)
                await self._bus.client.publish(subject, f"{sign}{self.replica}".encode())

    async def _run_rounds(self, terms: asyncio.TaskGroup) -> None:
        while True:
            self._nudged.clear()
            if self._bus.client.is_closed:
                raise BusRefused(f"NATS closed the connection: {self._bus.client.last_error}")
            if self._bus.client.is_connected:
                try:
                    await self._round(terms)
                except (BusRefused, *BUS_ERRORS) as error:
                    _log.warning("cannot renew leases", error=str(error))
                    self._provisioned = -1
            with suppress(TimeoutError):
                async with asyncio.timeout(_ROUND_SECONDS if self._is_ready else 0.1):
                    await self._nudged.wait()

    async def _round(self, terms: asyncio.TaskGroup) -> None:
        if self._provisioned != (reconnections := self._bus.reconnections):
            await self._bus.provision()  # NATS may have come back with nothing.
            self._provisioned, self._list_at = reconnections, 0.0
        await self._renew_leases()
        if monotonic() >= self._list_at:
            self._list_at = monotonic() + self._service.listing_seconds
            self._listed = await self._service.clusters()
        clusters = self._listed | set(self._led)
        share = fair_share(len(clusters), self._replicas(), self.replica)
        if len(self._led) > share:
            await self._step_down(next(reversed(self._led)))
        others = iter(sorted(clusters - set(self._led)))
        # Concurrently, because probing each frozen holder costs a timeout.
        while tried := list(islice(others, max(0, share - len(self._led)))):
            leases = {c: Lease(self._bus, self._service.name, c, self.replica) for c in tried}
            held = await asyncio.gather(*(each.hold() for each in leases.values()))
            for cluster in compress(leases, held):
                led = self._led[cluster] = _LedCluster(leases[cluster])
                led.task = terms.create_task(self._lead(cluster, led))
        self._is_ready |= self._has_caught_up()

    async def _renew_leases(self) -> None:
        """Renews all at once, which costs far less CPU than one after another."""
        leases = {cluster: led.lease for cluster, led in self._led.items()}
        if all(each.is_fresh for each in leases.values()):
            return
        outcomes = await asyncio.gather(
            *(each.renew() for each in leases.values()), return_exceptions=True
        )
        for cluster, outcome in zip(leases, outcomes, strict=True):
            if outcome is False:
                await self._step_down(cluster)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    def _has_caught_up(self) -> bool:
        """Whether every led cluster is working. One that fails is excused if another works."""
        all_led = self._led.values()
        if not all(each.is_working or each.has_failed for each in all_led):
            return False
        return not all_led or any(each.is_working for each in all_led)

    def _replicas(self) -> list[str]:
        since = monotonic() - _PRESENT_SECONDS
        self._last_seen = {name: at for name, at in self._last_seen.items() if at > since}
        return list({self.replica, *self._last_seen})

    async def _on_heartbeat(self, heartbeat: Msg) -> None:
        sign, name = heartbeat.data[:1], heartbeat.data[1:].decode()
        if sign == b"+":
            self._last_seen[name] = monotonic()
        else:
            self._last_seen.pop(name, None)

    async def _nudge(self, _: Msg) -> None:
        self._list_at = 0.0
        self._nudged.set()

    async def _step_down(self, cluster: str) -> None:
        led = self._led[cluster]
        led.stop.set()
        await asyncio.wait([led.task], timeout=_STOP_SECONDS if led.term else 0)
        led.task.cancel()
        self._led.pop(cluster, None)
        if not self._service.keeps_views:
            self._service.views.close(cluster)
        with suppress(*BUS_ERRORS):
            async with asyncio.timeout(1):
                await led.lease.release()

    async def _lead(self, cluster: str, led: _LedCluster) -> None:
        """Runs one term after another, and backs off after each that fails quickly."""
        structlog.contextvars.bind_contextvars(cluster=cluster)
        failures = _FAILURES.labels(cluster)  # From zero, so that an alert sees the first.
        delay = _BACKOFF.shortest
        while not led.stop.is_set():
            began = monotonic()
            try:
                await self._serve_term(cluster, led)
                return
            except* (Deposed, LogLost, WorkerDied) as ended:
                _log.warning("term ended", cause=repr(ended.exceptions[0]))
            except* NewerFormat as ended:
                _log.error("cannot read the cluster", cause=str(ended.exceptions[0]))
            except* Exception:
                _log.exception("term failed")
            led.term, led.has_failed = None, True
            failures.inc()
            delay = _BACKOFF.after_run(delay, monotonic() - began)
            await asyncio.sleep(delay)

    async def _serve_term(self, cluster: str, led: _LedCluster) -> None:
        service = self._service
        live = await service.views.get(cluster)
        if not await persistently(led.lease.hold):  # It may have been lost during a back-off.
            raise Deposed(cluster)
        writer = LogWriter(live.readers[service.writes])
        announcer = Announcer(writer)
        async with AsyncExitStack() as cleanup, asyncio.TaskGroup() as group:
            plumbing = [group.create_task(live.failure())]
            await writer.take_over()
            await live.catch_up()
            _log.info("leading")
            led.term = Term(service.name, live, writer, cleanup)
            measure_term(led.term)
            log_commits(led.term)
            plumbing += [group.create_task(writer.run()), group.create_task(announcer.run())]
            work = group.create_task(service.lead(led.term))
            await led.stop.wait()
            work.cancel()
            await announcer.mark()
            for task in plumbing:
                task.cancel()
