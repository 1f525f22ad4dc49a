"""Retries calls to the cloud, with backoff, and reports one that goes on failing."""

import asyncio
from collections.abc import Awaitable, Callable
from time import time
from typing import NamedTuple, TypeVar

import structlog

from tenon_cloud.protocol import Unavailable
from tenon_model.pacing import Backoff
from tenon_model.plan import Event
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord
from tenon_state.slice import Noticed

FAILURES_BETWEEN_EVENTS = 100  # Under an hour, at the longest backoff.

_CALL_SECONDS = 60.0
_BACKOFF = Backoff(0.1, 30.0)

T = TypeVar("T")
_log = structlog.get_logger()


class Stall(NamedTuple):
    """How to report a call that keeps failing: as an event on a claim, or else on the cluster."""

    consequence: str
    claim: str = ""
    reason: str = "CloudCallFailing"
    after_failures: int = 10  # About a minute.


async def retry_until_answered(
    term: Term[InstanceRecord], call: Callable[[], Awaitable[T]], stall: Stall
) -> T:
    """Repeats a call to the cloud until it succeeds or is definitely refused."""
    backoff, until_event = _BACKOFF.shortest, stall.after_failures
    while True:
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                return await call()
        except (Unavailable, TimeoutError) as error:
            cause = str(error) or f"no answer within {_CALL_SECONDS:g} s"
        _log.warning("the cloud did not answer", error=cause, retry_in=backoff)
        if (until_event := until_event - 1) == 0:
            until_event = FAILURES_BETWEEN_EVENTS
            about = ("NodeClaim", stall.claim) if stall.claim else ("Cluster", term.cluster)
            message = f"{stall.consequence}, and Tenon keeps trying: {cause}"
            await term.commit([Noticed(Event(*about, stall.reason, message), time())])
        await asyncio.sleep(backoff)
        backoff = _BACKOFF.after(backoff)


UNLISTED = Stall("instances cannot be listed")
UNTERMINATED = Stall("instances cannot be terminated")
