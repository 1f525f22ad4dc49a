"""Which instance a claim gets, where Karpenter was stopped before it could link the two."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from tenon_launcher.kubernetes.adoption_rules import instances_of
from tenon_manifests.objects.base import Metadata
from tenon_manifests.objects.karpenter import (
    NodeClaim,
    NodeClaimSpec,
    NodeClaimStatus,
    PoolExpression,
)
from tenon_model import labels
from tenon_model.launch import Instance

CREATED = 1_700_000_000.0


def claim(name, *types, provider_id=""):
    created = datetime.fromtimestamp(CREATED, UTC)
    wanted = {labels.INSTANCE_TYPE: types, labels.CAPACITY_TYPE: ("on-demand",)}
    return NodeClaim(
        metadata=Metadata(name=name, labels={labels.POOL: "web"}, creation_timestamp=created),
        spec=NodeClaimSpec(
            requirements=tuple(PoolExpression(key, "In", each) for key, each in wanted.items())
        ),
        status=NodeClaimStatus(provider_id=provider_id),
    )


def instance(name, instance_type="m5.large"):
    return Instance(name, name, "", instance_type, "a", "on-demand", CREATED + 2, pool="web")


def pairs(*arguments):
    return {name: each.id for name, each in instances_of(*arguments).items()}


@pytest.mark.parametrize(
    "difference",
    [
        {"pool": "batch"},
        {"instance_type": "c5.large"},
        {"capacity_type": "spot"},
        {"launched_at": CREATED - 60},
        {"claim": "another"},
    ],
    ids=lambda each: next(iter(each)),
)
def test_a_claim_gets_no_instance_that_cannot_have_been_launched_for_it(difference):
    assert pairs([claim("a", "m5.large")], [instance("i-1")]) == {"a": "i-1"}
    assert pairs([claim("a", "m5.large")], [replace(instance("i-1"), **difference)]) == {}


def test_no_instance_goes_to_two_claims():
    a, b, listed = claim("a", "m5.large"), claim("b", "m5.large"), [instance("i-1")]
    assert pairs([a, b], listed) == {"a": "i-1"}
    assert pairs([a, claim("b", "m5.large", provider_id="i-1")], listed) == {"b": "i-1"}
    assert pairs([a], listed, ["i-1"]) == {}


def test_a_claim_that_has_a_provider_id_gets_no_other_instance():
    assert pairs([claim("a", "m5.large", provider_id="i-gone")], [instance("i-1")]) == {}


def test_a_wide_claim_leaves_a_narrow_one_its_only_instance():
    claims = [claim("wide", "m5.large", "c5.large"), claim("narrow", "m5.large")]
    listed = [instance("i-m"), instance("i-c", "c5.large")]
    assert pairs(claims, listed) == {"wide": "i-c", "narrow": "i-m"}


def test_an_on_demand_instance_in_an_open_reservation_counts_as_on_demand():
    absorbed = replace(instance("i-1"), capacity_type="reserved", reservation_id="cr-1")
    assert instances_of([claim("a", "m5.large")], [absorbed]) == {"a": instance("i-1")}
