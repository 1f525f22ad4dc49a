"""Rules that are added to the registry take effect, and the cache never confuses two pods."""

import pytest

from tenon_model.plan import SolveOptions
from tenon_model.pod import PodRules
from tenon_model.requirement import Requirement
from tenon_solver.cluster.state import Cluster
from tenon_solver.draft.pod_classes import Demand
from tenon_solver.rules import registry
from tenon_solver.rules.inter_pod_rule import InterPodRule, RuleCompiler
from tenon_solver.rules.node_rule import Filter, NodeRule
from tests.libs.solver.planning import (
    HOST,
    LADDER,
    ZONE,
    a_pool,
    claims_by,
    placed,
    plan,
    snapshot_of,
    some_pods,
    spread,
)
from tests.libs.solver.random_clusters import Maker


def candidates_of(snapshot):
    return Demand(Cluster.of(snapshot), snapshot.pending, SolveOptions()).candidates


@pytest.mark.parametrize("field", PodRules.__struct_fields__)
def test_the_cache_tells_pods_apart_by_any_field_that_a_rule_reads(field, monkeypatch):
    def refuse_if_set(candidates, value):
        yield Filter(0 if value else candidates.every, "Refused", str)

    monkeypatch.setattr(
        registry, "NODE_RULES", [NodeRule(lambda spec: getattr(spec, field), refuse_if_set)]
    )
    rules = registry.NodeRules(candidates_of(snapshot_of([a_pool(), *some_pods("web")], LADDER)))
    assert rules.passing(PodRules())
    assert not rules.passing(PodRules(**{field: ("set",)}))


@pytest.mark.parametrize("seed", range(20))
def test_a_cached_result_is_what_the_filters_would_give(seed):
    maker = Maker(seed)
    snapshot = snapshot_of(maker.objects(), maker.catalog)
    candidates = candidates_of(snapshot)
    shared = registry.NodeRules(candidates)
    for spec in (group.shape.rules for group in snapshot.pending):
        assert shared.passing(spec) == registry.NodeRules(candidates).passing(spec)


def test_a_new_node_rule_both_decides_and_explains(monkeypatch):
    def only_zone_b(candidates, _):
        yield Filter(candidates.where(Requirement.of(ZONE, "In", ["b"])), "NotB", lambda _: "no b")

    rules = [*registry.NODE_RULES, NodeRule(lambda spec: None, only_zone_b)]
    monkeypatch.setattr(registry, "NODE_RULES", rules)
    printed = plan(
        [a_pool(), *some_pods("web", 3), *some_pods("in-a", spec={"nodeSelector": {ZONE: "a"}})]
    )
    assert set(claims_by(printed, "zone")) == {"b"}
    assert [each["reason"] for each in printed["unschedulable"]] == ["NotB"]


def test_a_new_inter_pod_rule_is_enforced_though_the_packer_knows_nothing_of_it(monkeypatch):
    class TwoToANode(InterPodRule):
        reason = "TwoAlready"

        def admits(self, counts, domain):
            return counts[self.counted].get(domain, 0) < 2

        def objection(self, counts, domain):
            return "it has two"

    class Compiler(RuleCompiler):
        def own_rules(self, spec):
            for each in spec.spreads:
                hosts = self.candidates.topology(HOST)
                counted = self.selected.counted((each.pods,), hosts, terminating=True)
                yield TwoToANode(counted=counted)

    loose = {"topologySpreadConstraints": [spread(HOST, "web", skew=6)]}
    objects = [a_pool(), *some_pods("web", 6, "100m", spec=loose)]
    assert len(plan(objects)["nodeClaims"]) == 1
    monkeypatch.setattr(registry, "COMPILERS", [*registry.COMPILERS, Compiler])
    printed = plan(objects)
    assert (placed(printed)["web"], len(printed["nodeClaims"])) == (6, 3)
