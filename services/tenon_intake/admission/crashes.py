"""Finds out an event that kills the process, from the attempts on it that the log counts.

An acknowledged event must not be lost to bad luck, so two other kinds of failure do not count. A
term may end while its process lives, as when NATS has no room for a commit. And a process may die
of another cluster's event.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from tenon_runtime.term import Term
from tenon_state.objects import Consumed, ObjectRecord

MOST_CRASHES = 5


class CrashCounter:
    """One for all the terms of a process."""

    def __init__(self) -> None:
        self._alone = asyncio.Lock()
        self._outlived: dict[str, Consumed] = {}  # What a cluster's log said as its term ended.

    def count(self, term: Term[ObjectRecord]) -> int:
        """How many processes have died on the cluster's next event. A term asks once."""
        logged = term.view.objects.consumed
        return max(0, logged.attempts - (self._outlived.pop(term.cluster, None) == logged))

    @asynccontextmanager
    async def attempt(self, term: Term[ObjectRecord], *, is_suspect: bool) -> AsyncIterator[None]:
        """Suspects take turns, so that a death counts against only one of them."""
        async with self._alone if is_suspect else nullcontext():
            try:
                yield
            except asyncio.CancelledError:
                self._outlived[term.cluster] = term.view.objects.consumed
                raise
