"""Reads one subject of the outgoing stream from a cursor, with no gap and no repeat.

The cursor is the only state. After any error the consumer is dropped, and a new one starts from the
cursor. It is a pull consumer, so a slow caller delays only itself.
"""

import asyncio
import re
import secrets
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec
import nats.errors
from msgspec import Struct
from nats.aio.client import Client as Connection
from nats.aio.msg import Msg

from tenon_bus.subjects import DECISIONS_STREAM as STREAM
from tenon_client._errors import CursorLost, Refused
from tenon_client._link import BREAKS, CALL_SECONDS

_BATCH = 2000
_POLL_SECONDS = 2.0
_IDLE_SECONDS = 60  # NATS drops a consumer that has not been read for this long.
_NANO = 10**9
_CURSOR = re.compile(r"(\d{1,19})-(\d{1,16})", re.ASCII)


class Cursor(NamedTuple):
    """A position in the stream, which users see as an opaque string."""

    sequence: int
    stored_at: int  # In milliseconds. It tells this stream from a later one of the same name.

    def __str__(self) -> str:
        return f"{self.sequence}-{self.stored_at}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not (match := _CURSOR.fullmatch(text)):
            raise ValueError(f"{text[:100]!r} is not a cursor that Tenon's client gave out")
        return cls(int(match[1]), int(match[2]))


class NoStream(Refused):
    """The outgoing stream does not exist in this NATS account."""

    def __init__(self) -> None:
        super().__init__(
            f"this NATS account has no stream {STREAM}: start Tenon, or give the account its copy"
        )


class Extent(Struct):
    """The range of messages that the stream has, from JetStream's stream info."""

    messages: int
    first_seq: int
    first_ts: datetime
    last_seq: int
    last_ts: datetime

    @property
    def end(self) -> Cursor:
        return Cursor(self.last_seq, int(self.last_ts.timestamp() * 1000) if self.messages else 0)

    def check(self, cursor: Cursor) -> None:
        """Raises unless all that came after the cursor is still there."""
        if self.first_seq > cursor.sequence + 1:
            raise CursorLost(f"{STREAM} has been trimmed past the cursor {cursor}")
        holds_it = cursor.stored_at and self.messages and self.first_seq <= cursor.sequence
        is_younger = holds_it and self.first_ts.timestamp() * 1000 > cursor.stored_at + 2
        if is_younger or self.last_seq < cursor.sequence:
            raise CursorLost(f"{STREAM} has been made anew since the cursor {cursor}")


class _Trouble(Struct):
    code: int
    description: str = ""


class _Answer(Struct):
    error: _Trouble | None = None
    state: Extent | None = None


async def _ask(connection: Connection, api: str, question: object) -> _Answer:
    reply = await connection.request(f"$JS.API.{api}", msgspec.json.encode(question), CALL_SECONDS)
    answer = msgspec.json.decode(reply.data, type=_Answer)
    if answer.error is None:
        return answer
    if answer.error.code == 404:
        raise NoStream
    if answer.error.code >= 500:
        raise nats.errors.Error(answer.error.description)
    raise Refused(f"NATS will not let {STREAM} be read: {answer.error.description}")


async def extent(connection: Connection) -> Extent:
    state = (await _ask(connection, f"STREAM.INFO.{STREAM}", {})).state
    assert state is not None
    return state


class Reader:
    """Reads a subject in batches, and raises `CursorLost` if unread messages were trimmed."""

    def __init__(self, subject: str, cursor: Cursor | None) -> None:
        self._subject = subject
        self._cursor = cursor  # None is wherever the stream starts.
        self._clear_to = cursor  # No unread message precedes this, so trimming to it is harmless.
        self._consumer: _Consumer | None = None

    async def open(self, connection: Connection) -> "_Consumer":
        if self._consumer and self._consumer.connection is connection:
            return self._consumer
        held = await extent(connection)
        if self._clear_to:
            held.check(self._clear_to)
        consumer = _Consumer(connection, held.end)
        await consumer.create(self._subject, self._cursor.sequence + 1 if self._cursor else 1)
        self._consumer = consumer
        return consumer

    async def next(self, connection: Connection) -> list[tuple[bytes, Cursor]]:
        """Returns the next messages, or none if a poll passes without any."""
        consumer = await self.open(connection)
        self._consumer = None  # Restored below, so that an error drops it.
        try:
            messages = await consumer.pull()
            held = await extent(connection)
            if self._clear_to:  # Trimming skips a consumer ahead without telling it.
                held.check(self._clear_to)
        except BaseException:
            await consumer.delete()
            raise
        if messages:
            self._cursor = self._clear_to = messages[-1][1]
        elif self._clear_to:  # Other subjects' messages may be trimmed without loss.
            self._clear_to = max(self._clear_to, consumer.known_end)
        consumer.known_end, self._consumer = held.end, consumer
        return messages

    async def close(self) -> None:
        if self._consumer:
            await self._consumer.delete()


class _Consumer:
    """A temporary JetStream pull consumer, which raises if it misses a delivery."""

    def __init__(self, connection: Connection, known_end: Cursor) -> None:
        self.connection = connection
        self.known_end = known_end  # The stream reached this far before the latest pull.
        self._name = secrets.token_hex(8)
        self._delivered = 0
        self._has_more = False

    async def create(self, subject: str, start: int) -> None:
        config = {
            "name": self._name,
            "filter_subject": subject,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": start,
            "ack_policy": "none",
            "inactive_threshold": _IDLE_SECONDS * _NANO,
            "mem_storage": True,
            "num_replicas": 1,
        }
        api = f"CONSUMER.CREATE.{STREAM}.{self._name}.{subject}"
        await _ask(self.connection, api, {"stream_name": STREAM, "config": config})

    async def delete(self) -> None:
        with suppress(*BREAKS):
            await self.connection.publish(f"$JS.API.CONSUMER.DELETE.{STREAM}.{self._name}")

    async def pull(self) -> list[tuple[bytes, Cursor]]:
        """Fetches the messages that are known to be waiting, or else polls briefly for one."""
        size, arrived, done = _BATCH if self._has_more else 1, list[Msg](), asyncio.Event()

        async def arrive(message: Msg) -> None:
            arrived.append(message)
            if len(arrived) == size or not message.reply:
                done.set()

        inbox = self.connection.new_inbox()
        subscription = await self.connection.subscribe(inbox, cb=arrive)
        wait = {"no_wait": True} if self._has_more else {"expires": int(_POLL_SECONDS * _NANO)}
        try:
            await self.connection.publish(
                f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{self._name}",
                msgspec.json.encode({"batch": size, **wait}),
                inbox,
            )
            await self._outwait(done)
        finally:
            with suppress(*BREAKS):
                await subscription.unsubscribe()
        self._has_more = False
        return [read for each in arrived if (read := self._read(each))]

    async def _outwait(self, done: asyncio.Event) -> None:
        async with asyncio.timeout(_POLL_SECONDS + CALL_SECONDS):
            while not done.is_set():
                if not self.connection.is_connected:
                    raise nats.errors.ConnectionClosedError
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.25):
                        await done.wait()

    def _read(self, message: Msg) -> tuple[bytes, Cursor] | None:
        if not message.reply:
            if (status := (message.headers or {}).get("Status")) not in ("404", "408"):
                raise nats.errors.Error(f"the consumer has ended, with status {status}")
            return None
        tokens = message.reply.split(".")
        sequence, count, stored_at, left = map(
            int, tokens[5:9] if len(tokens) == 9 else tokens[7:11]
        )
        self._delivered += 1
        if count != self._delivered:
            raise nats.errors.Error("a message was dropped")
        self._has_more = left > 0
        return message.data, Cursor(sequence, stored_at // 10**6)
