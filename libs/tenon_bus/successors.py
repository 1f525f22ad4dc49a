"""Moves a connection to the NATS server that has replaced its own.

Kubernetes replaces a pod whose node stops reporting, although that pod may still be running. If
some services stayed on the old server while others reached the new one, each group would elect
leaders, and both would launch nodes.
"""

import asyncio
from contextlib import closing, suppress

import msgspec
import structlog

from tenon_bus.client import BusClient

CHECK_SECONDS = 2.0

_log = structlog.get_logger()


class _Greeting(msgspec.Struct):
    server_id: str


async def follow_successors(client: BusClient) -> None:
    """Reconnects whenever the address in use leads to another server than the one connected."""
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        url, info = client.connected_url, client._server_info
        # A cluster's servers share their data, and a TLS server logs each probe as an error.
        if url is None or info.get("cluster") or info.get("tls_required"):
            continue
        found = await _server_at(url.hostname, url.port)
        if found not in (None, client._server_info.get("server_id")):
            _log.warning("another NATS server has taken over this address")
            await client.force_reconnect()


async def _server_at(host: str | None, port: int | None) -> str | None:
    """Returns the ID with which the server greets a new connection, or None if none does."""
    with suppress(OSError, ValueError):
        async with asyncio.timeout(CHECK_SECONDS):
            reader, writer = await asyncio.open_connection(host, port)
            with closing(writer):
                greeting = (await reader.readline()).removeprefix(b"INFO")
                return msgspec.json.decode(greeting, type=_Greeting).server_id
    return None
