"""Makes move after move on a snapshot until none is worth making, and reports the net result."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tenon_model import labels
from tenon_model.move import Landing, MoveOptions, MovePlan
from tenon_model.node import NodeClaim
from tenon_model.plan import Plan
from tenon_model.pod import Obstacle, RunningPod
from tenon_model.prices import Prices
from tenon_model.snapshot import Snapshot
from tenon_policy.facts import NodeFacts
from tenon_policy.guards import voluntary_reasons
from tenon_policy.reasons import REPLACING, Reason
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.merge import NetPlan, Outcome, merged, net_plan
from tenon_solver.consolidation.movable import movable
from tenon_solver.consolidation.search import MoveSearch, replacing
from tenon_solver.consolidation.snapshot_facts import SnapshotGuards
from tenon_solver.consolidation.trial import Trials, land
from tenon_solver.solve import solve

_WORK = {"fast": 5000, "normal": 12_000, "thorough": 200_000}
_WORK_A_POD = 5
_WELL_PAYING = 1.5
_WORTH_A_SWEEP = 0.006  # The share of the bill that a move must save to redo earlier ones.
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
        run = _Run(snapshot, first, options, guards, sorted(in_pools.keys() - excluded.keys()))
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


class _Run:
    """Makes the moves on a copy of the cluster, and follows each pod through them."""

    def __init__(
        self,
        snapshot: Snapshot,
        first: Plan,
        options: MoveOptions,
        guards: SnapshotGuards,
        nodes: list[str],
    ) -> None:
        self.kept: dict[str, Obstacle] = {}
        self._cluster = cluster = Cluster.of(snapshot)
        self._trials = Trials(cluster, options, overlap=False)
        self._guards = guards
        self._open = dict.fromkeys(nodes)  # The nodes that a move may still take.
        self._claims = {claim.name: claim for claim in first.claims}
        self._moves: list[MovePlan] = []
        self._running = {pod.pod: pod for pod in snapshot.running if not pod.terminating}
        self._pods: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._moved: dict[str, str] = {}
        self._terminating: dict[str, list[RunningPod]] = defaultdict(list)
        for pod in (each for each in snapshot.running if each.terminating):
            self._terminating[pod.node].append(pod)
        for key, pod in sorted(self._running.items()):
            self._pods[pod.node][pod.shape.once_moved.id].append(key)
        shapes = {pod: group.shape for group in snapshot.pending for pod in group.pods}
        for each in first.placements:
            self._pods[each.node][shapes[each.pod].id].append(each.pod)
        landings = (Landing(each.node, shapes[each.pod], 1) for each in first.placements)
        land(cluster, first.claims, landings)
        self._use_reservations(first.claims)
        for reason in REPLACING:
            self._replace(reason)
        self._close_guarded(list(self._open))
        self._consolidate(_WORK[options.solve.effort] + _WORK_A_POD * len(snapshot.running))

    def outcome(self) -> Outcome:
        return Outcome(self._moves, self._claims, self._moved)

    def _use_reservations(self, claims: Iterable[NodeClaim]) -> None:
        used = Counter(self._cluster.reservations_used)
        used.update(filter(None, (claim.labels.get(labels.RESERVATION_ID) for claim in claims)))
        self._cluster.restrict((), used)

    def _facts(self, name: str) -> NodeFacts:
        """A replacement is taken to have started. Pods that are still pending protect nothing."""
        keys = (key for of_shape in self._pods[name].values() for key in of_shape)
        pods = [self._running[key] for key in keys if key in self._running]
        facts = self._guards.facts(self._cluster.nodes[name].node, pods + self._terminating[name])
        return facts._replace(is_ready=True) if name in self._claims else facts

    def _keep(self, obstacles: Mapping[str, Obstacle | None]) -> None:
        for name, obstacle in obstacles.items():
            if obstacle:
                self.kept[name] = obstacle
                del self._open[name]

    def _replace(self, reason: Reason) -> None:
        facts = {name: self._facts(name) for name in self._open}
        due = [name for name in facts if reason in voluntary_reasons(facts[name])]
        self._keep({name: self._guards.against_starting(facts[name], reason) for name in due})
        findings = replacing(self._trials, [name for name in due if name in self._open], reason)
        self._keep(findings.kept)
        if findings.move:
            self._make(findings.move)

    def _close_guarded(self, names: Iterable[str]) -> None:
        """Keeps those of these nodes that may not be consolidated, given the pods now on them."""
        for name in self._open.keys() & names:
            reason: Reason = "Underutilized" if movable(self._cluster.nodes[name]) else "Empty"
            self._keep({name: self._guards.against_starting(self._facts(name), reason)})

    def _consolidate(self, work: int) -> None:
        """Later sweeps may replace earlier replacements, those of the best-paying moves last."""
        self._sweep(work, 0.0)
        moves = [each for each in self._moves if each.reason == "Underutilized"]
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
                if move.reason == "Underutilized" and move.savings_per_hour <= most * move.evictions
                for claim in move.replacements
            }
            if more.keys() - self._open.keys():
                self._open |= more
                self._close_guarded(more)
                self._sweep(work // 4, worthwhile)

    def _sweep(self, work: int, least: float) -> None:
        search = MoveSearch(self._trials, least=least)
        while work > 0 and (move := search.best(list(self._open), None, work)):
            work = search.work
            self._make(move)
            self._close_guarded(each.node for each in move.landings)
        self.kept = search.kept | self.kept

    def _make(self, move: MovePlan) -> None:
        leaving: dict[str, list[str]] = defaultdict(list)
        for name in move.nodes:
            for shape, _ in movable(self._cluster.nodes[name]):
                leaving[shape.id] += self._pods[name].pop(shape.id)
            self._cluster.drop_node(name)
            self._cluster.past_names.add(name)
            self._open.pop(name, None)
            self._claims.pop(name, None)
        land(self._cluster, move.replacements, move.landings)
        self._use_reservations(move.replacements)
        for each in move.landings:
            pods = [leaving[each.shape.id].pop() for _ in range(each.count)]
            self._pods[each.node][each.shape.id] += pods
            self._moved |= dict.fromkeys(pods, each.node)
        self._claims |= {claim.name: claim for claim in move.replacements}
        undone = [
            each for each in self._moves if any(c.name in move.nodes for c in each.replacements)
        ]
        self._moves = [each for each in self._moves if each not in undone] + [
            merged([*undone, move])
        ]
