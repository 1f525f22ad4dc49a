"""Keeps child processes running, and sees to it that none outlives this one."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Protocol

import structlog

from tenon_model.pacing import Backoff
from tenon_runtime.process import stop_signal
from tenon_runtime.settings import StartRefused

_GRACE_SECONDS = 8.0
_BACKOFF = Backoff(0.1, 5.0)

# The watchdog leads the children's process group and reads a pipe that only the supervisor holds.
# However the supervisor ends, SIGKILL included, the pipe closes and the watchdog kills the group.
_WATCHDOG = "trap '' TERM INT HUP; read -r _; kill -TERM 0; sleep 2; kill -KILL 0"

_log = structlog.get_logger()


class Watch(Protocol):
    """Looks after a child that can fail without exiting."""

    async def until_startable(self) -> None:
        """Returns once the child may be started."""
        ...

    async def until_broken(self) -> str:
        """Returns why the running child must be killed, once it must."""
        ...


@dataclass
class Child:
    """A process to keep running. `advice` tells the user where to look if it cannot start."""

    name: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    advice: str = "its own message is above"
    watch: Watch | None = None
    process: asyncio.subprocess.Process | None = None


async def supervise(
    base: Sequence[Child],
    services: Sequence[Child],
    ready: Callable[[], Coroutine[None, None, None]],
) -> None:
    """Runs the children until SIGINT or SIGTERM, then stops `services` before `base`.

    A child that exits with an error before `ready` has returned is not restarted, since it would
    fail again. `StartRefused` is raised instead.
    """
    stop = stop_signal()
    watchdog = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        process_group=0,
    )
    refusal: Exception | None = None
    try:
        async with asyncio.TaskGroup() as group:
            starting = group.create_task(ready())
            tasks = [
                group.create_task(_keep_running(each, watchdog.pid, starting))
                for each in (*base, *services)
            ]
            await stop.wait()
            for task in (starting, *tasks):
                task.cancel()
    except* StartRefused as refusals:
        refusal = refusals.exceptions[0]  # Raised below, for the reason that `run_service` gives.
    finally:
        await asyncio.gather(*map(_stop, services))
        await asyncio.gather(*map(_stop, base))
        with suppress(ProcessLookupError):
            os.killpg(watchdog.pid, signal.SIGKILL)
        await watchdog.communicate()
    if refusal is not None:
        raise refusal


async def _keep_running(child: Child, group: int, starting: asyncio.Task[None]) -> None:
    delay = _BACKOFF.shortest
    while True:
        if child.watch:
            await child.watch.until_startable()
        began = monotonic()
        child.process = await asyncio.create_subprocess_exec(
            *child.command,
            stdin=asyncio.subprocess.DEVNULL,
            env=os.environ | child.variables,
            process_group=group,
        )
        _log.info("started", child=child.name, pid=child.process.pid)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(_kill_if_broken(child))
            status = await child.process.wait()
            watching.cancel()
        if status > 0 and not starting.done():
            raise StartRefused(f"{child.name} could not start; {child.advice}")
        is_crash_loop = status > 0 and monotonic() - began < 2 * _BACKOFF.longest
        delay = _BACKOFF.after(delay) if is_crash_loop else _BACKOFF.shortest
        _log.warning("died, and will be restarted", child=child.name, status=status)
        await asyncio.sleep(delay)


async def _kill_if_broken(child: Child) -> None:
    if child.watch and child.process:
        cause = await child.watch.until_broken()
        with suppress(ProcessLookupError):
            child.process.kill()
        _log.error("cannot work, and is killed", child=child.name, cause=cause)


async def _stop(child: Child) -> None:
    if child.process is None or child.process.returncode is not None:
        return
    with suppress(ProcessLookupError):
        child.process.terminate()
        try:
            await asyncio.wait_for(child.process.wait(), _GRACE_SECONDS)
        except TimeoutError:
            _log.warning("did not stop, and is killed", child=child.name)
            child.process.kill()
            await child.process.wait()
