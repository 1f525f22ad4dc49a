"""Checks that a move which was planned earlier still fits the cluster."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from tenon_model.move import Landing
from tenon_model.node import NodeClaim
from tenon_model.quantity import NODES, ONE, Resources, add_to
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.movable import movable
from tenon_solver.offers.needs import needs
from tenon_solver.output.explain import obstacle_on


def why_move_does_not_fit(
    cluster: Cluster,
    nodes: Sequence[str],
    claims: Sequence[NodeClaim],
    landings: Sequence[Landing],
    *,
    is_stale: bool,
) -> str:
    """Says which pool limit or scheduling rule the move would break, or "" if it breaks none.

    This checks pod affinity and topology spread more strictly than the search does, and could
    refuse the same move for ever. So they are checked only if `is_stale`, which means that the
    cluster may have changed since the move was planned. The cluster is left as it was found.
    """
    if pool := _pool_over_its_limits(cluster, claims):
        return f"NodePool {pool} would be over its limits"
    with ExitStack() as undo:
        for name in nodes:
            undo.callback(cluster.put_node, node := cluster.nodes[name].node)
            cluster.put_node(replace(node, closed=True))
            for shape, count in movable(cluster.nodes[name]):
                cluster.remove_pods(name, shape, count)
                undo.callback(cluster.add_pods, name, shape, count)
        for claim in claims:
            cluster.put_node(claim.in_flight())
            undo.callback(cluster.drop_node, claim.name)
        for landing in landings:
            if why := _why_not_placed(cluster, landing):
                return why
            cluster.add_pods(landing.node, landing.shape, landing.count)
            undo.callback(cluster.remove_pods, landing.node, landing.shape, landing.count)
        if not is_stale:
            return ""
        return next(filter(None, (_why_not_last(cluster, each) for each in landings)), "")


def _why_not_last(cluster: Cluster, landing: Landing) -> str:
    """Says why one of the landing's pods could not be bound after all of the move's others."""
    shape = landing.shape
    if not (shape.rules.affinity or shape.rules.spreads):
        return ""
    cluster.remove_pods(landing.node, shape)
    obstacle = obstacle_on(cluster, shape, landing.node)
    cluster.add_pods(landing.node, shape)
    return obstacle.message if obstacle else ""


def _pool_over_its_limits(cluster: Cluster, claims: Sequence[NodeClaim]) -> str | None:
    more: dict[str, Resources] = defaultdict(dict)
    for claim in claims:
        add_to(more[claim.node_pool], claim.largest_capacity | {NODES: ONE}, 1)
    for pool in cluster.setup.pools:
        used = cluster.pool_usage[pool.name]
        for resource, amount in more[pool.name].items():
            if amount and used.get(resource, 0) + amount > pool.limits.get(resource, 2**63):
                return pool.name
    return None


def _why_not_placed(cluster: Cluster, landing: Landing) -> str:
    shape, state = landing.shape, cluster.nodes[landing.node]
    for resource, amount in needs(shape).items():
        if amount * landing.count > state.free(resource):
            return f"{landing.node} has too little {resource} left"
    # Affinities and spreads hold for the move as a whole, and not for its pods in any order.
    rules = replace(shape.rules, affinity=(), spreads=(), preferences=())
    alone = shape if rules == shape.rules else replace(shape, rules=rules).identified()
    obstacle = obstacle_on(cluster, alone, landing.node)
    return obstacle.message if obstacle else ""
