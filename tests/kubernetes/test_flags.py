"""Flags that could not work against Kubernetes are refused before anything starts."""

import json

import pytest

from tests.support.harness import free_port
from tests.support.kubernetes.cluster import run_tenon


@pytest.fixture
def kubeconfig(tmp_path):
    """Of a loopback port that nothing listens on."""
    cluster = {"name": "c", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}
    contexts = [{"name": "c", "context": {"cluster": "c"}}]
    path = tmp_path / "config"
    path.write_text(
        json.dumps({"current-context": "c", "contexts": contexts, "clusters": [cluster]})
    )
    return path


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--kubeconfig FILE --mode active", "--mode active needs --cloud"),
        ("--kubeconfig FILE --in-cluster", "not both"),
        ("--kubeconfig FILE --context other", "there is no context 'other'"),
        ("--mode shadow", "need --kubeconfig or --in-cluster"),
    ],
)
def test_up_refuses(tmp_path, kubeconfig, flags, complaint):
    given = [kubeconfig if each == "FILE" else each for each in flags.split()]
    ports = ("--http-port", free_port(), "--nats-port", free_port())
    refused = run_tenon("up", "--data-dir", tmp_path / "data", *ports, *given)
    assert (refused.returncode, complaint in refused.stderr) == (2, True), refused.stderr


def test_a_cluster_that_does_not_answer_is_no_empty_cluster(kubeconfig):
    refused = run_tenon("plan", "--kubeconfig", kubeconfig)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "no answer from https://127.0.0.1" in refused.stderr
