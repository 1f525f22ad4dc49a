"""Streams lists and watches in pieces, so that a long answer never blocks the event loop."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing, contextmanager, suppress
from itertools import islice
from time import monotonic

import msgspec
from aiohttp import web

from tenon_bus.connection import BUS_ERRORS
from tenon_bus.log_reader import LogLost, NewerFormat
from tenon_intake.clusters import Clusters
from tenon_intake.routes.requests import cluster_in
from tenon_runtime.http import Refusal
from tenon_runtime.live_views import LiveView
from tenon_state.plans import PodsChanged
from tenon_state.slice import Record
from tenon_state.view import View

MOST_WATCHES = 500
LONGEST_BACKLOG = 1_000_000  # Changes. A watcher further behind than this is cut off.
WRITE_SECONDS = 30.0
_PIECE = 500
_POLL_SECONDS = 1.0
_KEEP_ALIVE_SECONDS = 30.0  # Between the blank lines that keep a proxy from closing a watch.

Watcher = Callable[[View], tuple[Iterable[object], Callable[[Record], Iterable[object]]]]
"""Given a view: the lines for its current state, and a function from a record to further lines."""

_encoder = msgspec.json.Encoder()


class _StreamedResponse:
    """A chunked response that disconnects a client which stops reading."""

    def __init__(self, request: web.Request, content_type: str = "application/x-ndjson") -> None:
        headers = {"Content-Type": content_type, "X-Content-Type-Options": "nosniff"}
        self.response = web.StreamResponse(headers=headers)
        self._request = request

    async def begin(self) -> None:
        """Sends the headers, unless they have been sent."""
        await self.response.prepare(self._request)

    async def write(self, data: bytes) -> None:
        """Raises `ConnectionError` if the client has gone, or has been cut off for not reading."""
        try:
            async with asyncio.timeout(WRITE_SECONDS):
                await self.response.write(data)
        except TimeoutError:
            if transport := self._request.transport:
                transport.abort()  # To close it would be to wait for the client once more.
            raise ConnectionAbortedError from None
        await asyncio.sleep(0)  # A write that does not block would never yield to the loop.

    async def write_lines(self, lines: Iterable[object]) -> None:
        for piece in _pieces(lines):
            await self.write(_encoder.encode_lines(piece))


async def items_response(request: web.Request, items: Iterable[object]) -> web.StreamResponse:
    answer = _StreamedResponse(request, "application/json")
    await answer.begin()
    with suppress(ConnectionError):
        await answer.write(b'{"items":[')
        for index, piece in enumerate(_pieces(items)):
            await answer.write((b"," if index else b"") + _encoder.encode(piece)[1:-1])
        await answer.write(b"]}\n")
    return answer.response


class Watches:
    """Serves the watches of one replica, up to `MOST_WATCHES` at a time."""

    def __init__(self, clusters: Clusters) -> None:
        self._clusters = clusters
        self._open = 0

    async def respond(self, request: web.Request, log: str, watcher: Watcher) -> web.StreamResponse:
        """Serves a watch that turns each record of a log into lines.

        Any change that is committed after the client has the headers is included.
        """
        cluster = cluster_in(request)
        with self._counted():
            answer, following = _StreamedResponse(request), await self._clusters.existing(cluster)
            if following is None:
                await answer.begin()
                following = await self._clusters.awaited(cluster)
            await _follow(answer, following, log, watcher)
            answer.response.force_close()
            return answer.response

    async def relay(
        self, request: web.Request, lines: AsyncGenerator[object]
    ) -> web.StreamResponse:
        """Serves a watch whose lines come from a generator, at the generator's pace."""
        with self._counted():
            answer = _StreamedResponse(request)
            await answer.begin()
            with suppress(ConnectionError, LogLost, NewerFormat, *BUS_ERRORS):
                async with aclosing(lines):
                    async for line in lines:
                        await answer.write_lines([line])
            answer.response.force_close()
            return answer.response

    @contextmanager
    def _counted(self) -> Iterator[None]:
        if self._open >= MOST_WATCHES:
            raise Refusal(429, f"this replica already serves {MOST_WATCHES} watches")
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1


async def _follow(
    answer: _StreamedResponse, following: LiveView, log: str, watcher: Watcher
) -> None:
    backlog = _Backlog()
    current, lines_for = watcher(following.view)
    listeners = following.readers[log].listeners
    listeners.append(backlog.add)
    try:
        await answer.begin()
        with suppress(ConnectionError):
            await answer.write_lines(current)
            quiet_until = monotonic() + _KEEP_ALIVE_SECONDS
            while not following.has_ended and backlog.size <= LONGEST_BACKLOG:
                records = await backlog.take()
                await answer.write_lines(line for each in records for line in lines_for(each))
                if log == "plans" and monotonic() >= quiet_until:  # Kubernetes' watches have none.
                    quiet_until = monotonic() + _KEEP_ALIVE_SECONDS
                    await answer.write(b"\n")
    finally:
        listeners.remove(backlog.add)


class _Backlog:
    """The records that one watcher has yet to be sent. It stops growing at `LONGEST_BACKLOG`."""

    def __init__(self) -> None:
        self.size = 0
        self._records: deque[Record] = deque()
        self._grown = asyncio.Event()

    def add(self, records: list[Record]) -> None:
        if self.size <= LONGEST_BACKLOG:
            self._records += records
            self.size += sum(
                len(each.pods) if isinstance(each, PodsChanged) else 1 for each in records
            )
            self._grown.set()

    async def take(self) -> Iterable[Record]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await self._grown.wait()
        self._grown.clear()
        records, self._records = self._records, deque()
        self.size = 0 if self.size <= LONGEST_BACKLOG else self.size
        return records


def _pieces(items: Iterable[object]) -> Iterator[list[object]]:
    remaining = iter(items)
    while piece := list(islice(remaining, _PIECE)):
        yield piece
