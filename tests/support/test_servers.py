import pytest

from tests.support.harness import NatsServer


def test_a_test_without_the_mark_cannot_start_a_server(tmp_path):
    server = NatsServer(tmp_path)
    with pytest.raises(AssertionError, match=r"starts NatsServer.*pytest\.mark\.server"):
        server.start()
    assert server.process is None


@pytest.fixture
def indirect(servers):
    """Stands for a fixture that starts a server."""


def test_the_mark_comes_through_fixtures(indirect, request):
    assert request.node.get_closest_marker("server")
