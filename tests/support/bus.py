"""A small slice of notes, and a reader and a writer of its log that run for a `with` block."""

import asyncio
from contextlib import asynccontextmanager

from tenon_bus.connection import Access, Bus
from tenon_bus.log_reader import SMALLEST_LOG_BYTES, LogReader
from tenon_bus.log_writer import LogWriter
from tenon_state.slice import Noticed, Record, Slice


class Note(Record, frozen=True):
    key: str
    text: str = ""


class Notes(Slice):
    log = "notes"
    record_type = Note | Noticed

    def __init__(self):
        super().__init__()
        self.texts = {}
        self.applied = []

    def apply(self, record):
        if isinstance(record, Note):
            self.texts[record.key] = record.text
            self.applied.append(record.key)

    def records(self):
        return [Note(*each) for each in self.texts.items()]


@asynccontextmanager
async def connected(server):
    bus = Bus()
    async with bus.connected(Access(server.url), "test"):
        yield bus


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@asynccontextmanager
async def reading(bus, max_bytes=SMALLEST_LOG_BYTES):
    reader = LogReader(bus, "c", Notes())
    await reader.create(max_bytes)
    async with running(reader.follow()) as reader.task:
        await reader.catch_up()
        yield reader


@asynccontextmanager
async def writing(bus, max_bytes=SMALLEST_LOG_BYTES):
    async with reading(bus, max_bytes) as reader:
        writer = LogWriter(reader)
        await writer.take_over()
        async with running(writer.run()) as writer.task:
            yield writer


async def restart(server):
    await asyncio.to_thread(server.kill)
    await asyncio.to_thread(server.start)
