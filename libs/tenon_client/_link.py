"""Connects to NATS on demand, and reconnects when the connection breaks.

nats-py's own reconnection is off, because it would send a buffered event after the caller had been
told that the call failed.
"""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import cycle
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client as Connection

from tenon_bus.client import propagating_cancellation
from tenon_client._errors import Refused, Unavailable

BREAKS = (nats.errors.Error, OSError)
"""What a call may raise while NATS is away. `TimeoutError` is an `OSError`."""

CALL_SECONDS = 5.0
_RETRY_SECONDS = 0.2

T = TypeVar("T")
log = logging.getLogger("tenon_client")


class Link:
    """A NATS connection that retries calls, trying each server in turn."""

    def __init__(self, urls: str, options: dict[str, Any]) -> None:
        self._urls = cycle(each.strip() for each in urls.split(","))
        self._options = options
        self._connection = Connection()
        self._connecting = asyncio.Lock()
        self._is_closed = False
        self._denials = 0
        self._denial = ""

    async def close(self) -> None:
        self._is_closed = True
        async with self._connecting:
            await self._hang_up()

    async def insist(self, call: Callable[[Connection], Awaitable[T]], seconds: float | None) -> T:
        """Repeats the call until it succeeds, is refused, or has run out of time."""
        cause, denials = "no answer", self._denials
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    try:
                        connection = await propagating_cancellation(self._connected())
                        return await propagating_cancellation(call(connection))
                    except BREAKS as error:
                        cause = str(error) or type(error).__name__
                        log.debug("trouble with NATS: %s", cause)
                    if self._denials != denials:
                        raise Refused(self._denial)
                    await asyncio.sleep(_RETRY_SECONDS)
        raise Unavailable(f"gave up on NATS after {seconds:g} s: {cause}")

    async def _connected(self) -> Connection:
        async with self._connecting:
            if self._is_closed:
                raise RuntimeError("the client is closed")
            if not self._connection.is_connected:
                await self._hang_up()
                await self._connect()
            return self._connection

    async def _connect(self) -> None:
        self._connection = Connection()
        try:
            await self._connection.connect(
                next(self._urls),
                name="tenon-client",
                allow_reconnect=False,
                max_reconnect_attempts=1,
                ping_interval=5,
                max_outstanding_pings=3,
                error_cb=self._hear,
                **self._options,
            )
        except BaseException as error:
            await self._hang_up()
            if _is_hopeless(error):
                raise Refused(f"cannot connect to NATS: {error}") from error
            raise

    async def _hang_up(self) -> None:
        with suppress(*BREAKS, AttributeError):  # The library cannot close what never opened.
            await asyncio.wait_for(self._connection.close(), CALL_SECONDS)

    async def _hear(self, error: Exception) -> None:
        """Records a permissions error, which NATS reports here instead of answering the request."""
        if "permissions violation" in str(error).lower():
            self._denials, self._denial = self._denials + 1, str(error)


def _is_hopeless(error: BaseException) -> bool:
    settled = (ssl.SSLError, nats.errors.SecureConnWantedError, FileNotFoundError, PermissionError)
    words = ("authorization", "invalid connect url", "invalid hostname")
    return isinstance(error, settled) or any(each in str(error).lower() for each in words)
