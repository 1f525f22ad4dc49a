"""`BusClient` relies on private parts of nats-py. These tests fail when a release changes them."""

import inspect
from importlib.metadata import version
from pathlib import Path

import pytest
from nats.aio.client import Client

from tenon_bus.client import BusClient

OVERRIDDEN = [
    name for name, each in vars(BusClient).items() if name.startswith("_") and callable(each)
]


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_nats_py_still_has_and_calls_the_private_method_that_is_overridden(name):
    theirs, ours = getattr(Client, name), getattr(BusClient, name)
    assert list(inspect.signature(theirs).parameters) == list(inspect.signature(ours).parameters)
    assert inspect.iscoroutinefunction(theirs)
    assert f"self.{name}(" in inspect.getsource(Client)


@pytest.mark.parametrize("name", ["_resp_map", "_server_info"])
async def test_nats_py_still_has_the_private_attribute_that_is_read(name):
    assert getattr(Client(), name) == {}


def test_the_version_is_bounded_for_as_long_as_private_methods_are_overridden():
    major, minor = map(int, version("nats-py").split(".")[:2])
    lines = (Path(__file__).parents[3] / "pyproject.toml").read_text().splitlines()
    [requirement] = [line for line in lines if '"nats-py' in line]
    assert (f"<{major}.{minor + 1}" in requirement) == bool(OVERRIDDEN)
