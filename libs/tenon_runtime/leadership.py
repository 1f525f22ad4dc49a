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
from tenon_runtime.narration import narrate
from tenon_runtime.service import Service
from tenon_runtime.term import Term, answer
from tenon_runtime.vitals import measure_term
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
class _Seat:
    lease: Lease
    task: asyncio.Task[None] = field(init=False)
    term: Term[Any] | None = None
    has_failed: bool = False
    stop: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_working(self) -> bool:
        return self.term is not None and self.term.is_working


class Leadership:
    def __init__(self, service: Service) -> None:
        self.replica = f"{time_ns():016x}{secrets.token_hex(4)}"  # Sorts by age.
        self._service = service
        self._bus = service.bus
        self._seats: dict[str, _Seat] = {}
        self._heard: dict[str, float] = {}
        self._nudged = asyncio.Event()
        self._has_looked = False
        self._provisioned = 0
        _LEADING.set_function(lambda: len(self._seats) * self._bus.client.is_connected)

    def unready(self) -> str | None:
        """A standby is ready, and so is a leader once it has first caught up."""
        if not self._bus.client.is_connected:
            return "not connected to NATS"
        return None if self._has_looked else "catching up"

    async def run(self, stop: asyncio.Event) -> None:
        client = self._bus.client
        await client.subscribe(subjects.replica(self.replica), cb=answer)
        await client.subscribe(subjects.roll_call(self._service.name), cb=self._hear)
        await client.subscribe(subjects.NUDGE, cb=self._nudge)
        async with asyncio.TaskGroup() as terms:
            loops = [
                terms.create_task(e) for e in (self._keep_calling(), self._keep_looking(terms))
            ]
            await stop.wait()
            for each in loops:
                each.cancel()
            await self._call("-")
            await asyncio.gather(*map(self._vacate, list(self._seats)))

    async def _keep_calling(self) -> None:
        """Apart from the rounds, or a slow one would make the others take this replica for dead."""
        while True:
            await self._call("+")
            await asyncio.sleep(_ROUND_SECONDS)

    async def _call(self, sign: str) -> None:
        if self._bus.client.is_connected:
            with suppress(*BUS_ERRORS):
                subject = subjects.roll_call(self._service.name)
                await self._bus.client.publish(subject, f"{sign}{self.replica}".encode())

    async def _keep_looking(self, terms: asyncio.TaskGroup) -> None:
        while True:
            self._nudged.clear()
            if self._bus.client.is_closed:
                raise BusRefused(f"NATS closed the connection: {self._bus.client.last_error}")
            if self._bus.client.is_connected:
                try:
                    await self._look(terms)
                except (BusRefused, *BUS_ERRORS) as error:
                    _log.warning("cannot renew leases", error=str(error))
                    self._provisioned = -1
            with suppress(TimeoutError):
                async with asyncio.timeout(_ROUND_SECONDS if self._has_looked else 0.1):
                    await self._nudged.wait()

    async def _look(self, terms: asyncio.TaskGroup) -> None:
        if self._provisioned != (reconnections := self._bus.reconnections):
            await self._bus.provision()  # NATS may have come back with nothing.
            self._provisioned = reconnections
        for cluster, seat in list(self._seats.items()):
            if not await seat.lease.hold():
                await self._vacate(cluster)
        clusters = await self._service.clusters() | set(self._seats)
        share = fair_share(len(clusters), self._replicas(), self.replica)
        if len(self._seats) > share:
            await self._vacate(next(reversed(self._seats)))
        others = iter(sorted(clusters - set(self._seats)))
        # Side by side, because each lease of a frozen holder costs a wait for its answer.
        while tried := list(islice(others, max(0, share - len(self._seats)))):
            leases = {c: Lease(self._bus, self._service.name, c, self.replica) for c in tried}
            held = await asyncio.gather(*(each.hold() for each in leases.values()))
            for cluster in compress(leases, held):
                seat = self._seats[cluster] = _Seat(leases[cluster])
                seat.task = terms.create_task(self._occupy(cluster, seat))
        self._has_looked |= self._has_caught_up()

    def _has_caught_up(self) -> bool:
        """A cluster that cannot be led does not keep a replica from serving those that can."""
        seats = self._seats.values()
        if not all(each.is_working or each.has_failed for each in seats):
            return False
        return not seats or any(each.is_working for each in seats)

    def _replicas(self) -> list[str]:
        since = monotonic() - _PRESENT_SECONDS
        self._heard = {name: at for name, at in self._heard.items() if at > since}
        return list({self.replica, *self._heard})

    async def _hear(self, call: Msg) -> None:
        sign, name = call.data[:1], call.data[1:].decode()
        if sign == b"+":
            self._heard[name] = monotonic()
        else:
            self._heard.pop(name, None)

    async def _nudge(self, _: Msg) -> None:
        self._nudged.set()

    async def _vacate(self, cluster: str) -> None:
        seat = self._seats[cluster]
        seat.stop.set()
        await asyncio.wait([seat.task], timeout=_STOP_SECONDS if seat.term else 0)
        seat.task.cancel()
        self._seats.pop(cluster, None)
        if not self._service.keeps_views:
            self._service.views.close(cluster)
        with suppress(*BUS_ERRORS):
            async with asyncio.timeout(1):
                await seat.lease.release()

    async def _occupy(self, cluster: str, seat: _Seat) -> None:
        """Runs one term after another, resting longer after each that fails quickly."""
        structlog.contextvars.bind_contextvars(cluster=cluster)
        failures = _FAILURES.labels(cluster)  # From zero, so that an alert sees the first.
        delay = _BACKOFF.shortest
        while not seat.stop.is_set():
            began = monotonic()
            try:
                await self._serve_term(cluster, seat)
                return
            except* (Deposed, LogLost, WorkerDied) as ended:
                _log.warning("term ended", cause=repr(ended.exceptions[0]))
            except* NewerFormat as ended:
                _log.error("cannot read the cluster", cause=str(ended.exceptions[0]))
            except* Exception:
                _log.exception("term failed")
            seat.term, seat.has_failed = None, True
            failures.inc()
            delay = _BACKOFF.after_run(delay, monotonic() - began)
            await asyncio.sleep(delay)

    async def _serve_term(self, cluster: str, seat: _Seat) -> None:
        service = self._service
        following = await service.views.get(cluster)
        if not await persistently(seat.lease.hold):  # It may have passed on while this one rested.
            raise Deposed(cluster)
        writer = LogWriter(following.readers[service.writes])
        announcer = Announcer(writer)
        async with AsyncExitStack() as cleanup, asyncio.TaskGroup() as group:
            plumbing = [group.create_task(following.failure())]
            await writer.take_over()
            await following.catch_up()
            _log.info("leading")
            seat.term = Term(service.name, following, writer, cleanup)
            measure_term(seat.term)
            narrate(seat.term)
            plumbing += [group.create_task(writer.run()), group.create_task(announcer.run())]
            work = group.create_task(service.lead(seat.term))
            await seat.stop.wait()
            work.cancel()
            await announcer.mark()
            for task in plumbing:
                task.cancel()
