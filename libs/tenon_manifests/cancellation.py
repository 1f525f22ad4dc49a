"""Lets one thread stop another that is reading or admitting objects.

Python has no safe way to kill a thread, so the work calls `checkpoint` as it goes. Between two
calls it should do no more than one pass over the input or the cluster. A loop needs a checkpoint
if each of its turns is such a pass, as when every container is checked against every LimitRange.
"""

from collections.abc import Callable
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

T = TypeVar("T")

_stop: ContextVar[Event | None] = ContextVar("stop", default=None)


class Cancelled(BaseException):
    """The work was told to stop. As with asyncio's, `except Exception` does not catch this."""


def run_cancellable(work: Callable[[], T], stop: Event) -> T:
    """Runs `work`, whose next checkpoint raises `Cancelled` once `stop` is set."""
    token = _stop.set(stop)
    try:
        return work()
    finally:
        _stop.reset(token)


def checkpoint() -> None:
    """Raises `Cancelled` if the work must stop. Outside `run_cancellable` it does nothing."""
    if (stop := _stop.get()) and stop.is_set():
        raise Cancelled
