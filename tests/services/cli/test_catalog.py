"""`tenon catalog list` and `export`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from tenon_cli.main import main
from tenon_cloud.ec2.snapshot import bundled_catalog
from tenon_manifests.catalog_file import read_catalog
from tenon_model.node_class import NodeClass

EXAMPLES = Path(__file__).parents[3] / "deploy/examples"


def run(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def rows(*arguments):
    return [line.split() for line in run("catalog", "list", *arguments).stdout.splitlines()[1:]]


def test_the_table_shows_allocatable_and_says_that_spot_is_estimated():
    done = run("catalog", "list", "c5.large")
    header, row = (line.split() for line in done.stdout.splitlines())
    assert row[:7] == ["c5.large", "amd64", "1.93", "3.0Gi", "29", "-", "0.0850"]
    assert header[7] == "SPOT(EST.)"
    assert "snapshot of 2025-03; spot prices are estimates" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("m4 --max-price 0.4", "m4.large m4.xlarge m4.2xlarge"),
        ("m6?.large --arch arm64", "m6g.large"),
        ("[cmr]5.large --min-memory 4Gi --sort price", "m5.large r5.large"),
        ("t3 --min-cpu 2", "t3.xlarge t3.2xlarge"),
        ("g5.xlarge m5.xlarge inf2.xlarge --gpu", "g5.xlarge inf2.xlarge"),
        ("-l karpenter.k8s.aws/instance-gpu-name=h100", "p5.48xlarge"),
        ("no-such-family", ""),
    ],
)
def test_filters_narrow_the_list(arguments, names):
    assert [row[0] for row in rows(*arguments.split())] == names.split()


def test_a_zone_selector_shows_that_zone_alone():
    [row] = rows("m5.large", "-l", "topology.kubernetes.io/zone=us-east-1b", "-o", "wide")
    assert row[-1] == "us-east-1b"


def test_a_node_class_sizes_the_types():
    done = run("catalog", "list", "m5.large", "-f", EXAMPLES, "--node-class", "batch", "-o", "json")
    [kind] = json.loads(done.stdout)["instanceTypes"]
    assert (kind["capacity"]["pods"], kind["capacity"]["ephemeral-storage"]) == ("58", "200Gi")


def test_an_export_loses_nothing_and_plans_as_the_snapshot_does(tmp_path):
    exported = tmp_path / "catalog.json"
    assert run("catalog", "export", exported).exit_code == 0
    assert read_catalog(exported.read_bytes(), "export") == bundled_catalog(NodeClass("default"))
    plan = ("plan", "-f", EXAMPLES / "web.yaml", "-o", "json")
    from_file, bundled = (json.loads(run(*plan, *f).stdout) for f in (["--catalog", exported], []))
    assert from_file["nodeClaims"] == bundled["nodeClaims"] != []


def test_a_failed_export_leaves_the_file_as_it_was(tmp_path):
    target = tmp_path / "catalog.json"
    target.write_text("mine")
    assert run("catalog", "export", target, "--region", "eu-west-9").exit_code == 2
    assert target.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--region", "eu-west-9"], "no bundled snapshot of 'eu-west-9'"),
        (["--min-memory", "16gb"], 'did you mean "16Gi"'),
        (["-l", "a in ("], "a in ("),
        (["-f", EXAMPLES], "--node-class: batch, gpu"),
        (["-f", EXAMPLES / "web.yaml"], "hold an EC2NodeClass"),
        (["--node-class", "gpu"], "hold an EC2NodeClass"),
        (["--catalog", EXAMPLES / "web.yaml"], "web.yaml"),
    ],
)
def test_an_unusable_call_names_the_cause(arguments, cause):
    done = run("catalog", "list", *arguments)
    assert done.exit_code == 2
    assert cause in done.stderr
