"""Tells the supervisor when the NATS server of `tenon up` has hung, or has no room to write."""

import asyncio
from time import monotonic

import structlog

from tenon_bus.connection import Access
from tenon_bus.health import streams_answer
from tenon_runtime.disk import why_unwritable

_CHECK_SECONDS = 1.0
_ANSWER_SECONDS = 4.0
_TRUSTED_SECONDS = 4.0  # After an answer, which costs NATS some work for every stream.
_FAILURES_TO_RESTART = 4
_CHECKS_A_REMINDER = 60

_log = structlog.get_logger()


class NatsWatch:
    """Keeps NATS stopped while its disk is full, where it may hang or damage its store."""

    def __init__(self, access: Access, folder: str) -> None:
        self._access = access
        self._folder = folder

    async def until_startable(self) -> None:
        checks = 0
        while why := await asyncio.to_thread(why_unwritable, self._folder):
            if checks % _CHECKS_A_REMINDER == 0:
                _log.error("NATS is stopped, and will start again once there is room", cause=why)
            checks += 1
            await asyncio.sleep(_CHECK_SECONDS)

    async def until_broken(self) -> str:
        """Failures count only once the server has answered, as a large store is slow to load."""
        has_answered, failures, ask_at = False, 0, 0.0
        while failures < _FAILURES_TO_RESTART:
            await asyncio.sleep(_CHECK_SECONDS)
            if why := await asyncio.to_thread(why_unwritable, self._folder):
                return why
            if monotonic() < ask_at:
                continue
            if await streams_answer(self._access, _ANSWER_SECONDS):
                if not has_answered:
                    _log.info("NATS is answering")
                has_answered, failures, ask_at = True, 0, monotonic() + _TRUSTED_SECONDS
            elif has_answered:
                failures += 1
        return "its streams have stopped answering"
