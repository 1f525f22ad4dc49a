"""The chaos run, cut down to a fault of each kind. Take-overs are timed only by the long one."""

import pytest

from tests.chaos.run import Script, run

FAULTS = [
    "freeze scheduler",
    "cloud timeout",
    "kill launcher",
    "kill intake",
    "cloud never-joins",
    "stop catalog",
    "kill disruption",
    "cloud throttle",
    "freeze launcher",
    "cloud interrupt",
    "kill scheduler",
    "cloud vanish",
    "kill nats",
]


@pytest.mark.server
@pytest.mark.timeout(600)
def test_every_promise_holds_through_a_fault_of_each_kind(tmp_path):
    verdict = run(Script(seed=0, faults=FAULTS, clusters=2, pause=0.8), tmp_path)
    assert verdict.breaches == []
    assert verdict.counts["events sent again"] > 0
