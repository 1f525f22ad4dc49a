"""The chaos run under Kubernetes, cut down to one short outage of each kind."""

import pytest

from tests.chaos import kubernetes

FAULTS = ["cut api-server", "kill api-server", "freeze api-server"]


@pytest.mark.timeout(900)
def test_no_pod_loses_its_instance_and_no_claim_launches_twice(kube, tmp_path):
    verdict = kubernetes.run(kube, tmp_path, seed=0, faults=FAULTS, longest_outage=8)
    assert verdict.breaches == []
    assert verdict.counts["instances terminated"] > 0
    assert verdict.counts["evictions"] > 0
