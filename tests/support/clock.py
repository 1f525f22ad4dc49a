"""An event loop whose clock jumps to the next timer, so that a day passes in seconds."""

import asyncio
import pkgutil
import selectors
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache, wraps
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

from tests.support.tools import ROOT

START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()  # A Monday's midnight.
_A_TURN = 1e-5  # Even a loop that never sleeps lets time pass.


class _Jumping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += max(timeout, _A_TURN)
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _Jumping()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now


def now():
    return START + asyncio.get_running_loop().time()


def run(coroutine):
    """Runs the coroutine with every clock that Tenon's modules hold set to the loop's."""
    _import_tenon()
    with ExitStack() as stack, asyncio.Runner(loop_factory=_Loop) as runner:
        stand_ins = _stand_ins(runner.get_loop())
        for module in [each for name, each in sys.modules.items() if name.startswith("tenon_")]:
            for name, value in list(vars(module).items()):
                if id(value) in stand_ins:
                    stack.enter_context(mock.patch.object(module, name, stand_ins[id(value)]))
        return runner.run(coroutine)


def virtual(test):
    """Makes an async test run on the virtual clock."""

    @wraps(test)
    def run_test(**arguments):
        run(test(**arguments))

    return run_test


def _stand_ins(loop):
    """What replaces the `time` module and each of its clocks, by the `id` of the real one."""
    clocks = {
        "time": lambda: START + loop.time(),
        "time_ns": lambda: int((START + loop.time()) * 1e9),
        "monotonic": loop.time,
        "monotonic_ns": lambda: int(loop.time() * 1e9),
    }
    stand_ins = {id(getattr(time, name)): clock for name, clock in clocks.items()}
    return stand_ins | {id(time): SimpleNamespace(**vars(time) | clocks)}


@cache
def _import_tenon():
    """A module that was first imported during a run would keep the real clock."""
    for folder in ROOT.glob("[ls]*/tenon_*"):
        for each in pkgutil.walk_packages([str(folder)], f"{folder.name}."):
            if not each.name.endswith(".__main__"):
                import_module(each.name)
