"""Makes move after move on a snapshot until none is worth making, and reports the net result."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tenon_model import labels
from tenon_model.drift import drift
from tenon_model.move import Landing, MoveOptions, MovePlan
from tenon_model.node import NodeClaim
from tenon_model.plan import Plan
from tenon_model.pod import Obstacle
from tenon_model.prices import Prices
from tenon_model.snapshot import Snapshot
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.guards import guarded
from tenon_solver.consolidation.merge import Outcome, merged, net_plan
from tenon_solver.consolidation.movable import movable
from tenon_solver.consolidation.search import MoveSearch, replacing
from tenon_solver.consolidation.trial import Trials, land
from tenon_solver.solve import solve

_WORK = {"fast": 5000, "normal": 12_000, "thorough": 200_000}
_WORK_A_POD = 5
_WELL_PAYING = 1.5
_WORTH_A_SWEEP = 0.006  # The share of the bill that a move must save to redo earlier ones.
_RETRIES = 3


class Settlement(NamedTuple):
    plan: Plan  # For the pending pods and the moved ones together.
    moves: list[MovePlan]  # Net of each other, and without their landings.
    kept: dict[str, Obstacle]
    current_per_hour: float


def settle(snapshot: Snapshot, options: MoveOptions, now: float | None = None) -> Settlement:
    """Pending pods are placed first. Budgets and timers are set aside."""
    first = solve(Cluster.of(snapshot), snapshot.pending, options.solve)
    prices, pinned = Prices(snapshot.setup), guarded(snapshot, now)
    in_pools = {node.name: node for node in snapshot.nodes if labels.POOL in node.labels}
    current = sum(prices.of(node) or 0.0 for node in in_pools.values())
    for _ in range(_RETRIES):
        run = _Run(snapshot, first, options, [name for name in in_pools if name not in pinned])
        net = net_plan(snapshot, first, run.outcome(), options)
        if not isinstance(net, set):
            break
        pinned |= dict.fromkeys(
            net, Obstacle("PodHasNoPlace", "its pods cannot move together with the others")
        )
    else:
        net = first, []
    plan, moves = net
    gone = {name for move in moves for name in move.nodes}
    unexamined = Obstacle("NotExamined", "the search ran out of work; try --effort thorough")
    kept = {
        n: pinned.get(n) or run.kept.get(n, unexamined) for n in sorted(in_pools) if n not in gone
    }
    return Settlement(plan, moves, kept, current)


class _Run:
    """Follows each pod and each replacement through the moves."""

    def __init__(
        self, snapshot: Snapshot, first: Plan, options: MoveOptions, nodes: list[str]
    ) -> None:
        self.kept: dict[str, Obstacle] = {}
        self._cluster = cluster = Cluster.of(snapshot)
        self._trials = Trials(cluster, options, overlap=False)
        self._open = dict.fromkeys(sorted(nodes))
        self._claims = {claim.name: claim for claim in first.claims}
        self._moves: list[MovePlan] = []
        self._pods: dict[tuple[str, str], list[str]] = defaultdict(list)  # By node and shape.
        self._moved: dict[str, str] = {}
        for pod in sorted(snapshot.running, key=lambda each: each.pod):
            if not pod.terminating:
                self._pods[pod.node, pod.shape.id].append(pod.pod)
        shapes = {pod: group.shape for group in snapshot.pending for pod in group.pods}
        for each in first.placements:
            self._pods[each.node, shapes[each.pod].id].append(each.pod)
        landings = tuple(Landing(each.node, shapes[each.pod], 1) for each in first.placements)
        land(cluster, MovePlan("Empty", (), tuple(first.claims), landings, 0, 0.0))
        self._draw(first.claims)
        self._replace_drifted()
        self._consolidate(_WORK[options.solve.effort] + _WORK_A_POD * len(snapshot.running))

    def outcome(self) -> Outcome:
        return Outcome(self._moves, self._claims, self._moved)

    def _draw(self, claims: Iterable[NodeClaim]) -> None:
        drawn = Counter(self._cluster.reservations_used)
        drawn.update(filter(None, (claim.labels.get(labels.RESERVATION_ID) for claim in claims)))
        self._cluster.restrict((), drawn)

    def _replace_drifted(self) -> None:
        nodes = {name: self._cluster.nodes[name].node for name in self._open}
        pools = {
            name: self._trials.prices.pools[n.labels[labels.POOL]] for name, n in nodes.items()
        }
        findings = replacing(self._trials, [n for n in nodes if drift(nodes[n], pools[n])])
        self.kept |= findings.kept
        never = Obstacle("ConsolidationDisabled", "its pool has consolidateAfter: Never")
        self.kept |= {n: never for n, pool in pools.items() if pool.consolidate_after is None}
        self._open = {name: None for name in self._open if name not in self.kept}
        if findings.move:
            self._make(findings.move)

    def _consolidate(self, work: int) -> None:
        """Later sweeps may give up earlier replacements, those of the best-paying moves last."""
        self._sweep(work, 0.0)
        moves = [each for each in self._moves if each.reason != "Drifted" and each.evictions]
        if not moves:
            return
        usual = sum(each.savings_per_hour for each in moves) / sum(x.evictions for x in moves)
        prices = self._trials.prices
        worthwhile = _WORTH_A_SWEEP * sum(
            prices.of(x.node) or 0 for x in self._cluster.nodes.values()
        )
        for most in (usual * _WELL_PAYING, math.inf):
            more = {
                claim.name: None
                for move in self._moves
                if move.reason != "Drifted" and move.savings_per_hour <= most * move.evictions
                for claim in move.replacements
            }
            if more.keys() - self._open.keys():
                self._open |= more
                self._sweep(work // 4, worthwhile)

    def _sweep(self, work: int, least: float) -> None:
        search = MoveSearch(self._trials, least=least)
        while work > 0 and (move := search.best(list(self._open), None, work)):
            work = search.work
            self._make(move)
        self.kept = search.kept | self.kept

    def _make(self, move: MovePlan) -> None:
        leaving: dict[str, list[str]] = defaultdict(list)
        for name in move.nodes:
            for shape, _ in movable(self._cluster.nodes[name]):
                leaving[shape.id] += self._pods.pop((name, shape.id))
            self._cluster.drop_node(name)
            self._cluster.past_names.add(name)
            self._open.pop(name, None)
            self._claims.pop(name, None)
        land(self._cluster, move)
        self._draw(move.replacements)
        for each in move.landings:
            pods = [leaving[each.shape.id].pop() for _ in range(each.count)]
            self._pods[each.node, each.shape.id] += pods
            self._moved |= dict.fromkeys(pods, each.node)
        self._claims |= {claim.name: claim for claim in move.replacements}
        undone = [
            each for each in self._moves if any(c.name in move.nodes for c in each.replacements)
        ]
        self._moves = [each for each in self._moves if each not in undone] + [
            merged([*undone, move])
        ]
