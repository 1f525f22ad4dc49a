from msgspec.structs import replace

from tenon_launcher.binding import ORDER_PATIENCE_SECONDS, bindable
from tenon_launcher.launch_requests import OverlaidCatalog
from tenon_launcher.sweeping import REMEMBER_SECONDS, compare
from tenon_model import labels
from tenon_model.catalog import Catalog, InstanceType, Offering, Zone
from tenon_model.launch import Choice, Exclusion, Instance
from tenon_model.node import NodeClaim
from tenon_model.pod import AffinityTerm, PodRules, PodSet, PodShape
from tenon_model.pool import NodeOverlay, NodePool
from tenon_model.requirement import Expression, equalities
from tenon_state.instances import Launch
from tests.support.views import commit, node_entry, pod_entry, view_of

POOL = NodePool("default")
NEAR_DB = PodRules(affinity=(AffinityTerm(PodSet(equalities({"app": "db"}), ("d",)), labels.ZONE),))
SHAPES = {
    "db": PodShape("d", {"app": "db"}).identified(),
    "web": PodShape("d", {"app": "web"}, rules=NEAR_DB).identified(),
    "other": PodShape("d", {"app": "other"}).identified(),
}


def bound_now(*plan, now=0.0):
    waiting = [pod_entry(app, "Planned", node, shape=SHAPES[app]) for app, node in plan]
    nodes = {"ready": node_entry("ready"), "late": node_entry("late", "Launched")}
    return [each.pod for each in bindable(waiting, nodes, {s.id: s for s in SHAPES.values()}, now)]


def test_a_pod_waits_for_earlier_pods_that_its_rules_count_and_for_no_others():
    assert bound_now(("db", "late"), ("web", "ready"), ("other", "ready")) == ["other"]
    assert bound_now(("other", "late"), ("db", "ready"), ("web", "ready")) == ["db", "web"]


def test_a_pod_waits_for_earlier_pods_whose_rules_count_it():
    assert bound_now(("web", "late"), ("db", "ready")) == []


def test_a_node_that_never_comes_does_not_hold_others_back_for_ever():
    assert bound_now(("db", "late"), ("web", "ready"), now=ORDER_PATIENCE_SECONDS) == ["web"]


def instance(name, claim, kind="small", zone="a"):
    return Instance(name, f"sim:///{name}", claim, kind, zone, "on-demand", 0.0)


def test_the_sweep_ends_only_instances_whose_claims_are_recorded_as_ended():
    view, now = view_of(POOL), 10 * REMEMBER_SECONDS
    commit(
        view.instances,
        Launch("live", "Ready", 0.0, instance_id="i-live"),
        Launch("launching", "Requested", 0.0),
        Launch("failed", "Failed", 0.0),
        Launch("lost", "Ready", 0.0, instance_id="i-lost"),
        Launch("unlisted", "Launched", now + 1, instance_id="i-unlisted"),
        Launch("old", "Terminated", 0.0, instance_id="i-old"),
    )
    listed = [instance(f"i-{claim}", claim) for claim in ("live", "launching", "failed", "unknown")]
    found = compare(view, listed, now)
    assert [each.id for each in found.strays] == ["i-failed"]
    assert [each.id for each in found.orphans] == ["i-unknown"]
    assert [each.claim for each in found.vanished] == ["lost"]
    assert found.forgettable == ["old"]


def kind(name, cpu, price, **own):
    offerings = [Offering(z, t, price) for z in "abc" for t in ("on-demand", "spot")]
    return InstanceType(name, {"cpu": cpu}, {"cpu": cpu - 1}, tuple(offerings), own)


KINDS = (kind("small", 2, 1.0, disk="yes"), kind("large", 4, 2.0), kind("cheap", 1, 0.5))
CATALOG = Catalog("r", tuple(Zone(z, f"id-{z}") for z in "abc"), KINDS)
CLAIM = NodeClaim(
    *("n", "default", "small", "b", "on-demand", 1.0),
    labels=labels.with_aliases({labels.ZONE: "b", labels.OS: "linux", "disk": "yes", "team": "x"}),
    capacity={"cpu": 2},
    allocatable={"cpu": 1},
    requested={},
    largest_capacity={"cpu": 4},
    highest_price=2.0,
    requirements=(
        Expression(labels.ZONE, "In", ("a", "b")),
        Expression(labels.CAPACITY_TYPE, "In", ("on-demand",)),
    ),
    instance_type_options=("small", "large"),
)


def test_a_request_has_the_first_choice_first_and_only_what_the_claim_allows():
    sold_out = {Exclusion("large", "a", "on-demand")}
    request = OverlaidCatalog(CATALOG, ()).request(CLAIM, POOL, sold_out, "token")
    assert request.choices == (
        Choice("small", "on-demand", ("b", "a")),
        Choice("large", "on-demand", ("b",)),
    )


def test_no_fallback_costs_more_than_the_claim_was_counted_at():
    request = OverlaidCatalog(CATALOG, ()).request(
        replace(CLAIM, highest_price=1.5), POOL, (), "token"
    )
    assert {each.instance_type for each in request.choices} == {"small"}


def test_a_fallback_has_its_own_labels_size_and_overlaid_price():
    menu = OverlaidCatalog(CATALOG, [NodeOverlay("discount", price_percent=-50)])
    node, price = menu.launched(CLAIM, instance("i-1", "n", "large", "a"))
    assert (price, node.capacity, node.allocatable) == (1.0, {"cpu": 4}, {"cpu": 3})
    assert "disk" not in node.labels
    assert node.labels["team"] == "x"
    assert node.labels[labels.ZONE_ID] == "id-a"
    assert node.labels["failure-domain.beta.kubernetes.io/zone"] == "a"
