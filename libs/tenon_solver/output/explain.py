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
from tenon_solver.draft.offer_selector import Buyer
from tenon_solver.draft.plan_draft import Board
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.offers.table import launching_pools
from tenon_solver.rules.inter_pod import FRESH, Rule
from tenon_solver.rules.node_filters import Gate, node_gates
from tenon_solver.search.insertion import cells_of


def obstacle_on(cluster: Cluster, shape: PodShape, node: str) -> Obstacle | None:
    """What would stop kube-scheduler from binding one more such pod to the node now."""
    if shape.obstacle or node not in cluster.members:
        return shape.obstacle or Obstacle("NodeUnavailable", f"node {node} is not in the cluster")
    options = SolveOptions(preference_policy="Ignore")
    demand = Demand(cluster, [PodGroup(shape, [""])], options)
    board = Board(demand, Buyer(demand.sites, options, 1))
    site = 1 << (demand.sites.first_node + cluster.members[node].slot)
    return _stop(board, list(_gates(board, demand.classes[0])), site)[1]


def obstacle_for(board: Board, pods: PodClass) -> Obstacle:
    """Names the pool or node that gets furthest through the filters, and what stops it there."""
    sites = board.sites
    gates = list(_gates(board, pods))
    pool_depth, pool = _stop(board, gates, sites.offers)
    node_depth, node = _stop(board, gates, sites.nodes)
    if not sites.offers:
        pool = _nothing_on_offer(sites.cluster)
    elif pool is None:
        pool = Obstacle("NotPlaced", "no order of binding was found that has a place for it")
    if node is None or (sites.offers and pool_depth >= node_depth):
        return pool
    return Obstacle(node.reason, f"{node.message}; {pool.message}")


def _stop(board: Board, gates: list[Gate], sites: int) -> tuple[int, Obstacle | None]:
    """The first gate that none of the sites get through."""
    for depth, gate in enumerate(gates if sites else ()):
        if not sites & gate.passing:
            name, nearest = _nearest(board, gate.closest(sites) if gate.closest else sites)
            reason = gate.reason
            if reason == "NoInstanceTypeFits" and nearest & board.sites.nodes:
                reason = "NoNodeHasRoom"
            return depth, Obstacle(reason, f"{name}: {gate.objection(nearest)}")
        sites &= gate.passing
    return len(gates), None


def _nearest(board: Board, sites: int) -> tuple[str, int]:
    market = board.sites.market
    for name, offers in market.by_pool.items():
        if offers & sites:
            return f"NodePool {name}", offers & sites
    return f"node {board.sites.member_at(lowest(sites)).node.name}", sites & -sites


def _gates(board: Board, pods: PodClass) -> Iterator[Gate]:
    sites, buyer = board.sites, board.buyer
    room = sites.holding(pods.size) | sites.nodes_holding(pods.size, board.free)
    gates = [*node_gates(sites, pods.profile.spec)]
    gates.append(
        Gate(
            room,
            "NoInstanceTypeFits",
            partial(_too_small, board, pods),
            partial(_roomiest, board, pods),
        )
    )
    for rule in pods.profile.rules:
        gates.append(Gate(rule.open_sites(sites), rule.reason, partial(_refusal, board, rule)))
    gates.append(Gate(~sites.sold_out, "SoldOut", lambda _: "every offering that fits is sold out"))
    limits = [
        Gate(~each.uses.at_least(max(room, 0) + 1), each.reason, partial(_constant, each.message))
        for each, room in zip(buyer.ledger.limits, buyer.ledger.left, strict=True)
    ]
    gates += limits
    yield from gates
    left = unlimited = sites.offers
    for gate in gates:
        left &= gate.passing
        unlimited &= EVERYTHING if gate in limits else gate.passing
    if not any(buyer.quote(left & cell) for cell in cells_of(pods.profile, left)):
        varied = any(buyer.varied_enough(cell) for cell in cells_of(pods.profile, unlimited))
        limit = (
            next((each for each in limits if unlimited & ~each.passing), None) if varied else None
        )
        reason = limit.reason if limit else "MinValuesNotMet"
        yield Gate(sites.nodes, reason, partial(_too_alike, board, limit))


def _constant(message: str, _: int) -> str:
    return message


def _roomiest(board: Board, pods: PodClass, refused: int) -> int:
    """The refused sites of the pool, or the one node, that comes closest to holding the pod."""
    sites = board.sites
    room = np.concatenate([sites.offer_room(), board.free])
    shares = np.minimum(room / np.maximum(pods.size, 1e-9), 1)[:, np.array(pods.size) > 0]
    best = int(np.where(to_flags(refused, sites.count), shares.sum(axis=1), -np.inf).argmax())
    is_offer = best < sites.first_node
    return (
        refused & sites.market.by_pool[sites.market.pool_of(best).name] if is_offer else 1 << best
    )


def _too_small(board: Board, pods: PodClass, refused: int) -> str:
    sites = board.sites
    if refused & sites.nodes:
        room, subject = board.free[[lowest(refused) - sites.first_node]], "it has {} free"
    else:
        room = sites.offer_room()[to_flags(refused, sites.first_node)]
        subject = "the most that a matching instance type has, after DaemonSets, is {}"
    for index, (resource, amount) in enumerate(zip(sites.resources, pods.size, strict=True)):
        if amount > (most := max(int(room[:, index].max()), 0)):
            asked, had = format_quantity(amount, resource), format_quantity(most, resource)
            return f"the pod needs {asked} {resource}, but {subject.format(had)}"
        room = room[room[:, index] >= amount] if amount else room
    return "no instance type has room for its DaemonSets"


def _refusal(board: Board, rule: Rule, refused: int) -> str:
    site, facet = lowest(refused), rule.tally.facet
    domain = facet.domain_at(site)
    if domain is not None and facet.per_host and site < board.sites.first_node:
        domain = FRESH
    if rule.admits(domain):
        return f"because of a DaemonSet, {rule.objection(domain)}"
    return rule.objection(domain)


def _too_alike(board: Board, limit: Gate | None, refused: int) -> str:
    wanted = board.buyer.fallbacks.min_values[board.sites.market.offers.line[lowest(refused)]]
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
