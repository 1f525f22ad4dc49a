"""The `server` mark, which keeps a test out of `deploy/test --quick`.

A test needs the mark if it starts NATS, Tenon's services, a control plane, moto, a browser or pip.
A fixture that starts one asks for the `servers` fixture, which marks every test that uses it. A
test that starts one itself carries `pytest.mark.server`. Each starter calls `starting`, so a
missing mark fails the test.
"""

from contextlib import contextmanager

_unmarked_test = None


@contextmanager
def forbidden_for(test):
    global _unmarked_test
    outer, _unmarked_test = _unmarked_test, test
    try:
        yield
    finally:
        _unmarked_test = outer


def starting(what):
    """Fails if the running test lacks the mark. Benchmarks, which run outside pytest, pass."""
    assert _unmarked_test is None, (
        f"{_unmarked_test} starts {what}: give it `@pytest.mark.server`, "
        "or have the fixture that starts it ask for the `servers` fixture"
    )
