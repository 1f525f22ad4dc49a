"""What disruption and the arbiter ask of a mirrored cluster. Only worker processes import this."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from tenon_model.move import Findings, Landing, MoveOptions
from tenon_model.node import Node, NodeClaim
from tenon_model.quantity import NODES, ONE, Resources, add_to
from tenon_runtime.mirrored import MirroredCluster
from tenon_solver.consolidation.movable import movable
from tenon_solver.consolidation.search import best_move, replacing_move
from tenon_solver.offers.needs import needs
from tenon_solver.output.explain import obstacle_on
from tenon_state.mirror import Changes


class PlanningCluster(MirroredCluster):
    """The disruption service's."""

    def update(self, changes: Changes) -> None:
        super().update(replace(changes, nodes=[_closed_until_launched(n) for n in changes.nodes]))

    def best_move(
        self,
        nodes: Collection[str],
        allowed: Mapping[str, int],
        options: MoveOptions,
        looked_at: Collection[str],
    ) -> Findings:
        return best_move(self.cluster, nodes, allowed, options, looked_at)

    def replacing_move(self, nodes: Sequence[str], options: MoveOptions) -> Findings:
        return replacing_move(self.cluster, nodes, options)


def _closed_until_launched(node: Node) -> Node:
    """A claim may yet be launched as a fallback, which has less room to spare."""
    return node if node.initialized or node.provider_id else replace(node, closed=True)


class JudgingCluster(MirroredCluster):
    """The scheduler's."""

    def objection(
        self,
        nodes: Sequence[str],
        claims: Sequence[NodeClaim],
        landings: Sequence[Landing],
        is_dated: bool,
    ) -> str:
        """Why a move no longer fits within the limits, or its pods where it would put them.

        Affinities and spreads are checked more strictly than they were solved. So that no move is
        refused for ever, that is only done if the cluster may have changed since: `is_dated`.
        """
        if pool := self._over_its_limit(claims):
            return f"NodePool {pool} would be over its limits"
        cluster = self.cluster
        with ExitStack() as undo:
            for name in nodes:
                undo.callback(cluster.put_node, node := cluster.members[name].node)
                cluster.put_node(replace(node, closed=True))
                for shape, count in movable(cluster.members[name]):
                    cluster.remove_pods(name, shape, count)
                    undo.callback(cluster.add_pods, name, shape, count)
            for claim in claims:
                cluster.put_node(claim.in_flight())
                undo.callback(cluster.drop_node, claim.name)
            for landing in landings:
                if why := self._against(landing):
                    return why
                cluster.add_pods(landing.node, landing.shape, landing.count)
                undo.callback(cluster.remove_pods, landing.node, landing.shape, landing.count)
            return next(filter(None, map(self._against_the_last, landings)), "") if is_dated else ""

    def _against_the_last(self, landing: Landing) -> str:
        """Why one of these pods could not be bound if all the move's others already were."""
        cluster, shape = self.cluster, landing.shape
        if not (shape.rules.affinity or shape.rules.spreads):
            return ""
        cluster.remove_pods(landing.node, shape)
        obstacle = obstacle_on(cluster, shape, landing.node)
        cluster.add_pods(landing.node, shape)
        return obstacle.message if obstacle else ""

    def _over_its_limit(self, claims: Sequence[NodeClaim]) -> str | None:
        more: dict[str, Resources] = defaultdict(dict)
        for claim in claims:
            add_to(more[claim.node_pool], claim.largest_capacity | {NODES: ONE}, 1)
        for pool in self.cluster.setup.pools:
            used = self.cluster.pool_usage[pool.name]
            for resource, amount in more[pool.name].items():
                if amount and used.get(resource, 0) + amount > pool.limits.get(resource, 2**63):
                    return pool.name
        return None

    def _against(self, landing: Landing) -> str:
        shape, member = landing.shape, self.cluster.members[landing.node]
        for resource, amount in needs(shape).items():
            if amount * landing.count > member.free(resource):
                return f"{landing.node} has too little {resource} left"
        # Affinities and spreads hold for the move as a whole, and not for its pods in any order.
        rules = replace(shape.rules, affinity=(), spreads=(), preferences=())
        alone = shape if rules == shape.rules else replace(shape, rules=rules).identified()
        obstacle = obstacle_on(self.cluster, alone, landing.node)
        return obstacle.message if obstacle else ""
