"""Drafts of the same pods are independent of each other."""

import pytest

from tenon_model.plan import SolveOptions
from tenon_solver.cluster.state import Cluster
from tenon_solver.draft.plan_draft import PlanDraft
from tenon_solver.output.claims import write_claims
from tenon_solver.output.explain import obstacle_for
from tenon_solver.search.attempts import best_attempt
from tenon_solver.search.insertion import Inserter
from tests.libs.solver.planning import snapshot_of
from tests.libs.solver.random_clusters import Maker


@pytest.mark.parametrize("seed", range(30))
def test_a_second_draft_changes_nothing_of_the_first(seed):
    maker = Maker(seed)
    snapshot = snapshot_of(maker.objects(), maker.catalog)
    first = best_attempt(Cluster.of(snapshot), snapshot.pending, SolveOptions(effort="fast"))

    def written():
        return write_claims(first), [obstacle_for(first, pods) for pods in first.demand.classes]

    before = written()
    second = PlanDraft(first.demand, first.selector)
    for pods in second.demand.classes[:1]:
        Inserter(second, pods, set(), maximize_pods=True).place_all()
    assert written() == before
