"""One control plane serves all of these tests, which take turns on it."""

import pytest

from tests.kubernetes.cluster import Cluster


@pytest.fixture(scope="session")
def control_plane(servers, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster.install()


@pytest.fixture
def kube(control_plane):
    yield control_plane
    control_plane.clear()
