"""Follows one log into its slice: from the last whole snapshot, then commit by commit.

A commit or a snapshot is one JSON document, cut into parts that each fit in a message. Parts
whose writer died before the last one are skipped, so a commit of any size is atomic.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Generic

import msgspec
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, StreamConfig
from nats.js.errors import NotFoundError

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS, MEBIBYTE, Bus, persistently
from tenon_bus.feed import Delivery, Feed, FeedBroken
from tenon_state.slice import FORMAT, Commit, R, Slice

FORMAT_HEADER = "Tenon-Format"
EPOCH_HEADER = "Tenon-Epoch"
PART_HEADER = "Tenon-Part"  # As in `2/3`.

SMALLEST_LOG_BYTES = 32 * MEBIBYTE
MESSAGE_OVERHEAD_BYTES = 256  # No less than the subject, the headers and the server's framing.


class LogLost(Exception):
    """The log no longer continues from what has been read, so the slice must be loaded anew."""


class NewerFormat(Exception):
    """The log was written by a later version of Tenon."""


class LogReader(Generic[R]):
    """Keeps one slice current with one cluster's log, and tells listeners of each commit."""

    def __init__(self, bus: Bus, cluster: str, slice_: Slice[R]) -> None:
        self.bus = bus
        self.cluster = cluster
        self.slice = slice_
        self.stream = subjects.log_stream(cluster, slice_.log)
        self.listeners: list[Callable[[list[R]], None]] = []  # Called after each commit is folded.
        self.sequence = 0  # Of the last message read, whether or not it ended a commit.
        self.snapshot_bytes = 0
        self.snapshot_sequence = 0
        self.bytes_since_snapshot = 0
        commit: Any = Commit
        self._decoder = msgspec.json.Decoder(commit[slice_.record_type])
        self._stored_at = 0
        self._parts: list[bytes] = []
        self._progress = asyncio.Event()
        self._failure: Exception | None = None

    async def create(self, max_bytes: int = SMALLEST_LOG_BYTES) -> None:
        """Creates the log unless it exists. Only its size limit ever removes messages."""
        config = StreamConfig(
            name=self.stream,
            subjects=[self.subject("*")],
            max_bytes=max_bytes,
            deny_delete=True,
            deny_purge=True,
        )
        await persistently(lambda: self.bus.ensure_stream(config))

    def subject(self, part: str) -> str:
        return subjects.log_subject(self.cluster, self.slice.log, part)

    async def reach(self, sequence: int) -> None:
        """Returns once everything up to the sequence is folded."""
        while self.sequence < sequence:
            if self._failure:
                raise LogLost(f"{self.stream} is no longer followed") from self._failure
            await self._progress.wait()

    async def catch_up(self) -> None:
        """Returns once everything that was committed before the call is folded."""
        info = await persistently(lambda: self.bus.streams.stream_info(self.stream))
        await self.reach(info.state.last_seq)

    async def follow(self) -> None:
        """Runs until it is cancelled, or raises `LogLost` or `NewerFormat`."""
        try:
            while True:
                try:
                    await self._follow_once()
                except NotFoundError as error:
                    raise LogLost(f"{self.stream} is gone") from error
                except (FeedBroken, *BUS_ERRORS):
                    await asyncio.sleep(0.1)
        except Exception as error:
            self._failure = error
            self._progress.set()
            raise

    async def _follow_once(self) -> None:
        info = await self.bus.streams.stream_info(self.stream)
        if info.state.last_seq < self.sequence:
            raise LogLost(f"{self.stream} ends before sequence {self.sequence}")
        # The last message is read again, to be sure that this is still the same log.
        start = self.sequence or await self._last_snapshot()
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=start,
            ack_policy=AckPolicy.NONE,
        )
        async with Feed.open(self.bus, self.stream, config) as feed:
            while True:
                for delivery in await feed.take():
                    if delivery.sequence != start:
                        raise LogLost(f"{self.stream} no longer holds sequence {start}")
                    if delivery.sequence > self.sequence:
                        self._read(delivery)
                    elif delivery.stored_at != self._stored_at:
                        raise LogLost(f"{self.stream} has been made anew")
                    start += 1
                progress, self._progress = self._progress, asyncio.Event()
                progress.set()

    async def _last_snapshot(self) -> int:
        """Returns the sequence at which the last whole snapshot starts, or 1 if there is none."""
        try:
            end = await self.bus.streams.get_last_msg(
                self.stream, self.subject(subjects.SNAPSHOT_END)
            )
        except NotFoundError:
            return 1
        _, parts = self._part(end.headers or {})
        return (end.seq or 0) - parts + 1

    def _part(self, headers: dict[str, str]) -> tuple[int, int]:
        if (version := int(headers[FORMAT_HEADER])) > FORMAT:
            raise NewerFormat(
                f"{self.stream} holds records of format {version}, and this version of Tenon "
                f"reads up to format {FORMAT}; upgrade it"
            )
        part, _, parts = headers[PART_HEADER].partition("/")
        return int(part), int(parts)

    def _read(self, delivery: Delivery) -> None:
        message = delivery.message
        headers = message.headers or {}
        part, parts = self._part(headers)
        if part == 1:
            self._parts.clear()
        self._parts.append(message.data)
        self.bytes_since_snapshot += len(message.data) + MESSAGE_OVERHEAD_BYTES
        if part == parts:
            if message.subject.endswith(subjects.SNAPSHOT_END):
                self._end_snapshot(delivery.sequence)
            else:
                commit = self._decoder.decode(b"".join(self._parts))
                self.slice.fold(commit, delivery.sequence)
                for listener in self.listeners:
                    listener(commit.records)
            self._parts.clear()
        self.sequence, self._stored_at = delivery.sequence, delivery.stored_at

    def _end_snapshot(self, sequence: int) -> None:
        """Notes the snapshot's size. Only a reader that has folded nothing yet loads it."""
        self.snapshot_bytes = sum(len(each) + MESSAGE_OVERHEAD_BYTES for each in self._parts)
        self.snapshot_sequence, self.bytes_since_snapshot = sequence, 0
        if not self.slice.position:
            self.slice.restore(self._decoder.decode(b"".join(self._parts)), sequence)
