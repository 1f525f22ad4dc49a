"""Dedicated tenancy, from a pool's requirement to the plan, its price and the launch."""

import json

import pytest
from click.testing import CliRunner

from tenon_cli.main import main
from tenon_launcher.launch_requests import OverlaidCatalog
from tenon_manifests.load import load_bytes
from tenon_model import labels
from tenon_model.plan import SolveOptions
from tenon_model.prices import Prices
from tenon_solver.cluster.state import Cluster
from tenon_solver.solve import solve
from tests.support.aws.gaps import DEDICATED_RATE, PRICES
from tests.support.aws.launches import fleet_of
from tests.support.builders import a_pod, a_pool

M5 = {"key": labels.INSTANCE_TYPE, "operator": "In", "values": ["m5.large", "m5.xlarge"]}
ON_DEMAND = {"key": labels.CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}


def tenancy(*values):
    return {"key": labels.TENANCY, "operator": "In", "values": values}


def objects(requirements, selector=None):
    pod, pool = a_pod(nodeSelector=selector or {}), a_pool(requirements=[M5, *requirements])
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [pool, pod]})


def plan(text, *flags):
    return CliRunner().invoke(main, ["plan", "-f", "-", *flags], text, catch_exceptions=False)


@pytest.mark.parametrize(
    ("requirements", "selected", "planned", "price"),
    [
        ([tenancy("dedicated")], None, "dedicated", 0.1056),
        ([tenancy("default", "dedicated"), ON_DEMAND], "dedicated", "dedicated", 0.1056),
        ([tenancy("default", "dedicated"), ON_DEMAND], None, "default", 0.096),
    ],
)
def test_a_plan_has_one_tenancy_for_a_claim_and_marks_its_price(
    requirements, selected, planned, price
):
    text = objects(requirements, selected and {labels.TENANCY: selected})
    [claim] = json.loads(plan(text, "-o", "json").stdout)["nodeClaims"]
    assert (claim["labels"][labels.TENANCY], claim["pricePerHour"]) == (planned, price)
    assert {"key": labels.TENANCY, "operator": "In", "values": [planned]} in claim["requirements"]
    assert claim["instanceTypeOptions"] == ["m5.large", "m5.xlarge"]
    assert claim.get("priceEstimated", False) == (planned == "dedicated")
    assert ("fee for each region" in plan(text).output) == (planned == "dedicated")


def test_a_catalog_file_carries_dedicated_prices_and_a_plan_says_when_it_has_none(tmp_path):
    exported = json.loads(CliRunner().invoke(main, ["catalog", "export"]).stdout)
    file, text = tmp_path / "catalog.json", objects([tenancy("dedicated")])
    file.write_text(json.dumps(exported))
    assert "$0.1056" in plan(text, "--catalog", str(file)).output
    for kind in exported["instanceTypes"]:
        kind.pop("dedicatedPrice", None)
    file.write_text(json.dumps(exported))
    assert "no prices for the tenancy" in plan(text, "--catalog", str(file)).output


async def planned_and_launched(cloud, node_class, requirements):
    """The claim for one pod, the node that it becomes, that node's price, and the setup."""
    offered = await cloud.offer("c", node_class, None, ())
    snapshot = load_bytes(objects(requirements).encode(), "test").snapshot(
        lambda _: offered.catalog
    )
    [claim] = solve(Cluster.of(snapshot), snapshot.pending, SolveOptions()).claims
    [pool] = snapshot.setup.pools
    catalog = OverlaidCatalog(offered.catalog, ())
    request = catalog.request(claim, pool, (), claim.name)
    async with fleet_of(cloud, node_class) as fleet:
        instance = (await fleet.launch(await fleet.prepare(request))).instance
    return claim, *catalog.launched(claim, instance), snapshot.setup


def templates(account):
    return [each["LaunchTemplateData"] for each in account.proxy.sent("ec2:CreateLaunchTemplate")]


async def test_a_dedicated_claim_and_its_fallback_launch_so_at_the_listed_price(cloud, account):
    account.gaps.shortages.append(("InsufficientInstanceCapacity", {"InstanceType": "m5.large"}))
    claim, node, price, setup = await planned_and_launched(
        cloud, account.node_class(), [tenancy("dedicated")]
    )
    assert claim.price_per_hour == pytest.approx(PRICES["m5.large"] * DEDICATED_RATE)
    assert [each["Placement"] for each in templates(account)] == [{"Tenancy": "dedicated"}] * 2
    assert node.labels[labels.TENANCY] == "dedicated"
    assert price == Prices(setup).of(node) == pytest.approx(PRICES["m5.xlarge"] * DEDICATED_RATE)
    assert not Prices(setup).is_estimate(node.labels)


@pytest.mark.parametrize("name", labels.TENANCIES)
async def test_a_reservation_serves_only_claims_of_its_own_tenancy(cloud, account, name):
    reserved = {each: account.reserve("m5.large", 1, Tenancy=each) for each in labels.TENANCIES}
    terms = [{"id": each} for each in reserved.values()]
    node_class = account.node_class(capacityReservationSelectorTerms=terms)
    account.gaps.reservations[reserved[name]]["InstanceType"] = (
        "m5.xlarge"  # The other fits better.
    )
    _, node, _, _ = await planned_and_launched(cloud, node_class, [tenancy(name)])
    assert node.labels[labels.RESERVATION_ID] == reserved[name]
    assert templates(account)[0].get("Placement", {}).get("Tenancy", "default") == name
