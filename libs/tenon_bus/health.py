"""Asks a NATS server whether JetStream works, over a connection of its own."""

import asyncio
from contextlib import suppress

import msgspec

from tenon_bus.client import BusClient
from tenon_bus.connection import BUS_ERRORS, Access


class _Listing(msgspec.Struct):
    total: int
    limit: int
    error: object = None


async def streams_answer(access: Access, seconds: float) -> bool:
    """Whether every stream reports its state in time.

    A server whose stream has hung still answers pings, and requests about its other streams.
    """
    client = BusClient()
    try:
        async with asyncio.timeout(seconds):
            await client.connect(
                access.servers(),
                user=access.user,
                password=access.password,
                token=access.token,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                error_cb=_ignore,
            )
            return await _lists_every_stream(client, seconds)
    except (*BUS_ERRORS, OSError, msgspec.DecodeError):
        return False
    finally:
        if client.is_connected:
            with suppress(*BUS_ERRORS, OSError):
                await asyncio.wait_for(client.close(), seconds)


async def _lists_every_stream(client: BusClient, seconds: float) -> bool:
    offset = 0
    while True:
        query = msgspec.json.encode({"offset": offset})
        reply = await client.request("$JS.API.STREAM.LIST", query, timeout=seconds)
        page = msgspec.json.decode(reply.data, type=_Listing)
        if page.error or (offset := offset + page.limit) >= page.total:
            return not page.error


async def _ignore(_: Exception) -> None:
    """Keeps nats-py from logging a failure that the caller is told of."""
