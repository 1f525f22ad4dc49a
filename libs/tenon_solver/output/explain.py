"""Says why a pod has no place, by putting every site through the filters that decided it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tenon_model.plan import SolveOptions
from tenon_model.pod import Obstacle, PodGroup, PodShape
from tenon_model.pool import NodePool
from tenon_model.quantity import format_quantity
from tenon_solver.bits import EVERYTHING, lowest, to_flags
from tenon_solver.cluster.state import Cluster
from tenon_solver.draft.offer_selector import OfferSelector
from tenon_solver.draft.plan_draft import PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.offers.table import launching_pools
from tenon_solver.rules.inter_pod import NEW_NODE, InterPodRule
from tenon_solver.rules.node_filters import Filter, node_filters
from tenon_solver.search.insertion import cells_of


def obstacle_on(cluster: Cluster, shape: PodShape, node: str) -> Obstacle | None:
    """What would stop kube-scheduler from binding one more such pod to the node now."""
    if shape.obstacle or node not in cluster.nodes:
        return shape.obstacle or Obstacle("NodeUnavailable", f"node {node} is not in the cluster")
    options = SolveOptions(preference_policy="Ignore")
    demand = Demand(cluster, [PodGroup(shape, [""])], options)
    draft = PlanDraft(demand, OfferSelector(demand.candidates, options, 1))
    candidate = 1 << (demand.candidates.first_node + cluster.nodes[node].row)
    return _stop(draft, list(_filters(draft, demand.classes[0])), candidate)[1]


def obstacle_for(draft: PlanDraft, pods: PodClass) -> Obstacle:
    """Names the pool or node that gets furthest through the filters, and what stops it there."""
    candidates = draft.candidates
    filters = list(_filters(draft, pods))
    pool_depth, pool = _stop(draft, filters, candidates.offers)
    node_depth, node = _stop(draft, filters, candidates.nodes)
    if not candidates.offers:
        pool = _nothing_on_offer(candidates.cluster)
    elif pool is None:
        pool = Obstacle("NotPlaced", "no order of binding was found that has a place for it")
    if node is None or (candidates.offers and pool_depth >= node_depth):
        return pool
    return Obstacle(node.reason, f"{node.message}; {pool.message}")


def _stop(draft: PlanDraft, filters: list[Filter], candidates: int) -> tuple[int, Obstacle | None]:
    """The first gate that none of the sites get through."""
    for depth, check in enumerate(filters if candidates else ()):
        if not candidates & check.passing:
            name, nearest = _nearest(
                draft, check.closest(candidates) if check.closest else candidates
            )
            reason = check.reason
            if reason == "NoInstanceTypeFits" and nearest & draft.candidates.nodes:
                reason = "NoNodeHasRoom"
            return depth, Obstacle(reason, f"{name}: {check.objection(nearest)}")
        candidates &= check.passing
    return len(filters), None


def _nearest(draft: PlanDraft, candidates: int) -> tuple[str, int]:
    offer_index = draft.candidates.offer_index
    for name, offers in offer_index.by_pool.items():
        if offers & candidates:
            return f"NodePool {name}", offers & candidates
    return (
        f"node {draft.candidates.state_at(lowest(candidates)).node.name}",
        candidates & -candidates,
    )


def _filters(draft: PlanDraft, pods: PodClass) -> Iterator[Filter]:
    candidates, selector = draft.candidates, draft.selector
    room = candidates.fitting(pods.size) | candidates.nodes_fitting(pods.size, draft.free)
    filters = [*node_filters(candidates, pods.profile.spec)]
    filters.append(
        Filter(
            room,
            "NoInstanceTypeFits",
            partial(_too_small, draft, pods),
            partial(_roomiest, draft, pods),
        )
    )
    for rule in pods.profile.rules:
        filters.append(
            Filter(rule.open_candidates(candidates), rule.reason, partial(_refusal, draft, rule))
        )
    filters.append(
        Filter(~candidates.sold_out, "SoldOut", lambda _: "every offering that fits is sold out")
    )
    limits = [
        Filter(~each.uses.at_least(max(room, 0) + 1), each.reason, partial(_constant, each.message))
        for each, room in zip(selector.limits.active, selector.limits.left, strict=True)
    ]
    filters += limits
    yield from filters
    left = unlimited = candidates.offers
    for check in filters:
        left &= check.passing
        unlimited &= EVERYTHING if check in limits else check.passing
    if not any(selector.choose(left & cell) for cell in cells_of(pods.profile, left)):
        varied = any(
            selector.meeting_min_values(cell) for cell in cells_of(pods.profile, unlimited)
        )
        limit = (
            next((each for each in limits if unlimited & ~each.passing), None) if varied else None
        )
        reason = limit.reason if limit else "MinValuesNotMet"
        yield Filter(candidates.nodes, reason, partial(_too_alike, draft, limit))


def _constant(message: str, _: int) -> str:
    return message


def _roomiest(draft: PlanDraft, pods: PodClass, refused: int) -> int:
    """The refused sites of the pool, or the one node, that comes closest to holding the pod."""
    candidates = draft.candidates
    room = np.concatenate([candidates.offer_room(), draft.free])
    shares = np.minimum(room / np.maximum(pods.size, 1e-9), 1)[:, np.array(pods.size) > 0]
    best = int(np.where(to_flags(refused, candidates.count), shares.sum(axis=1), -np.inf).argmax())
    is_offer = best < candidates.first_node
    return (
        refused & candidates.offer_index.by_pool[candidates.offer_index.pool_of(best).name]
        if is_offer
        else 1 << best
    )


def _too_small(draft: PlanDraft, pods: PodClass, refused: int) -> str:
    candidates = draft.candidates
    if refused & candidates.nodes:
        room, subject = draft.free[[lowest(refused) - candidates.first_node]], "it has {} free"
    else:
        room = candidates.offer_room()[to_flags(refused, candidates.first_node)]
        subject = "the most that a matching instance type has, after DaemonSets, is {}"
    for index, (resource, amount) in enumerate(zip(candidates.resources, pods.size, strict=True)):
        if amount > (most := max(int(room[:, index].max()), 0)):
            asked, had = format_quantity(amount, resource), format_quantity(most, resource)
            return f"the pod needs {asked} {resource}, but {subject.format(had)}"
        room = room[room[:, index] >= amount] if amount else room
    return "no instance type has room for its DaemonSets"


def _refusal(draft: PlanDraft, rule: InterPodRule, refused: int) -> str:
    candidate, topology = lowest(refused), rule.counts.topology
    domain = topology.domain_at(candidate)
    if domain is not None and topology.per_host and candidate < draft.candidates.first_node:
        domain = NEW_NODE
    if rule.admits(domain):
        return f"because of a DaemonSet, {rule.objection(domain)}"
    return rule.objection(domain)


def _too_alike(draft: PlanDraft, limit: Filter | None, refused: int) -> str:
    wanted = draft.selector.fallbacks.min_values[
        draft.candidates.offer_index.offers.pool_variant[lowest(refused)]
    ]
    asked = " and ".join(f"{least} of {key}" for key, least in wanted.items())
    if limit:
        return f"with the options that its minValues ask for, {limit.objection(refused)}"
    return f"its minValues ask for {asked}, and fewer are open to this pod"


def _nothing_on_offer(cluster: Cluster) -> Obstacle:
    if pools := launching_pools(cluster.setup):
        return Obstacle(
            "NoInstanceTypeFits", f"NodePool {pools[0].name}: {why_empty(cluster, pools[0])}"
        )
    return Obstacle("NoNodePool", "no NodePool can launch a node")


def why_empty(cluster: Cluster, pool: NodePool) -> str:
    """Why a pool has no offers."""
    catalog = cluster.setup.catalogs.get(pool.node_class)
    if catalog is None or not catalog.instance_types:
        return f"its node class {pool.node_class} is missing, not ready, or has no zone on offer"
    return "no instance type meets its requirements"
