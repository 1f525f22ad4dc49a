"""A term: one replica's time as the leader of one service for one cluster."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any, Generic

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from prometheus_client import Counter

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS, Bus
from tenon_bus.log_writer import LogWriter
from tenon_runtime.live_views import LiveView
from tenon_state.slice import R, Record, Slice

_COMMITS = Counter("tenon_commits", "Appends to the service's own log.", ["cluster"])


class Term(Generic[R]):
    """What a service's loop works with: a current view, and the right to write its own log."""

    def __init__(
        self, service: str, live: LiveView, writer: LogWriter[R], cleanup: AsyncExitStack
    ) -> None:
        self.bus: Bus = writer.reader.bus
        self.cluster = writer.reader.cluster
        self.view = live.view
        self.is_working = False
        self.service = service
        self.own_slice: Slice[R] = writer.reader.slice
        self._live = live
        self._writer = writer
        self._cleanup = cleanup

    @property
    def revision(self) -> int:
        """A number that is higher than the revision of anything committed so far."""
        return self._writer.revision

    @property
    def epoch(self) -> str:
        return self._writer.epoch

    async def commit(self, records: Iterable[R]) -> None:
        """Returns once the records are stored and in the view. With none, it writes nothing."""
        if records := list(records):
            await self._writer.append(records, self._live.positions())
            _COMMITS.labels(self.cluster).inc()

    def listen(self, slice_: Slice[Any], listener: Callable[[list[Record]], None]) -> None:
        """Calls the listener with the records of each commit, as soon as they are in the view."""
        listeners = self._live.readers[slice_.log].listeners
        listeners.append(listener)
        self._cleanup.callback(listeners.remove, listener)

    def at_end(self, callback: Callable[[], object]) -> None:
        self._cleanup.callback(callback)

    def alarm(self, *slices: Slice[Any]) -> "Alarm":
        """Wakes a loop when any of the slices changes."""
        alarm = Alarm(self._live)
        for each in slices:
            self.listen(each, lambda records: alarm.ring() if records else None)
        return alarm

    async def working(self) -> None:
        """Reports that this leader has caught up, to its own `/readyz` and to intake's."""
        self.is_working = True
        subject = subjects.leader(self.service, self.cluster)
        self._cleanup.push_async_callback(
            _drop, await self.bus.client.subscribe(subject, cb=answer)
        )


class Alarm:
    """Lets a loop sleep until the view changes. The first wait returns at once."""

    def __init__(self, live: LiveView) -> None:
        self._live = live
        self._rung = asyncio.Event()
        self._rung.set()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Returns after a change or the time given, with a view that is safe to decide from."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        await self._live.settled()
        self._rung.clear()


async def answer(probe: Msg) -> None:
    """Replies to a probe, to show that this process is alive."""
    await probe.respond(b"")


async def _drop(subscription: Subscription) -> None:
    with suppress(*BUS_ERRORS):
        await subscription.unsubscribe()
