"""The bundled snapshot: its data, and the offerings that a node class gets from it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tenon_cloud.ec2.capacity import POD_ENI
from tenon_cloud.ec2.snapshot import (
    REGIONS_FOLDER,
    RegionFile,
    UnknownRegion,
    bundled_catalog,
    bundled_region,
    bundled_regions,
)
from tenon_model import labels
from tenon_model.catalog import Offering, Zone
from tenon_model.node_class import NodeClass, Reservation
from tenon_model.quantity import parse_resources

ROOT = Path(__file__).parents[4]
BENCHMARK_CATALOG = ROOT / "tests/benchmarks/ec2-us-east-1.json"


def types_of(**settings):
    catalog = bundled_catalog(NodeClass("default", **settings))
    return {kind.name: kind for kind in catalog.instance_types}


def sold_as(kind, capacity_type):
    return [each for each in kind.offerings if each.capacity_type == capacity_type]


def test_the_default_class_gets_the_benchmark_catalog():
    types = types_of()
    expected = json.loads(BENCHMARK_CATALOG.read_bytes())["instanceTypes"]
    assert list(types) == [each["name"] for each in expected]
    for each in expected:
        kind = types[each["name"]]
        assert kind.labels == each["labels"]
        for field in ("capacity", "allocatable"):
            amounts = {k: v for k, v in getattr(kind, field).items() if k != POD_ENI}
            assert amounts == parse_resources(each[field])
        prices = {offering.zone: offering.price for offering in sold_as(kind, labels.ON_DEMAND)}
        assert prices == {offering["zone"]: offering["price"] for offering in each["offerings"]}


def test_the_script_rebuilds_the_default_region_and_repairs_another(tmp_path):
    reference = bundled_region("us-east-1").on_demand().prices
    # In this made-up price list, m5 costs 1.2 times what it does in us-east-1, and c5 1.5 times.
    multiples = {"m5.large": 1.2, "m5.xlarge": 1.2 * 1.06, "m5.2xlarge": 0, "m5.4xlarge": 2}
    multiples |= {"c5.large": 1.5}
    table = {
        name: {"us-east-1": 0, "eu-west-1": round(reference[name] * multiple, 4)}
        for name, multiple in multiples.items()
    }
    pricing = tmp_path / "pricing.json"
    pricing.write_text(json.dumps({"updated": 1740936978, "compute": {"ec2_linux": table}}))
    script = [sys.executable, ROOT / "deploy/build_ec2_snapshot.py", BENCHMARK_CATALOG, pricing]
    offline = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    subprocess.run([*script, "--folder", tmp_path], check=True, env=offline)
    for name in ("instance_types.json", "regions/us-east-1.json"):
        assert (tmp_path / name).read_text() == (REGIONS_FOLDER.parent / name).read_text()
    built = msgspec.json.decode((tmp_path / "regions/eu-west-1.json").read_bytes(), type=RegionFile)
    found = {x.name: (round(x.price / reference[x.name], 3), x.estimated) for x in built.listings}
    assert found["m5.large"] == found["m5.xlarge"] == found["m5.2xlarge"] == (1.2, False)
    assert found["m5.4xlarge"] == (2, True)
    assert found["c5.large"] == found["c5.xlarge"] == found["c6i.large"] == (1.5, True)
    assert found["m6i.large"] == (1.2, True)


@pytest.mark.parametrize(
    ("region", "name", "price"),
    [
        ("eu-west-1", "m5.large", 0.107),
        ("eu-west-1", "m5.xlarge", 0.214),
        ("eu-west-1", "t3.micro", 0.0114),
        ("eu-central-1", "m5.12xlarge", 2.76),
        ("sa-east-1", "m5.12xlarge", 3.672),
        ("us-gov-west-1", "m5.4xlarge", 0.968),
    ],
)
def test_a_region_has_its_own_list_prices(region, name, price):
    listed = bundled_region(region).on_demand()
    assert listed.prices[name] == pytest.approx(price, rel=0.005)
    assert name not in listed.estimated


def test_every_region_offers_credible_prices_in_its_own_zones():
    reference = bundled_region("us-east-1").on_demand().prices
    assert len(bundled_regions()) >= 34
    for region in map(bundled_region, bundled_regions()):
        offered = {zone for zones in region.offered_in().values() for zone in zones}
        assert set(region.default_zones) <= offered <= {zone.name for zone in region.zones}
        assert len(region.listings) > 200
        assert all(0.45 < each.price / reference[each.name] < 2.2 for each in region.listings)


def test_spot_is_marked_as_an_estimate_and_is_a_deep_discount():
    catalog = bundled_catalog(NodeClass("default"))
    assert (catalog.spot_estimated, catalog.prices_dated) == (True, "2025-03")
    shares = [
        offering.price / sold_as(kind, labels.ON_DEMAND)[0].price
        for kind in catalog.instance_types
        for offering in sold_as(kind, labels.SPOT)
    ]
    assert 0.25 < min(shares) < 0.35
    assert 0.5 < max(shares) < 0.65


def test_spot_prices_differ_by_zone():
    assert len({each.price for each in sold_as(types_of()["m5.4xlarge"], labels.SPOT)}) == 3


def test_a_type_that_ec2_never_sells_as_spot_has_no_spot_offering():
    assert not sold_as(types_of()["hpc7g.4xlarge"], labels.SPOT)


def test_subnets_choose_the_zones_and_their_ids():
    subnets = (Zone("us-east-1d", "use1-az6"), Zone("us-east-1f"), Zone("us-east-1d", "use1-az6"))
    catalog = bundled_catalog(NodeClass("default", zones=subnets))
    assert catalog.zones == (Zone("us-east-1d", "use1-az6"), Zone("us-east-1f", "use1-az5"))
    offered = {each.zone for kind in catalog.instance_types for each in kind.offerings}
    assert offered == {"us-east-1d", "us-east-1f"}


def test_subnets_in_another_region_never_get_this_regions_prices():
    assert not types_of(zones=(Zone("eu-west-1a"),))


def test_a_class_that_is_not_ready_offers_nothing():
    assert not types_of(ready=False)


def test_windows_runs_only_on_amd64_and_carries_its_build():
    nodes = {
        (kind.operating_systems, kind.labels[labels.ARCH], kind.labels[labels.WINDOWS_BUILD])
        for kind in types_of(ami_family="Windows2025").values()
    }
    assert nodes == {(("windows",), "amd64", "10.0.26100")}


@pytest.mark.parametrize(("state", "free"), [("active", 3), ("expiring", 0)])
def test_a_reservation_is_a_free_offering_with_a_count(state, free):
    reservation = Reservation("cr-1", "m5.large", "us-east-1d", count=3, state=state)
    kind = types_of(reservations=(reservation,))["m5.large"]
    assert sold_as(kind, labels.RESERVED) == [
        Offering("us-east-1d", labels.RESERVED, 0.0, "cr-1", "default", free)
    ]


def test_a_reservation_outside_the_classs_subnets_is_not_offered():
    reservation = Reservation("cr-1", "m5.large", "us-east-1b")
    kind = types_of(zones=(Zone("us-east-1a"),), reservations=(reservation,))["m5.large"]
    assert not sold_as(kind, labels.RESERVED)


def test_classes_with_the_same_settings_share_one_catalog():
    assert bundled_catalog(NodeClass("one")) is bundled_catalog(NodeClass("other"))


@pytest.mark.parametrize("region", ["cn-north-1", "../regions/us-east-1", ""])
def test_a_region_with_no_snapshot_is_refused_with_a_way_out(region):
    with pytest.raises(UnknownRegion, match=r"only of .* us-east-1, .*--catalog"):
        bundled_catalog(NodeClass("default"), region)
