"""Detects an event that crashes the process, so that it can be rejected after a few tries.

A leader logs an attempt before it begins on the next event, so an attempt that never finished
suggests a crash. An acknowledged event must not be lost to bad luck, so two cases do not count: a
term that ended while its process lived, as when NATS has no room for a commit, and a crash that
another cluster's event caused.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from tenon_runtime.term import Term
from tenon_state.objects import Consumed, ObjectRecord

MOST_CRASHES = 5


class CrashCounter:
    """Tells real crashes from other unfinished attempts. All terms of a process share one."""

    def __init__(self) -> None:
        self._alone = asyncio.Lock()
        self._outlived: dict[str, Consumed] = {}  # Attempts that ended with no crash, by cluster.

    def count(self, term: Term[ObjectRecord]) -> int:
        """Returns how many processes have crashed on the cluster's next event.

        Call it once a term.
        """
        logged = term.view.objects.consumed
        return max(0, logged.attempts - (self._outlived.pop(term.cluster, None) == logged))

    @asynccontextmanager
    async def attempt(self, term: Term[ObjectRecord], *, is_suspect: bool) -> AsyncIterator[None]:
        """Wraps the work on one commit.

        Events that are suspected of a crash run one at a time across clusters, so that a crash
        counts against only one of them.
        """
        async with self._alone if is_suspect else nullcontext():
            try:
                yield
            except asyncio.CancelledError:
                self._outlived[term.cluster] = term.view.objects.consumed
                raise
