"""All that the judge may know of a cluster: its public subjects, and the simulator's own books."""

import asyncio
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

import msgspec
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS
from tenon_bus.feed import Feed, FeedBroken
from tests.support.bus import running

ENDED = ("Terminated", "Failed")


class Word(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """A message about a pod or a node."""

    revision: int
    time: datetime
    pod: str = ""
    status: str = ""
    node: str = ""
    phase: str = ""
    reason: str = ""
    node_pool: str = ""
    instance_type: str = ""
    capacity_type: str = ""


class Instance(NamedTuple):
    id: str
    claim: str
    instance_type: str
    capacity_type: str


class Entry(NamedTuple):
    """A line in the simulator's books."""

    time: float
    instance: Instance
    is_start: bool


class Evidence:
    def __init__(self):
        self.words = []  # Repeats included.
        self.pods = {}  # The latest word on each that has not been removed.
        self.nodes = {}  # The latest word on each, ended or not.
        self.tickets = {}  # A key for each time that one took effect, in the order first heard.
        self.events = Counter()  # All the others, by reason.
        self.moves = {}  # The reason for each that was completed.
        self.reasons = Counter()  # For which pods were unschedulable, or nodes failed.
        self.books = []
        self.running = {}
        self._revisions = {}

    @property
    def live_nodes(self):
        return {name: each for name, each in self.nodes.items() if each.phase not in ENDED}

    def hear(self, topic, body):
        if topic in ("placements", "nodes"):
            self._hear_word(msgspec.json.decode(body, type=Word))
            return
        message = msgspec.json.decode(body)
        if topic == "disruptions" and message["phase"] == "Completed":
            self.moves[message["id"]] = message["reason"]
        elif topic == "events" and message["name"].startswith("default/ticket-"):
            self.tickets[int(message["name"].rpartition("-")[2]), message["time"]] = None
        elif topic == "events":
            self.events[message["reason"]] += 1

    def _hear_word(self, word):
        self.words.append(word)
        name, latest = (word.pod, self.pods) if word.pod else (word.node, self.nodes)
        if word.revision > self._revisions.get(name, 0):
            self._revisions[name], latest[name] = word.revision, word
            self.reasons[word.reason] += word.status == "Unschedulable" or word.phase == "Failed"
            if word.status == "Removed":
                del latest[name]

    def enter(self, record, time):
        if record["type"] == "Started":
            started = Instance(*map(record["instance"].get, Instance._fields))
            self.running[started.id] = started
            self.books.append(Entry(time, started, True))
        elif record["type"] == "Stopped":
            stopped = (self.running.pop(each, None) for each in record["ids"])
            self.books += [Entry(time, each, False) for each in stopped if each]


@asynccontextmanager
async def gathering(bus, clusters):
    """Each cluster's evidence, which grows for as long as the block lasts."""
    evidence = defaultdict(Evidence)

    def hear(delivery):
        _, _, cluster, topic, *_ = delivery.message.subject.split(".")
        evidence[cluster].hear(topic, delivery.message.data)

    def enter(delivery):
        _, _, cluster, _, part = delivery.message.subject.split(".")
        if part == subjects.COMMIT:
            for record in msgspec.json.decode(delivery.message.data).get("records", ()):
                evidence[cluster].enter(record, delivery.stored_at / 1e9)

    async def follow_all():
        books = (_follow(bus, subjects.log_stream(each, "sim"), enter) for each in clusters)
        await asyncio.gather(_follow(bus, subjects.DECISIONS_STREAM, hear), *books)

    async with running(follow_all()) as following:
        try:
            yield evidence
        finally:
            if following.done():
                following.result()


async def _follow(bus, stream, take):
    """Every message of the stream once, through any number of crashes of NATS."""
    sequence = 1
    while True:
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=sequence,
            ack_policy=AckPolicy.NONE,
        )
        try:
            async with Feed.open(bus, stream, config) as feed:
                while True:
                    for delivery in await feed.take():
                        assert delivery.sequence == sequence, f"{stream} has lost {sequence}"
                        take(delivery)
                        sequence += 1
        except (FeedBroken, *BUS_ERRORS):
            await asyncio.sleep(0.1)
