"""What `tenon doctor` says would become of an instance that has no claim."""

from types import SimpleNamespace

import pytest

from tenon_cli.doctor.claims import claim_findings
from tenon_model.launch import Instance


@pytest.mark.parametrize("collects", [False, True])
def test_it_warns_that_an_orphan_would_be_terminated_only_if_orphans_are_collected(collects):
    cluster = SimpleNamespace(of=lambda _: [], machines=list)
    leaked = Instance("i-1", "i-1", "", "m5.large", "a", "on-demand", 0.0)
    [finding] = claim_findings(cluster, [leaked], {}, collects_orphans=collects)
    assert ("terminate" in finding.problem) == collects
