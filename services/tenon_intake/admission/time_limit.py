"""Works on a user's input in a thread, so that the loop keeps its leases and its other clusters."""

import asyncio
import ctypes
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

import structlog

from tenon_manifests.errors import TooLarge

MOST_SECONDS = 20.0  # Of the processor, so that a busy machine refuses no more than an idle one.
_LOOK_SECONDS = 0.25

T = TypeVar("T")
_log = structlog.get_logger()


async def within_limit(work: Callable[[], T]) -> T:
    """Raises `TooLarge` past the limit. The work is then stopped wherever it is, as it is by a
    cancellation, so whatever it was changing must be thrown away."""
    thread = _Work(work)
    outcome = asyncio.wrap_future(thread.outcome)
    thread.start()
    try:
        while not outcome.done():
            if thread.seconds_spent() > MOST_SECONDS:
                limit = f"the limit of {MOST_SECONDS:g} s of processor time"
                raise TooLarge(f"event: reading and admitting it is over {limit}")
            await asyncio.wait([outcome], timeout=_LOOK_SECONDS)
        return outcome.result()
    finally:
        if outcome.cancel():
            thread.abandon()


def report_failure(error: Exception) -> str:
    """Logs where Tenon went wrong, and returns what to tell the sender.

    The error's own message is left out of both, since it may quote a secret of the input's.
    """
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{each.filename.rpartition('/')[2]}:{each.lineno}" for each in frames[-12:]]
    _log.error("an event could not be handled", error=type(error).__name__, at=" ".join(places))
    return f"Tenon failed on this event: {type(error).__name__}"


class _Work(threading.Thread, Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        super().__init__(daemon=True)
        self.outcome: Future[T] = Future()
        self.outcome.set_running_or_notify_cancel()
        self._work = work
        self._clock: int | None = None
        self._process_seconds = time.process_time()

    def run(self) -> None:
        if hasattr(time, "pthread_getcpuclockid"):
            self._clock = time.pthread_getcpuclockid(threading.get_ident())
        try:
            self.outcome.set_result(self._work())
        except Exception as error:
            self.outcome.set_exception(error)
        except SystemExit:
            return  # It was abandoned.

    def seconds_spent(self) -> float:
        if self._clock is None:  # macOS has no clock for another thread.
            return time.process_time() - self._process_seconds
        with suppress(OSError):  # The clock ends with its thread.
            return time.clock_gettime(self._clock)
        return 0.0

    def abandon(self) -> None:
        """Raises `SystemExit` in the thread, which only the C API can do."""
        if self.ident and not self.outcome.done():
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(self.ident), ctypes.py_object(SystemExit))
