"""Runs the reading and admission of a user's input in a thread, under a limit on CPU time.

The thread keeps the event loop free to renew leases and to serve other clusters.
"""

import asyncio
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

import structlog

from tenon_manifests.cancellation import Cancelled, run_cancellable
from tenon_manifests.errors import TooLarge

MOST_SECONDS = 20.0  # CPU time, so that a busy machine rejects no more than an idle one.
_POLL_SECONDS = 0.25

T = TypeVar("T")
_log = structlog.get_logger()


async def within_limit(work: Callable[[], T]) -> T:
    """Returns the result of `work`, or raises `TooLarge` once it has used too much CPU time.

    At the limit, or if this call is cancelled, it does not wait for the thread, which runs on to
    its next `checkpoint`. So the caller must throw away whatever `work` was changing.
    """
    thread = _WorkThread(work)
    outcome = asyncio.wrap_future(thread.outcome)
    thread.start()
    try:
        while not outcome.done():
            if thread.seconds_spent() > MOST_SECONDS:
                limit = f"the limit of {MOST_SECONDS:g} s of processor time"
                raise TooLarge(f"event: reading and admitting it is over {limit}")
            await asyncio.wait([outcome], timeout=_POLL_SECONDS)
        return outcome.result()
    finally:
        outcome.cancel()
        thread.stop.set()


def report_failure(error: Exception) -> str:
    """Logs where Tenon went wrong, and returns what to tell the sender.

    The error's own message is left out of both, since it may quote a secret of the input's.
    """
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{each.filename.rpartition('/')[2]}:{each.lineno}" for each in frames[-12:]]
    _log.error("an event could not be handled", error=type(error).__name__, at=" ".join(places))
    return f"Tenon failed on this event: {type(error).__name__}"


class _WorkThread(threading.Thread, Generic[T]):
    """A thread that runs one function, and whose CPU time another thread can read."""

    def __init__(self, work: Callable[[], T]) -> None:
        super().__init__(daemon=True)
        self.outcome: Future[T] = Future()
        self.outcome.set_running_or_notify_cancel()
        self.stop = threading.Event()
        self._work = work
        self._clock: int | None = None
        self._process_seconds = time.process_time()

    def run(self) -> None:
        if hasattr(time, "pthread_getcpuclockid"):
            self._clock = time.pthread_getcpuclockid(threading.get_ident())
        try:
            self.outcome.set_result(run_cancellable(self._work, self.stop))
        except Exception as error:
            self.outcome.set_exception(error)
        except Cancelled:
            return  # Nobody waits for the outcome.

    def seconds_spent(self) -> float:
        if self._clock is None:  # macOS has no clock for another thread.
            return time.process_time() - self._process_seconds
        with suppress(OSError):  # The clock ends with its thread.
            return time.clock_gettime(self._clock)
        return 0.0
