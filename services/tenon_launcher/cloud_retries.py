"""Retries calls to the cloud, with backoff, for as long as the cloud gives no answer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from tenon_cloud.protocol import Unavailable
from tenon_model.pacing import Backoff

_CALL_SECONDS = 60.0
_BACKOFF = Backoff(0.1, 30.0)

T = TypeVar("T")
_log = structlog.get_logger()


async def retry_until_answered(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call to the cloud, unchanged, until it succeeds or is definitely refused."""
    backoff = _BACKOFF.shortest
    while True:
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                return await call()
        except (Unavailable, TimeoutError) as error:
            _log.warning("the cloud did not answer", error=str(error), retry_in=backoff)
        await asyncio.sleep(backoff)
        backoff = _BACKOFF.after(backoff)
