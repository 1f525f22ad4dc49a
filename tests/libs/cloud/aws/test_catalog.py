import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from tenon_catalog.service import news
from tenon_cli.main import main
from tenon_cloud.aws.api import Api, AwsError, Pace
from tenon_cloud.aws.cloud import AwsCloud
from tenon_cloud.aws.live_offerings import (
    RETRY_SECONDS,
    SLOW_SECONDS,
    SPOT_SECONDS,
    LiveOfferings,
    NoOfferings,
)
from tenon_cloud.ec2.specs import read_spec
from tenon_model.catalog import CatalogOptions
from tenon_model.launch import Choice
from tenon_model.node import Node
from tenon_model.quantity import MEBIBYTE, ONE
from tests.support.aws.account import Account
from tests.support.aws.gaps import PRICES
from tests.support.aws.launches import A, B, fleet_of, launch
from tests.support.objects import deployment

FEEDS = ("pricing:GetProducts", "ec2:DescribeSpotPriceHistory", "ec2:DescribeInstanceTypes")


def kind_of(catalog, name="m5.large"):
    return next(each for each in catalog.instance_types if each.name == name)


def prices(offerings):
    return {(each.zone[-1], each.capacity_type): each.price for each in offerings}


@pytest.fixture
async def api(proxy):
    api = Api("us-east-1")
    yield api
    await api.close()


async def test_types_and_prices_are_read_through_every_page_and_again_when_due(
    api, proxy, monkeypatch
):
    now = 0.0
    live = LiveOfferings(api, CatalogOptions(), lambda: now)

    async def m5():
        await live.refresh()
        market, warnings = live.current()
        assert {each.name for each in market.specs} == PRICES.keys()
        assert (market.prices_dated, market.spot_estimated) == (None, False)
        assert prices(market.offerings["m5.metal"]) == {
            ("a", "on-demand"): 4.6,
            ("a", "spot"): 1.15,
        }
        found = prices(market.offerings["m5.large"])
        assert ("c", "spot") not in found
        return found["c", "on-demand"], found["b", "spot"], warnings

    assert await m5() == (0.1, 0.025, [])
    proxy.gaps.prices["m5.large"] = 0.2
    assert await m5() == (0.1, 0.025, [])
    now += SPOT_SECONDS
    assert await m5() == (0.1, 0.05, [])
    proxy.fail("pricing:GetProducts", "AccessDeniedException")
    now += SLOW_SECONDS
    *found, [warning] = await m5()
    assert found == [0.1, 0.05]
    assert "AccessDeniedException" in warning
    assert warning.endswith("using the last good prices")
    proxy.mend()
    with monkeypatch.context() as patch:
        patch.setattr("tests.support.aws.gaps._product", lambda *_: "{}")
        now += RETRY_SECONDS
        assert "not as documented" in (await m5())[2][0]
    now += RETRY_SECONDS
    assert await m5() == (0.2, 0.05, [])


async def test_after_a_restart_the_logged_catalog_stands_in_and_else_the_snapshot(cloud, account):
    node_class = account.node_class()
    live = await cloud.offer("c", node_class, None, ())
    for denied, stand_in in ((FEEDS[:2], "last good prices"), (FEEDS, "last good catalog")):
        for action in denied:
            account.proxy.fail(action, "AccessDenied", status=403)
        restarted = AwsCloud(account.region, account.name)
        kept = await restarted.offer("c", node_class, live, ())
        bundled = await restarted.offer("c", node_class, None, ())
        await restarted.close()
        assert kept.catalog == live.catalog
        events = list(news(live, kept))
        assert [each.reason for each in events] == ["CatalogStale"] * len(denied)
        assert all(each.message.endswith(stand_in) for each in events)
        assert (bundled.catalog.prices_dated, bundled.catalog.spot_estimated) == ("2025-03", True)
        assert prices(kind_of(bundled.catalog).offerings)["a", "on-demand"] == 0.096
        assert bundled.status.warnings[0].endswith("using the bundled snapshot of 2025-03")
    assert [each.reason for each in news(kept, live)] == ["CatalogLive"]
    assert list(news(kept, kept)) == []


async def offer_in(account, last=None, node_class=None, **options):
    cloud = AwsCloud(account.region, account.name, options=CatalogOptions(**options))
    try:
        return await cloud.offer("c", node_class or account.node_class(), last, ())
    finally:
        await cloud.close()


def on_demand(offered, name="m5.large"):
    price = prices(kind_of(offered.catalog, name).offerings)["a", "on-demand"]
    return price, offered.catalog.is_estimate(name, "on-demand")


def pricing_calls(proxy):
    return len(proxy.sent("pricing:GetProducts"))


async def test_without_the_pricing_api_a_region_launches_at_its_bundled_prices(proxy):
    account = Account(proxy, "eu-west-1")
    proxy.fail("pricing:GetProducts", "AccessDeniedException")
    offered = await offer_in(account)
    assert on_demand(offered) == (0.107, False)
    assert offered.status.warnings[0].endswith("using the bundled snapshot of 2025-03")
    calls = pricing_calls(proxy)
    isolated = await offer_in(account, isolated_vpc=True)
    assert (isolated.catalog, isolated.status.warnings) == (offered.catalog, ())
    assert pricing_calls(proxy) == calls > 0


@pytest.mark.parametrize(
    ("region", "price", "is_estimate", "asks"),
    [("us-gov-west-1", 0.121, False, False), ("cn-north-1", 0.672, True, True)],
)
async def test_another_partition_has_prices_too(proxy, region, price, is_estimate, asks):
    proxy.fail("pricing:GetProducts", "AccessDeniedException")
    api = Api(region)
    live = LiveOfferings(api, CatalogOptions())
    await live.refresh()
    await api.close()
    market, warnings = live.current()
    assert prices(market.offerings["m5.large"])["a", "on-demand"] == price
    assert ("m5.large" in market.on_demand_estimated) == is_estimate
    assert bool(pricing_calls(proxy)) == bool(warnings) == asks


async def test_a_region_whose_types_are_neither_readable_nor_bundled_has_no_offerings(proxy):
    proxy.fail("ec2:DescribeInstanceTypes", "UnauthorizedOperation", status=403)
    api = Api("cn-north-1")
    live = LiveOfferings(api, CatalogOptions())
    await live.refresh()
    await api.close()
    with pytest.raises(NoOfferings, match=r"Unauthorized.*no snapshot of that region is bundled"):
        live.current()


async def test_a_type_with_no_price_gets_an_estimate_which_stays_one_after_a_restart(account):
    del account.gaps.prices["r5.xlarge"]
    offered = await offer_in(account)
    assert on_demand(offered, "r5.xlarge") == (0.252, True)
    assert offered.catalog.on_demand_estimated == ("r5.xlarge",)
    account.proxy.fail("pricing:GetProducts", "AccessDeniedException")
    assert (await offer_in(account, offered)).catalog == offered.catalog


async def test_given_prices_and_sizes_replace_those_of_aws(account):
    del account.gaps.prices["r5.xlarge"]
    given = {"m5.large": 0.07, "r5.xlarge": 0.2}
    offered = await offer_in(account, prices=given, reserved_enis=1, vm_memory_overhead=0)
    assert [on_demand(offered, name) for name in (*given, "c5.large")] == [
        (0.07, False),
        (0.2, False),
        (0.08, False),
    ]
    capacity = kind_of(offered.catalog).capacity
    assert (capacity["pods"], capacity["memory"]) == (20 * ONE, 8192 * MEBIBYTE)


async def test_a1_is_left_out_for_al2023_alone(account, monkeypatch):
    def as_a1(description):  # moto describes no a1.
        spec = read_spec(description)
        return replace(spec, name="a1.large") if spec.name == "m6g.large" else spec

    async def listed(api):
        described = await api.all("ec2:DescribeInstanceTypes", "InstanceTypes")
        return {as_a1(each): [A] for each in described}

    monkeypatch.setattr("tenon_cloud.aws.live_offerings._listed_types", listed)
    terms = [{"id": account.add_image(arch="arm64")}]
    for family, names in (("AL2023", []), ("Bottlerocket", ["a1.large"])):
        node_class = account.node_class(amiFamily=family, amiSelectorTerms=terms)
        offered = await offer_in(account, node_class=node_class)
        assert offered.status.ready
        assert [each.name for each in offered.catalog.instance_types] == names
    # Neither AWS nor the snapshot prices it, so it follows a similar type.
    price, is_estimate = on_demand(offered, "a1.large")
    assert (0.05 < price < 0.25, is_estimate) == (True, True)


async def test_memory_is_learned_from_the_classs_nodes_and_outlives_them(cloud, account):
    def node(mib, node_class="default"):
        labels = {"node.kubernetes.io/instance-type": "m5.large"}
        labels["karpenter.k8s.aws/ec2nodeclass"] = node_class
        return Node("n", labels, capacity={"memory": mib * MEBIBYTE})

    node_class = account.node_class()
    guessed = await cloud.offer("c", node_class, None, ())
    nodes = [node(7800), node(7750), node(7000, "other"), node(100)]
    learned = await cloud.offer("c", node_class, guessed, nodes)
    assert kind_of(guessed.catalog).capacity["memory"] == 7577 * MEBIBYTE
    assert kind_of(learned.catalog).allocatable["memory"] == (7750 - 574 - 100) * MEBIBYTE
    assert kind_of(learned.catalog, "c5.large") == kind_of(guessed.catalog, "c5.large")
    assert await cloud.offer("c", node_class, learned, ()) == learned


async def test_a_reservation_counts_the_clusters_own_instances_and_no_others(cloud, account):
    reservation = account.reserve("m5.large", 5)
    node_class = account.node_class(capacityReservationSelectorTerms=[{"id": reservation}])
    for cluster in ("c", "other"):
        async with fleet_of(cloud, node_class, cluster) as fleet:
            await launch(fleet, Choice("m5.large", "reserved", (A,), reservation))
    offered = await cloud.offer("c", node_class, None, ())
    assert offered.status.reservations[0].count == 3
    assert [each.count for each in kind_of(offered.catalog).offerings if each.count] == [4]


def test_refresh_writes_a_file_that_plan_reads(proxy, tmp_path):
    file, run = str(tmp_path / "catalog.json"), CliRunner().invoke
    result = run(main, ["catalog", "refresh", "--region", "eu-west-1", file])
    assert (result.exit_code, result.stderr.partition(".")[0]) == (0, "10 types in eu-west-1")
    workload = json.dumps(deployment("web", 1, "1"))
    result = run(main, ["plan", "-f", "-", "--catalog", file, "-o", "json"], input=workload)
    [claim] = json.loads(result.stdout)["nodeClaims"]
    assert (claim["instanceType"], claim["zone"][:-1]) == ("c5.large", "eu-west-1")
    assert claim["pricePerHour"] in (0.08, 0.02)


def test_refresh_that_fails_says_why_and_leaves_the_file(proxy, tmp_path):
    file = tmp_path / "catalog.json"
    file.write_text("earlier")
    proxy.fail("pricing:GetProducts", "AccessDeniedException")
    for flags, status, cause in (
        (["--region", "us-east-1"], 1, "pricing:GetProducts: AccessDeniedException"),
        (["--region", "no such region"], 2, "is not the name of a region"),
        ([], 2, "give --region"),
    ):
        result = CliRunner().invoke(main, ["catalog", "refresh", *flags, str(file)])
        assert (result.exit_code, file.read_text()) == (status, "earlier")
        assert cause in result.stderr


def test_calls_pass_in_a_burst_and_then_at_a_steady_rate():
    pace, now = Pace(3, 2.0), 10.0**9
    assert [pace.take(now) for _ in range(5)] == [0, 0, 0, 0.5, 1.0]
    assert [pace.take(now + 60) for _ in range(4)] == [0, 0, 0, 0.5]
    assert pace.take(now + 120) == 0
    pace.drain()
    assert pace.take(now + 120) == 0.5


async def test_a_throttled_call_is_retried_and_a_refused_one_is_not(api, proxy):
    proxy.fail("ec2:DescribeSubnets", "RequestLimitExceeded", times=1, status=503)
    wanted = [{"Name": "availability-zone", "Values": [B]}]
    assert (await api.call("ec2:DescribeSubnets", Filters=wanted))["Subnets"]
    assert len(proxy.calls) == 2
    proxy.fail("ec2:DescribeSubnets", "UnauthorizedOperation", status=403)
    with pytest.raises(AwsError) as failure:
        await api.call("ec2:DescribeSubnets")
    assert (failure.value.definite, len(proxy.calls)) == (True, 3)
