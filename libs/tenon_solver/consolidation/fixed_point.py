"""Makes move after move on a snapshot until none is worth making, and reports the net result.

This is the best case: every pod lands where it is planned, and a pod that several moves would take
is evicted once.
"""

import math
from typing import NamedTuple

from tenon_model import labels
from tenon_model.move import MoveOptions, MovePlan
from tenon_model.plan import Plan
from tenon_model.pod import Obstacle
from tenon_model.prices import Prices
from tenon_model.snapshot import Snapshot
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.dry_run import DryRun
from tenon_solver.consolidation.merge import NetPlan, net_plan
from tenon_solver.consolidation.search import MoveSearch
from tenon_solver.consolidation.snapshot_facts import SnapshotGuards
from tenon_solver.consolidation.trial import Trials
from tenon_solver.solve import solve

_WORK = {"fast": 5000, "normal": 12_000, "thorough": 200_000}
_WORK_A_POD = 5
_WELL_PAYING = 1.5
_WORTH_REDOING = 0.006  # The share of the bill that a move must save to redo earlier ones.
_RETRIES = 3
_CANNOT_MOVE_TOGETHER = Obstacle("PodHasNoPlace", "its pods cannot move together with the others")
_NOT_EXAMINED = Obstacle("NotExamined", "the search ran out of work; try --effort thorough")


class Settlement(NamedTuple):
    """What a cluster comes to once no move is left to make."""

    plan: Plan  # For the pending pods and the moved ones together.
    moves: list[MovePlan]  # Net of each other, and without their landings.
    kept: dict[str, Obstacle]
    current_per_hour: float


def settle(snapshot: Snapshot, options: MoveOptions, now: float | None = None) -> Settlement:
    """Places the pending pods, and then makes every move that the policy's guards allow."""
    first = solve(Cluster.of(snapshot), snapshot.pending, options.solve)
    prices, guards = Prices(snapshot.setup), SnapshotGuards(snapshot, now)
    in_pools = {node.name: node for node in snapshot.nodes if labels.POOL in node.labels}
    current = sum(prices.of(node) or 0.0 for node in in_pools.values())
    excluded: dict[str, Obstacle] = {}
    for _ in range(_RETRIES):
        trials = Trials(Cluster.of(snapshot), options, overlap=False)
        run = DryRun(snapshot, first, trials, guards, sorted(in_pools.keys() - excluded.keys()))
        _consolidate(run, _WORK[options.solve.effort] + _WORK_A_POD * len(snapshot.running))
        net = net_plan(snapshot, first, run.outcome(), options)
        if isinstance(net, NetPlan):
            break
        excluded |= dict.fromkeys(net.nodes, _CANNOT_MOVE_TOGETHER)
    else:
        net = NetPlan(first, [])
    gone = {name for move in net.moves for name in move.nodes}
    known = run.kept | excluded
    kept = {name: known.get(name, _NOT_EXAMINED) for name in sorted(in_pools.keys() - gone)}
    return Settlement(net.plan, net.moves, kept, current)


def _consolidate(run: DryRun, work: int) -> None:
    """Consolidates, then reconsiders the replacements: first those of moves that paid little."""
    _search_until_done(run, work, 0.0)
    moves = [each for each in run.moves if each.reason == "Underutilized"]
    if not moves:
        return
    usual = sum(each.savings_per_hour for each in moves) / sum(x.evictions for x in moves)
    prices, states = run.trials.prices, run.trials.cluster.nodes.values()
    worthwhile = _WORTH_REDOING * sum(prices.of(each.node) or 0 for each in states)
    for most in (usual * _WELL_PAYING, math.inf):
        more = [
            claim.name
            for move in run.moves
            if move.reason == "Underutilized" and move.savings_per_hour <= most * move.evictions
            for claim in move.replacements
        ]
        if run.reopen(more):
            _search_until_done(run, work // 4, worthwhile)


def _search_until_done(run: DryRun, work: int, min_savings: float) -> None:
    search = MoveSearch(run.trials, min_savings=min_savings)
    while work > 0 and (move := search.best(list(run.open), None, work)):
        work = search.work
        run.make(move)
    run.kept = search.kept | run.kept
