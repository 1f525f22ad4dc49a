"""Worker processes that a service's clusters share. Each holds copies of several clusters.

Quick calls take turns in one process. Nothing waits behind a slow call: the caller gets a new copy
of its cluster in another process. Copies that go unused are dropped, and so is a process with none.
"""

import asyncio
import gc
import os
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import inf
from time import monotonic
from typing import Protocol, TypeVar

from tenon_model.changes import Changes
from tenon_runtime import worker
from tenon_runtime.worker import MethodCall, WorkerDied

SLOW_SECONDS = 0.5
"""A call that has run for this long is slow, and is no longer waited for."""

_QUEUE_SECONDS = 1.0  # A caller that has waited this long behind quick calls uses another process.
_MOST_FOR_A_QUEUE = min(os.cpu_count() or 1, 4)
_ABANDONED_SECONDS = 5.0  # How long a call that nobody awaits may go on before it is killed.

R = TypeVar("R")


class Original(Protocol):
    """The cluster that copies are made of."""

    @property
    def is_large(self) -> bool:
        """Whether a new copy takes so long to make that one should be kept."""
        ...


@dataclass(eq=False)
class Copy:
    """One cluster's object in one process."""

    process: "_Process"
    original: Original
    key: int
    used_at: float = inf  # When its last call ended, or `inf` during one.
    backlog: list[Changes] | None = None  # What it has yet to be sent. None until it is filled.

    async def call(self, create: Callable[[], object], call: MethodCall) -> object:
        routed = _CopyCall(call.method, call.arguments, call.keywords, self.key, create)
        return await self.process.run(routed)


@dataclass(eq=False)
class _Process:
    """A process of the pool. It serves one cluster at a time."""

    child: worker.WorkerProcess
    copies: dict[Original, Copy] = field(default_factory=dict)
    dropped: list[int] = field(default_factory=list)  # Keys that the child has yet to hear of.
    is_busy: bool = False
    has_started: bool = False
    slow_after: float = SLOW_SECONDS
    slow_at: float = inf  # When the running call becomes slow.

    async def run(self, call: MethodCall) -> object:
        # The first call loads the solver, which would take as long in any other process.
        self.slow_at = monotonic() + self.slow_after if self.has_started else inf
        try:
            return await self.child.run(call)
        finally:
            self.has_started, self.slow_at = True, inf

    async def free_memory(self) -> None:
        keys, self.dropped = self.dropped, []
        if keys:
            await self.run(MethodCall("drop", (keys,), {}))


class WorkerPool:
    """The processes of one service.

    A copy that goes unused for `IDLE_SECONDS` is dropped, unless it is the latest of a large
    cluster or the latest of all. So a service with one cluster never waits for a process to start.
    """

    def __init__(self) -> None:
        self._processes: list[_Process] = []  # Oldest first.
        self._keys = count()
        self._turn_ended = asyncio.Event()
        self._tasks: set[asyncio.Task[object]] = set()
        self._tidying: asyncio.Task[None] | None = None

    @property
    def is_cold(self) -> bool:
        """Whether the next call would wait for a process to start."""
        return not self._processes

    def copies_of(self, original: Original) -> list[Copy]:
        return [each.copies[original] for each in self._processes if original in each.copies]

    def ready_copy(self, original: Original) -> Copy | None:
        """The copy that the cluster's next call would use, if there is one."""
        now = monotonic()
        return next((e for e in self.copies_of(original) if now < e.process.slow_at), None)

    def drop(self, copy: Copy) -> None:
        if copy.process.copies.get(copy.original) is copy:
            del copy.process.copies[copy.original]
            copy.process.dropped.append(copy.key)

    async def run(self, original: Original, work: Callable[[Copy], Awaitable[R]]) -> R:
        """Gives `work` a copy of the cluster, which may be new, and the sole use of its process."""
        process = await self._free_process(original)
        if self._tidying is None or self._tidying.done():
            self._tidying = asyncio.create_task(self._tidy())

        async def work_on_a_copy() -> R:
            copy = process.copies.setdefault(original, Copy(process, original, next(self._keys)))
            copy.used_at = inf
            try:
                return await work(copy)
            finally:
                copy.used_at = monotonic()

        return await self._take_turn(process, work_on_a_copy)

    async def close(self) -> None:
        tasks = [*self._tasks, *filter(None, [self._tidying])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for process in list(self._processes):
            await self._stop(process)

    async def _free_process(self, original: Original) -> _Process:
        impatient_at = monotonic() + _QUEUE_SECONDS
        while (process := self._choose(original, monotonic() >= impatient_at)).is_busy:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(process.slow_at - monotonic(), SLOW_SECONDS / 2)):
                    await self._turn_ended.wait()
        return process

    def _choose(self, original: Original, is_impatient: bool) -> _Process:
        """The process to use or to wait for. Only one new process starts at a time."""
        now, copy = monotonic(), self.ready_copy(original)
        if copy and not (is_impatient and copy.process.is_busy):
            return copy.process
        quick = [each for each in self._processes if now < each.slow_at]
        if free := [each for each in quick if not each.is_busy]:
            return free[0]
        may_grow = is_impatient and len(quick) < _MOST_FOR_A_QUEUE
        if quick and not (may_grow and all(each.has_started for each in quick)):
            return quick[0]
        self._processes.append(_Process(worker.WorkerProcess(Copies)))
        return self._processes[-1]

    async def _take_turn(self, process: _Process, work: Callable[[], Awaitable[R]]) -> R:
        """Cancelling a call kills its process, which others use too, so it may first finish."""

        async def turn() -> R:
            try:
                await process.free_memory()
                return await work()
            except (WorkerDied, asyncio.CancelledError):
                await self._stop(process)
                raise

        def end_turn(task: asyncio.Task[R]) -> None:
            self._tasks.discard(task)
            process.is_busy = False
            ended, self._turn_ended = self._turn_ended, asyncio.Event()
            ended.set()

        process.is_busy = True
        # On a machine that is short of CPU every call looks slow, and more processes make it worse.
        process.slow_after = SLOW_SECONDS * max(1, len(self._processes) / 2)
        task = asyncio.create_task(turn())
        self._tasks.add(task)
        task.add_done_callback(end_turn)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            asyncio.get_running_loop().call_later(_ABANDONED_SECONDS, task.cancel)
            raise

    async def _stop(self, process: _Process) -> None:
        if process in self._processes:
            self._processes.remove(process)
        await process.child.stop()

    async def _tidy(self) -> None:
        while self._processes:
            await asyncio.sleep(worker.IDLE_SECONDS / 3)
            for copy in self._unwanted():
                self.drop(copy)
            for process in list(self._processes):
                if not (process.is_busy or process.copies):
                    await self._stop(process)
                elif process.dropped and not process.is_busy and process in self._processes:
                    with suppress(WorkerDied):
                        await self._take_turn(process, process.free_memory)

    def _unwanted(self) -> list[Copy]:
        copies = [copy for each in self._processes for copy in each.copies.values()]
        copies.sort(key=lambda each: each.used_at)
        latest = {each.original: each for each in copies if each.original.is_large}
        kept, idle_since = {*latest.values(), *copies[-1:]}, monotonic() - worker.IDLE_SECONDS
        return [each for each in copies if each.used_at <= idle_since and each not in kept]


class Copies:
    """The objects in a pool's child process, by key."""

    def __init__(self) -> None:
        self.by_key: dict[int, object] = {}

    def drop(self, keys: Collection[int]) -> None:
        for key in keys:
            self.by_key.pop(key, None)
        gc.collect()  # An idle process would not get round to it.


@dataclass(frozen=True)
class _CopyCall(MethodCall):
    """A call to one of the objects in a child process, which is created if it is missing."""

    key: int
    create: Callable[[], object]

    def on(self, target: object) -> object:
        assert isinstance(target, Copies)
        if self.key not in target.by_key:
            target.by_key[self.key] = self.create()
        return super().on(target.by_key[self.key])
