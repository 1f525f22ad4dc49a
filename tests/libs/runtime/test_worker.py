import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tenon_runtime.settings import SERVICES
from tenon_runtime.worker import CallFailed, Worker, WorkerDied

ROOT = Path(__file__).parents[3]


class Tally:
    def __init__(self):
        self._total = 0

    def add(self, amount, *, times=1):
        print("this is no result")
        self._total += amount * times
        return self._total

    def pid(self):
        return os.getpid()

    def exit(self):
        os._exit(1)

    def hang(self):
        threading.Event().wait()


@pytest.fixture
async def start(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    workers = []

    def start(**options):
        workers.append(Worker(Tally, **options))
        return workers[-1]

    yield start
    for worker in workers:
        await worker.close()


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_the_object_lives_in_another_process_and_keeps_its_state(start):
    worker = start()
    assert await worker.call(lambda tally: tally.pid()) != os.getpid()
    assert await worker.call(lambda tally: tally.add(2)) == 2
    assert await worker.call(lambda tally: tally.add(3, times=2)) == 8


async def test_an_exception_comes_back_as_a_traceback_and_the_state_survives(start):
    worker = start()
    await worker.call(lambda tally: tally.add(2))
    with pytest.raises(CallFailed, match="TypeError: unsupported operand"):
        await worker.call(lambda tally: tally.add(None))
    assert await worker.call(lambda tally: tally.add(1)) == 3


async def test_a_process_that_exits_is_reported_and_the_next_call_starts_another(start):
    worker = start()
    await worker.call(lambda tally: tally.add(2))
    with pytest.raises(WorkerDied):
        await worker.call(lambda tally: tally.exit())
    assert await worker.call(lambda tally: tally.add(1)) == 1


async def test_cancelling_a_call_kills_the_process(start):
    worker = start()
    pid = await worker.call(lambda tally: tally.pid())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(worker.call(lambda tally: tally.hang()), 0.05)
    assert not is_running(pid)


async def test_an_idle_worker_stops_if_asked_to_and_starts_again(start, monkeypatch):
    monkeypatch.setattr("tenon_runtime.worker.IDLE_SECONDS", 0.0)
    staying, stopping = start(), start(stops_when_idle=True)
    pids = [await each.call(lambda tally: tally.pid()) for each in (staying, stopping)]
    async with asyncio.timeout(30):
        while is_running(pids[1]):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert is_running(pids[0])
    assert await stopping.call(lambda tally: tally.add(1)) == 1


async def test_a_call_that_does_more_than_call_one_method_is_refused(start):
    with pytest.raises(TypeError, match="one method"):
        await start().call(lambda tally: [tally.add(1), tally.add(2)])


def packages_loaded_by(*modules):
    program = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    return {name.partition(".")[0] for name in loaded.split()}


def test_no_service_loads_numpy_or_the_solver_into_its_own_process():
    packages = packages_loaded_by(*(f"tenon_{name}.service" for name in SERVICES))
    assert packages.isdisjoint({"numpy", "highspy", "tenon_solver"})


def test_a_worker_process_finds_its_factory_without_loading_the_service():
    factories = [f"{each.parent.name}.{each.stem}" for each in ROOT.glob("*/*/worker_factories.py")]
    assert factories
    packages = packages_loaded_by("tenon_runtime.worker", *factories)
    assert packages.isdisjoint({"aiohttp", "nats", "prometheus_client", "numpy"})
