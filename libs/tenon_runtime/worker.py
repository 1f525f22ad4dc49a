"""Runs an object in a child process, so that long work cannot stall the event loop and its leases.

    worker = Worker(scheduling_cluster)
    plan = await worker.call(lambda cluster: cluster.solve(pending, options))

Calls and results are pickled over the child's standard input and output, which only the parent
holds. The child exits when its input closes, so it outlives the parent by one call at most.
"""

import asyncio
import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

IDLE_SECONDS = 30.0
_LENGTH_BYTES = 8

T = TypeVar("T")
R = TypeVar("R")


class WorkerDied(Exception):
    """The worker process has exited, and its object's state is lost."""


class CallFailed(Exception):
    """The method raised an exception in the worker process. The message is its traceback."""


class Worker(Generic[T]):
    """A handle on an object of type `T` that lives in a child process.

    `create` is a module-level function that returns the object. Only the child calls it, so the
    parent never loads what it imports. The child imports its module too, so keep that small.

    The process starts at the first call, and again at the next call after it has stopped. For an
    object that keeps no state, `stops_when_idle` frees the memory after `IDLE_SECONDS` unused.
    """

    def __init__(self, create: Callable[[], T], *, stops_when_idle: bool = False) -> None:
        self._process = WorkerProcess(create)
        self._stops_when_idle = stops_when_idle
        self._one_at_a_time = asyncio.Lock()
        self._idle_timer: asyncio.Task[None] | None = None

    async def call(self, use: Callable[[T], R]) -> R:
        """Calls one method of the object, and returns its result.

        `use` must call one method of its argument and return the result untouched. It runs here,
        against a recorder, which lets mypy check the call as if it were local. Cancelling a call
        that has started kills the process.
        """
        call = recorded(use)
        async with self._one_at_a_time:
            self._cancel_idle_timer()
            try:
                return cast(R, await self._process.run(call))
            finally:
                if self._stops_when_idle:
                    self._idle_timer = asyncio.create_task(self._stop_later())

    async def close(self) -> None:
        self._cancel_idle_timer()
        await self._process.stop()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    async def _stop_later(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        await self._process.stop()


@dataclass(frozen=True)
class MethodCall:
    """A method's name and arguments, to be applied to an object in another process."""

    method: str
    arguments: tuple[object, ...]
    keywords: dict[str, object]

    def on(self, target: object) -> object:
        return getattr(target, self.method)(*self.arguments, **self.keywords)


def recorded(use: Callable[[T], object]) -> MethodCall:
    """Returns the one call that `use` makes to its argument."""
    call = use(cast(T, _Recorder()))
    if not isinstance(call, MethodCall):
        raise TypeError("a call to a worker must return the result of one method, untouched")
    return call


class _Recorder:
    """Stands in for a worker's object. Calling any method of it returns the `MethodCall`."""

    def __getattr__(self, method: str) -> Callable[..., MethodCall]:
        return lambda *arguments, **keywords: MethodCall(method, arguments, keywords)


class WorkerProcess:
    """The child process of a `Worker`, and its pipes. It takes one call at a time."""

    def __init__(self, create: Callable[[], object]) -> None:
        self._factory = f"{create.__module__}:{create.__qualname__}"
        self._child: asyncio.subprocess.Process | None = None

    async def run(self, call: MethodCall) -> object:
        request = pickle.dumps(call, pickle.HIGHEST_PROTOCOL)
        try:
            failure, result = pickle.loads(await self._exchange(request))
        except (asyncio.IncompleteReadError, ConnectionError) as error:
            await self.stop()
            raise WorkerDied(self._factory) from error
        except asyncio.CancelledError:
            await self.stop()
            raise
        if failure:
            raise CallFailed(failure)
        return result

    async def _exchange(self, request: bytes) -> bytes:
        if self._child is None:
            self._child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__, self._factory),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env={"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", **os.environ},
                limit=2**22,
            )
        requests, results = self._child.stdin, self._child.stdout
        assert requests is not None
        assert results is not None
        requests.write(_framed(request))
        await requests.drain()
        return await results.readexactly(int.from_bytes(await results.readexactly(_LENGTH_BYTES)))

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()


def _framed(body: bytes) -> bytes:
    return len(body).to_bytes(_LENGTH_BYTES) + body


def _serve(factory: str) -> None:
    """The child's main loop: creates the object, and runs calls on it until the input closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when the child stops.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for a result.
    target = resolve_name(factory)()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    while length := int.from_bytes(sys.stdin.buffer.read(_LENGTH_BYTES)):
        gc.disable()  # A call makes many objects, which stay in use until it returns.
        call = pickle.loads(sys.stdin.buffer.read(length))
        try:
            outcome = ("", call.on(target))
        except Exception:
            outcome = (traceback.format_exc(), None)
        results.write(_framed(pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL)))
        results.flush()
        del call, outcome
        gc.enable()


if __name__ == "__main__":
    _serve(sys.argv[1])
