"""Fixtures for real servers, the `server` mark, and an environment that cannot reach AWS."""

import secrets
import signal

import pytest

from tests.support.aws.isolation import isolate_from_aws
from tests.support.bus import connected
from tests.support.harness import QUICK, NatsServer, Tenon
from tests.support.kubernetes.cluster import Cluster
from tests.support.servers import forbidden_for

isolate_from_aws()
# A shell starts a background job with SIGINT ignored, and the commands under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by mark.
def pytest_collection_modifyitems(items):
    for item in items:
        if "servers" in item.fixturenames:
            item.add_marker(pytest.mark.server)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with forbidden_for(None if item.get_closest_marker("server") else item.name):
        return (yield)


@pytest.fixture(scope="session")
def servers():
    """Gives the `server` mark to every test that uses it, directly or through other fixtures."""


@pytest.fixture
def nats_server(servers, tmp_path):
    with NatsServer(tmp_path / "nats") as server:
        yield server


@pytest.fixture(scope="session")
def tenon(servers, tmp_path_factory):
    """One `tenon up` for all tests, each of which keeps to a `cluster` of its own."""
    with Tenon(tmp_path_factory.mktemp("tenon"), *QUICK, "--max-clusters", "1000") as system:
        yield system
    assert "Traceback" not in system.log, system.log


@pytest.fixture
def cluster():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
async def bus(nats_server):
    async with connected(nats_server) as bus:
        yield bus


@pytest.fixture(scope="session")
def moto(servers, tmp_path_factory):
    # These fixtures import the SDK late, so that it never loads before `isolate_from_aws`.
    from tests.support.aws.proxy import Moto

    with Moto(tmp_path_factory.mktemp("moto")) as server:
        yield server


@pytest.fixture
def proxy(moto, monkeypatch):
    from tests.support.aws.proxy import Proxy

    with Proxy(moto) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def account(proxy):
    from tests.support.aws.account import Account

    return Account(proxy)


@pytest.fixture(scope="session")
def control_plane(servers, tmp_path_factory):
    """One control plane for all tests, which take turns on it."""
    with Cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster.install()


@pytest.fixture
def kube(control_plane):
    yield control_plane
    control_plane.clear()
