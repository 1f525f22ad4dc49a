"""Reads a stream in order through one push consumer, and fails if it may have missed a message.

nats-py's ordered consumer delivers nothing for many seconds after a restart of NATS, and hides
gaps. A feed does not try to recover: it raises `FeedBroken`, and its owner opens another.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from tenon_bus.connection import BUS_ERRORS, Bus

_HEARTBEAT_SECONDS = 2.0
_RARE_HEARTBEAT_SECONDS = 60.0
_HEARTBEATS_OF_SILENCE = 2.5


class FeedBroken(Exception):
    """Messages may have been missed."""


class Delivery(NamedTuple):
    """A message, with its place in the stream."""

    sequence: int  # In the stream.
    stored_at: int  # Nanoseconds since the epoch, by the server's clock.
    message: Msg


class Feed:
    """The messages of one push consumer, taken in batches. Create it with `Feed.open`."""

    def __init__(self, bus: Bus, heartbeat_seconds: float) -> None:
        self._bus = bus
        self._silence_seconds = heartbeat_seconds * _HEARTBEATS_OF_SILENCE
        self._inbox = bus.client.new_inbox()
        self._reconnections = bus.reconnections
        self._arrived: list[Msg] = []
        self._wakeup = asyncio.Event()
        self._delivered = 0

    @classmethod
    @asynccontextmanager
    async def open(cls, bus: Bus, stream: str, config: ConsumerConfig) -> AsyncIterator["Feed"]:
        # Heartbeats are most of what an idle cluster costs. A consumer can vanish while the
        # connection stays up only with another server, or if a rival deletes it by its name.
        may_vanish = bus.is_clustered or config.durable_name
        heartbeat_seconds = _HEARTBEAT_SECONDS if may_vanish else _RARE_HEARTBEAT_SECONDS
        feed = cls(bus, heartbeat_seconds)
        config = replace(
            config,
            deliver_subject=feed._inbox,
            flow_control=True,
            idle_heartbeat=heartbeat_seconds,
            inactive_threshold=10.0,
            mem_storage=True,
            # A work queue's consumer, which is durable, must have as many as its stream.
            num_replicas=None if config.durable_name else 1,
        )
        subscription = await bus.client.subscribe(feed._inbox, cb=feed._arrive)
        bus.on_reconnect.add(feed._wakeup.set)
        try:
            await bus.streams.add_consumer(stream, config)
            yield feed
        finally:
            bus.on_reconnect.discard(feed._wakeup.set)
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()

    async def _arrive(self, message: Msg) -> None:
        self._arrived.append(message)
        self._wakeup.set()

    @property
    def backlog(self) -> int:
        """How many messages have arrived and wait to be taken."""
        return sum(each.subject != self._inbox for each in self._arrived)

    async def take(self, most: int = 1000) -> list[Delivery]:
        """Returns what has arrived since the last call, waiting for at least one message."""
        deliveries: list[Delivery] = []
        while not deliveries:
            try:
                async with asyncio.timeout(self._silence_seconds):
                    await self._wakeup.wait()
            except TimeoutError:
                raise FeedBroken("no heartbeat") from None
            if self._bus.reconnections != self._reconnections:
                raise FeedBroken("reconnected")
            arrived, self._arrived = self._arrived[:most], self._arrived[most:]
            if not self._arrived:
                self._wakeup.clear()
            for message in arrived:
                if message.subject == self._inbox:
                    await self._handle_control(message)
                else:
                    deliveries.append(self._delivery(message))
        return deliveries

    def _delivery(self, message: Msg) -> Delivery:
        tokens = message.reply.split(".")
        sequence, count, stored_at = tokens[5:8] if len(tokens) == 9 else tokens[7:10]
        self._delivered += 1
        if int(count) != self._delivered:
            raise FeedBroken("a message was dropped")
        return Delivery(int(sequence), int(stored_at), message)

    async def _handle_control(self, control: Msg) -> None:
        """Answers flow control, and checks a heartbeat's count against ours."""
        headers = control.headers or {}
        if int(headers.get("Nats-Last-Consumer", 0)) > self._delivered:
            raise FeedBroken("a message was dropped")
        if reply := control.reply or headers.get("Nats-Consumer-Stalled"):
            await self._bus.client.publish(reply)
