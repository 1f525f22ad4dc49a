"""The solver's entry point: from a cluster and its pending pods to a plan."""

from collections.abc import Iterator, Sequence
from itertools import islice

from tenon_model.node import NodeClaim
from tenon_model.plan import Event, Placement, Plan, SolveOptions, Unschedulable
from tenon_model.pod import PodGroup
from tenon_solver.bound.lower_bound import lower_bound
from tenon_solver.cluster.state import Cluster
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.draft.pod_classes import PodClass
from tenon_solver.offers.table import launching_pools
from tenon_solver.output.claims import write_claims
from tenon_solver.output.explain import obstacle_for, why_empty
from tenon_solver.search.attempts import best_attempt

_FILTERED_OUT = "NodePool requirements filtered out all compatible available instance types"


def solve(cluster: Cluster, pending: Sequence[PodGroup], options: SolveOptions) -> Plan:
    """Plans the pending pods. The same input gives the same plan. The cluster is not changed."""
    draft = best_attempt(cluster, [each for each in pending if not each.shape.obstacle], options)
    claims = write_claims(draft)
    placements, unplaced = placements_of(draft, claims)
    obstacles = [(each.pods, each.shape.obstacle) for each in pending if each.shape.obstacle]
    obstacles += [(names, obstacle_for(draft, pods)) for pods, names in unplaced.items()]
    unschedulable = [
        Unschedulable(pod, obstacle.reason, obstacle.message)
        for pods, obstacle in obstacles
        for pod in pods
    ]
    return Plan(
        claims=list(claims.values()),
        placements=placements,
        unschedulable=sorted(unschedulable, key=lambda each: each.pod),
        events=list(_pool_events(draft)),
        lower_bound=lower_bound(draft),
    )


def placements_of(
    draft: PlanDraft, claims: dict[DraftNode, NodeClaim]
) -> tuple[list[Placement], dict[PodClass, list[str]]]:
    """Gives the pods their names back.

    It returns the placements in the order of binding, and each class's pods that still wait.
    """
    names = node_names(draft, claims)
    unnamed = [iter(each.pods) for each in draft.demand.classes]
    placements: list[Placement] = []
    for pods, nodes in (*draft.runs, *draft.last_runs):
        node_of_each = map(names.__getitem__, nodes)
        placements += map(Placement, islice(unnamed[pods.index], len(nodes)), node_of_each)
    return placements, {pods: list(unnamed[pods.index]) for pods, n in draft.waiting.items() if n}


def node_names(draft: PlanDraft, claims: dict[DraftNode, NodeClaim]) -> dict[DraftNode, str]:
    existing = {
        node: draft.candidates.state_at(candidate).node.name
        for candidate, node in draft.existing.items()
    }
    return existing | {node: claim.name for node, claim in claims.items()}


def _pool_events(draft: PlanDraft) -> Iterator[Event]:
    """Yields an event for each pool that can launch nothing."""
    cluster, offer_index = draft.cluster, draft.offer_index
    for pool in launching_pools(cluster.setup):
        offers = offer_index.by_pool.get(pool.name, 0)
        if not offers:
            message = f"{_FILTERED_OUT}: {why_empty(cluster, pool)}"
            yield Event("NodePool", pool.name, "NoCompatibleInstanceTypes", message)
        elif not draft.selector.meeting_min_values(offers):
            message = f"{_FILTERED_OUT} due to minValues incompatibility"
            yield Event("NodePool", pool.name, "NoCompatibleInstanceTypes", message)
