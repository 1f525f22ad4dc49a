"""The `workloads` work queue: an event stays in it until intake has recorded its effect."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from time import monotonic

import structlog
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import APIError, NotFoundError

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS, Bus
from tenon_bus.feed import Delivery, Feed, FeedBroken

REQUEST_HEADER = "Tenon-Request"
"""Identifies an event that came over HTTP, whose sender waits to hear if it was accepted."""

_IN_FLIGHT = 4000
_A_DAY = 86400.0
_ANY_SUBJECT = ">"  # `ALL_WORKLOADS` would leave out an event that was sent to the cluster `>`.
_log = structlog.get_logger()


async def submit(bus: Bus, cluster: str, body: bytes, request: str) -> None:
    """Returns once the event is stored."""
    await bus.streams.publish(subjects.workloads(cluster), body, headers={REQUEST_HEADER: request})


async def waiting_clusters(bus: Bus) -> set[str]:
    """Returns every cluster name that has events waiting, including invalid names."""
    info = await bus.streams.stream_info(subjects.WORKLOADS_STREAM, _ANY_SUBJECT)
    return set(map(subjects.cluster_of, info.state.subjects or ()))


async def consume(
    bus: Bus, cluster: str, handle: Callable[[Sequence[Delivery], int], Awaitable[None]]
) -> None:
    """Hands the cluster's events over in order, with the number that are known to follow.

    It runs for ever, and after a fault some events come again. Each consumer is new and has a name
    of its own, because an old one can stall after a crash of NATS, and one that a stale leader
    still reads would share the events out between the two.
    """
    while True:
        try:
            await _evict_consumers(bus, cluster)
            config = ConsumerConfig(
                durable_name=f"{cluster}_{secrets.token_hex(4)}",
                filter_subject=subjects.workloads(cluster),
                ack_policy=AckPolicy.EXPLICIT,
                ack_wait=_A_DAY,
                max_ack_pending=_IN_FLIGHT,
            )
            async with Feed.open(bus, subjects.WORKLOADS_STREAM, config) as feed:
                while True:
                    deliveries = await feed.take()
                    await handle(deliveries, feed.backlog)
                    for each in deliveries:
                        await bus.client.publish(each.message.reply)
        except APIError as error:
            _log.warning("cannot read the workloads queue", error=error.description)
            await asyncio.sleep(1)
        except (FeedBroken, *BUS_ERRORS):
            await asyncio.sleep(0.2)


class StrayEvents:
    """Deletes the events that were sent to refused cluster names, which no consumer will read.

    It walks the queue, because NATS cannot filter on a name such as `*`, or one not in UTF-8.
    """

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._next = 1

    async def discard(self, names: Collection[str], seconds: float) -> Counter[str]:
        """Deletes for up to `seconds`, resuming where it stopped. Returns the count by name."""
        stream, until = subjects.WORKLOADS_STREAM, monotonic() + seconds
        discarded: Counter[str] = Counter()
        while monotonic() < until:
            try:
                found = await self._bus.ask(
                    f"STREAM.MSG.GET.{stream}", seq=self._next, next_by_subj=_ANY_SUBJECT
                )
            except NotFoundError:
                self._next = 1
                break
            sequence, subject = found["message"]["seq"], found["message"]["subject"]
            self._next = sequence + 1
            if (name := subjects.cluster_of(subject)) in names:
                with suppress(APIError):  # Another replica came first.
                    await self._bus.ask(f"STREAM.MSG.DELETE.{stream}", seq=sequence, no_erase=True)
                    discarded[name] += 1
        return discarded


async def _evict_consumers(bus: Bus, cluster: str) -> None:
    for name in await bus.names(f"CONSUMER.NAMES.{subjects.WORKLOADS_STREAM}"):
        if name.rpartition("_")[0] == cluster:
            with suppress(NotFoundError):
                await bus.streams.delete_consumer(subjects.WORKLOADS_STREAM, name)
