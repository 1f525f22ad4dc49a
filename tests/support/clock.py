"""An event loop whose clock jumps to the next timer, so that a day passes in seconds."""

import asyncio
import selectors
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from unittest import mock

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
    """Runs it with the clocks of Tenon's modules set to the loop's."""
    with ExitStack() as stack, asyncio.Runner(loop_factory=_Loop) as runner:
        loop = runner.get_loop()
        clocks = {"time": lambda: START + loop.time(), "monotonic": loop.time}
        for module in [each for name, each in sys.modules.items() if name.startswith("tenon_")]:
            for name, clock in clocks.items():
                if getattr(module, name, None) is getattr(time, name):
                    stack.enter_context(mock.patch.object(module, name, clock))
        return runner.run(coroutine)
