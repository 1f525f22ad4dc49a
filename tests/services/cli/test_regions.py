"""`tenon plan` and `tenon catalog` in other regions, and with the flags that shape a catalog."""

import json

import pytest
from click.testing import CliRunner

from tenon_cli.main import main
from tenon_cloud.ec2.snapshot import bundled_region
from tests.support.objects import deployment, manifest, pool

REGION = "af-south-1"
LISTED, ESTIMATED = "m5.large", "m7g.large"
NOTE = "the on-demand price of {} is an estimate"


def run(*arguments, objects=()):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return CliRunner().invoke(main, list(map(str, arguments)), text, catch_exceptions=False)


def plan(instance_type, *flags, more=()):
    objects = [pool(types=[instance_type]), deployment("web", 1), *more]
    return run("plan", "-f", "-", "--region", REGION, *flags, objects=objects)


def test_a_plan_is_in_the_regions_zones_at_its_prices():
    done = plan(LISTED, "-o", "json")
    [claim] = json.loads(done.stdout)["nodeClaims"]
    assert (claim["zone"][:-1], claim["pricePerHour"]) == (REGION, 0.127)
    assert "stimated" not in done.stdout


@pytest.mark.parametrize(
    ("output", "marks"),
    [
        ("table", ["~0.", NOTE.format(ESTIMATED)]),
        ("wide", ["~0.", NOTE.format(ESTIMATED)]),
        ("markdown", ["~0.", NOTE.format(f"`{ESTIMATED}`")]),
        ("json", ['"priceEstimated":true', f'"onDemandPricesEstimated":["{ESTIMATED}"]']),
        ("yaml", ["priceEstimated: true", f"onDemandPricesEstimated:\n  - {ESTIMATED}"]),
    ],
)
def test_every_output_marks_an_estimate(output, marks):
    estimated, listed = (plan(each, "-o", output).stdout for each in (ESTIMATED, LISTED))
    assert all(mark in estimated and mark not in listed for mark in marks)


def test_an_estimate_in_the_baseline_is_noted(tmp_path):
    baseline = tmp_path / "old.json"
    baseline.write_text("".join(map(json.dumps, [pool(types=[ESTIMATED]), deployment("web", 1)])))
    assert NOTE.format(ESTIMATED) in plan(LISTED, "--baseline", baseline).stdout


def test_the_catalog_marks_an_estimate_and_an_export_keeps_the_mark(tmp_path):
    done = run("catalog", "list", LISTED, ESTIMATED, "--region", REGION)
    assert [line.split()[6][0] for line in done.stdout.splitlines()[1:]] == ["0", "~"]
    assert "prices are estimates (~) for " in done.stderr
    run("catalog", "export", tmp_path / "catalog.json", "--region", REGION)
    assert NOTE.format(ESTIMATED) in plan(ESTIMATED, "--catalog", tmp_path / "catalog.json").stdout


def test_a_price_file_replaces_an_estimate_and_its_unknown_types_are_noted(tmp_path):
    prices = tmp_path / "prices.yaml"
    prices.write_text(f"{ESTIMATED}: 0.5\nm5.larg: 1\n")
    done = plan(ESTIMATED, "--price-file", prices)
    assert "Price: $0.5000" in done.stdout
    assert "estimate" not in done.stdout
    assert "lacks 1 type of the price file, such as m5.larg" in done.stderr


def test_an_exported_price_file_has_no_estimates(tmp_path):
    run("catalog", "export", tmp_path / "prices.json", "--prices-only", "--region", REGION)
    prices = json.loads((tmp_path / "prices.json").read_text())
    bundled = bundled_region(REGION).on_demand()
    assert prices == {k: v for k, v in bundled.prices.items() if k not in bundled.estimated}
    assert plan(LISTED, "--price-file", tmp_path / "prices.json").exit_code == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected instance types and their hourly prices"),
        ("[1]", "expected instance types and their hourly prices"),
        ('{"region": "x"}', '"region" is not an instance type'),
        ("c5.large: 1\nm5.large: 0", "prices:2: m5.large: the price must be a number"),
        ("m5.large: '0.1'", "the price must be a number"),
        ("m5.large: true", "the price must be a number"),
        ("m5.large: .nan", "prices"),
    ],
)
def test_a_bad_price_file_is_refused(tmp_path, text, cause):
    (tmp_path / "prices").write_text(text)
    done = plan(LISTED, "--price-file", tmp_path / "prices")
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--region", "europe"], "no bundled snapshot of 'europe', only of af-south-1, "),
        (["--vm-memory-overhead", "7.5"], "7.5 is not in the range"),
        (["--catalog", "any.json", "--reserved-enis", "1"], "a --catalog file is used as it is"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, cause):
    done = plan(LISTED, *flags)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_the_flags_size_the_nodes():
    done = plan(LISTED, "--reserved-enis", 1, "--vm-memory-overhead", 0, "-o", "json")
    [claim] = json.loads(done.stdout)["nodeClaims"]
    assert (claim["capacity"]["pods"], claim["capacity"]["memory"]) == ("20", "8Gi")


def test_a_class_whose_subnets_are_in_another_region_is_pointed_out():
    spec = {"role": "r", "amiSelectorTerms": [{"alias": "al2023@latest"}]}
    spec |= {"subnetSelectorTerms": [{"id": "subnet-1"}]}
    spec |= {"securityGroupSelectorTerms": [{"id": "sg-1"}]}
    node_class = manifest("EC2NodeClass", "default", "karpenter.k8s.aws/v1", spec=spec)
    node_class["status"] = {"subnets": [{"id": "subnet-1", "zone": "eu-west-1a"}]}
    assert "such as eu-west-1a; give their region" in plan(LISTED, more=[node_class]).stderr
    assert plan(LISTED, "--region", "eu-west-1", more=[node_class]).exit_code == 0


def test_pods_with_security_groups_get_nodes_that_have_room_for_their_interfaces():
    web = deployment("web", 10, "10m")
    resources = web["spec"]["template"]["spec"]["containers"][0]["resources"]
    resources["limits"] = {"vpc.amazonaws.com/pod-eni": "1"}
    done = run("plan", "-f", "-", "-o", "json", objects=[pool(types=["t3.large", LISTED]), web])
    assert done.exit_code == 0
    assert [each["instanceType"] for each in json.loads(done.stdout)["nodeClaims"]] == [LISTED] * 2
