"""A watcher that does not keep up is cut off, and the others never wait for it."""

import asyncio
import socket
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from tenon_intake.routes import streaming
from tests.support.harness import PATIENCE

LINE = "x" * 100_000  # A hundred of these are more than a socket's buffers hold.


@asynccontextmanager
async def serving():
    """A server whose every record is a line of the watch, and the listeners of its log."""
    log = SimpleNamespace(listeners=[])
    following = SimpleNamespace(view=None, has_ended=False, readers={"objects": log})
    watches = streaming.Watches(SimpleNamespace(existing=lambda _: asyncio.sleep(0, following)))

    async def watch(request):
        return await watches.respond(request, "objects", lambda _: ((), lambda record: [record]))

    app = web.Application()
    app.add_routes([web.get("/{cluster}", watch)])
    async with TestServer(app) as server:
        yield server, log.listeners


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def deaf_watcher(server):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect((server.host, server.port))
    client.sendall(b"GET /c HTTP/1.1\r\nHost: localhost\r\n\r\n")
    return client


async def test_a_watcher_that_reads_nothing_holds_no_other_back():
    async with serving() as (server, listeners), aiohttp.ClientSession() as session:
        with deaf_watcher(server):
            async with session.get(server.make_url("/c")) as keen:
                await until(lambda: len(listeners) == 2)
                for _ in range(200):
                    for listener in listeners:
                        listener([LINE])
                    await keen.content.readexactly(len(LINE) + 3)
                assert len(listeners) == 2


async def test_a_watcher_that_reads_nothing_loses_its_connection(monkeypatch):
    monkeypatch.setattr(streaming, "WRITE_SECONDS", 0.1)
    async with serving() as (server, listeners):
        with deaf_watcher(server):
            await until(lambda: listeners)
            listeners[0]([LINE] * 200)
            await until(lambda: not listeners and not server.runner.server.connections)


async def test_a_watcher_that_falls_far_behind_is_ended_and_no_more_is_kept_for_it(monkeypatch):
    monkeypatch.setattr(streaming, "LONGEST_BACKLOG", 10)
    async with (
        serving() as (server, listeners),
        aiohttp.ClientSession() as session,
        session.get(server.make_url("/c")) as behind,
    ):
        for number in range(1000):
            listeners[0]([number])
        assert list(map(int, (await behind.read()).split())) == list(range(11))
