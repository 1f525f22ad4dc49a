"""The one writer of a log. Every message names the sequence that it expects to follow.

A new leader starts with an empty commit under an epoch of its own, after which the old leader's
next write fails. That holds only with one message in flight, so one task does all the writing,
and what is appended meanwhile shares the next commit.
"""

import asyncio
import secrets
from collections.abc import Iterable
from dataclasses import replace
from typing import Generic

import msgspec
from nats.js.errors import APIError, NotFoundError

from tenon_bus import subjects
from tenon_bus.connection import lost_race, persistently
from tenon_bus.log_reader import (
    EPOCH_HEADER,
    FORMAT_HEADER,
    MESSAGE_OVERHEAD_BYTES,
    PART_HEADER,
    SMALLEST_LOG_BYTES,
    LogReader,
)
from tenon_state.slice import FORMAT, Commit, Positions, R

PART_BYTES = 500 * 1024

_SNAPSHOTS_PER_LOG = 8
_SNAPSHOT_DELAY_FACTOR = 6
_MESSAGES_TO_REPLAY = 1000  # Small commits cost a reader more than their size says.
_encode = msgspec.json.Encoder().encode


class Deposed(Exception):
    """Another writer has taken the log over."""


class LogWriter(Generic[R]):
    """Appends commits and snapshots to one log, until another writer takes it over.

    Its reader must be following the log, since a commit reaches the slice only by being read back.
    """

    def __init__(self, reader: LogReader[R]) -> None:
        self.reader = reader
        self.epoch = secrets.token_hex(8)
        self._streams = reader.bus.streams
        self._last = 0
        self._max_bytes = 0
        self._last_large = 0  # The position of the latest commit that had several parts.
        self._open: Commit[R] = Commit()
        self._written = asyncio.Event()  # Set when the open commit has been folded.
        self._wanted = asyncio.Event()

    @property
    def revision(self) -> int:
        """A number above the position of every commit that has been written."""
        return self._last + 1

    async def take_over(self) -> None:
        """Fences off every earlier writer, and returns with all that they wrote folded."""
        while True:
            info = await persistently(lambda: self._streams.stream_info(self.reader.stream))
            self._last, self._max_bytes = info.state.last_seq, info.config.max_bytes or 0
            await self.reader.reach(self._last)
            try:
                return await self._write(_encode(Commit()))
            except Deposed:
                continue

    async def append(
        self, records: Iterable[R], basis: Positions | None = None, *, announced: int = 0
    ) -> None:
        """Returns once the records are stored and folded. `run` must be running."""
        self._open.records.extend(records)
        self._open.basis.update(basis or {})
        self._open.announced = max(self._open.announced, announced)
        self._wanted.set()
        await self._written.wait()

    async def run(self) -> None:
        """Writes until it is cancelled, or raises `Deposed`."""
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            commit, self._open = self._open, Commit()
            written, self._written = self._written, asyncio.Event()
            before = self._last
            await self._write(_encode(commit))
            if self._last > before + 1:
                self._last_large = self._last
            written.set()
            if self._wants_a_snapshot():
                await self._write(_encode(self.reader.slice.snapshot()), snapshot=True)

    def _wants_a_snapshot(self) -> bool:
        """Whether a snapshot is due, so that a new reader folds little more than the slice itself.

        After a large commit it waits, up to a limit, for the outbox to be published. The snapshot
        would otherwise hold those records twice.
        """
        reader, size = self.reader, self._max_bytes if self._max_bytes > 0 else SMALLEST_LOG_BYTES
        is_long = self._last - reader.snapshot_sequence > _MESSAGES_TO_REPLAY
        least = 0 if is_long else min(size, SMALLEST_LOG_BYTES) // 4
        enough = max(least, reader.snapshot_bytes // 2)
        outbox = reader.slice.outbox
        is_announced = not outbox or outbox[0][0] > self._last_large
        return reader.bytes_since_snapshot > enough * (
            1 if is_announced else _SNAPSHOT_DELAY_FACTOR
        )

    async def _write(self, document: bytes, *, snapshot: bool = False) -> None:
        starts = range(0, len(document), PART_BYTES)
        await self._make_room(len(document) + len(starts) * MESSAGE_OVERHEAD_BYTES, snapshot)
        for part, start in enumerate(starts, 1):
            kind = subjects.COMMIT
            if snapshot:
                kind = subjects.SNAPSHOT_END if part == len(starts) else subjects.SNAPSHOT
            await self._publish(kind, f"{part}/{len(starts)}", document[start : start + PART_BYTES])
        await self.reader.reach(self._last)

    async def _make_room(self, size: int, snapshot: bool) -> None:
        """Grows the log if need be, so that trimming never reaches the last whole snapshot."""
        needed = self.reader.snapshot_bytes + self.reader.bytes_since_snapshot + size
        wanted = max(needed * 3 // 2, _SNAPSHOTS_PER_LOG * size if snapshot else 0)
        if not 0 < self._max_bytes < wanted:
            return
        info = await persistently(lambda: self._streams.stream_info(self.reader.stream))
        if info.state.last_seq != self._last:
            raise Deposed(self.reader.stream)
        self._max_bytes = max(wanted, 2 * self._max_bytes)
        config = replace(info.config, max_bytes=self._max_bytes)
        await persistently(lambda: self._streams.update_stream(config))

    async def _publish(self, kind: str, part: str, body: bytes) -> None:
        subject = self.reader.subject(kind)
        headers = {
            "Nats-Expected-Last-Sequence": str(self._last),
            FORMAT_HEADER: str(FORMAT),
            EPOCH_HEADER: self.epoch,
            PART_HEADER: part,
        }
        try:
            await persistently(lambda: self._streams.publish(subject, body, 2, headers=headers))
        except APIError as error:
            if not lost_race(error):
                raise
            if not await self._was_stored():  # An attempt that timed out may have been stored.
                raise Deposed(self.reader.stream) from error
        self._last += 1

    async def _was_stored(self) -> bool:
        """Whether the next message in the log is this writer's own."""
        stream, sequence = self.reader.stream, self._last + 1
        try:
            stored = await persistently(lambda: self._streams.get_msg(stream, sequence))
        except NotFoundError:
            return False
        return (stored.headers or {}).get(EPOCH_HEADER) == self.epoch
