"""Turns a series of moves into one plan, in which all their nodes go at once.

Each move was valid in its turn, but a rule may read otherwise once later moves' nodes are gone
too. So every pod is bound again under the plain rules, and the claims are written afresh.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tenon_model import labels
from tenon_model.move import MoveOptions, MovePlan
from tenon_model.node import NodeClaim
from tenon_model.plan import Placement, Plan
from tenon_model.pod import PodGroup
from tenon_model.prices import Prices
from tenon_model.requirement import equalities, from_expressions
from tenon_model.snapshot import Snapshot
from tenon_solver.bits import lowest
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.trial import hold_under, most_to_spend
from tenon_solver.draft.first_choices import choose_offers
from tenon_solver.draft.offer_selector import Buyer
from tenon_solver.draft.plan_draft import Board, Host, Run
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.output.claims import write_claims
from tenon_solver.output.lower_bound import lower_bound
from tenon_solver.search.insertion import insert_waiting
from tenon_solver.solve import node_names

_FIRST_CHOICE = (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE, labels.RESERVATION_ID)


class Outcome(NamedTuple):
    moves: list[MovePlan]
    claims: dict[str, NodeClaim]  # The first plan's, and the replacements that lasted.
    moved: dict[str, str]  # Each moved pod's last node.


def merged(moves: Sequence[MovePlan]) -> MovePlan:
    """One move, without the nodes that one of these launches and another gives up."""
    launched = {claim.name for move in moves for claim in move.replacements}
    given_up = {name for move in moves for name in move.nodes}
    return MovePlan(
        reason=moves[-1].reason,
        nodes=tuple(name for move in moves for name in move.nodes if name not in launched),
        replacements=tuple(
            c for move in moves for c in move.replacements if c.name not in given_up
        ),
        landings=(),
        evictions=sum(move.evictions for move in moves),
        savings_per_hour=sum(move.savings_per_hour for move in moves),
    )


def net_plan(
    snapshot: Snapshot, first: Plan, outcome: Outcome, options: MoveOptions
) -> tuple[Plan, list[MovePlan]] | set[str]:
    """The plan and its moves; or else the nodes to leave alone in another try."""
    if not outcome.moves:
        return first, []
    origin = {pod.pod: pod.node for pod in snapshot.running if pod.pod in outcome.moved}
    targets = {each.pod: each.node for each in first.placements} | outcome.moved
    board = _empty_board(snapshot, outcome, targets, options)
    hosts = {name: _host_for(board, claim) for name, claim in outcome.claims.items()}
    _bind(board, hosts, targets)
    insert_waiting(board, crowded=False)
    sound = choose_offers(board)
    seats = _seats(board, hosts, targets)
    if not sound or len(seats) < len(targets):
        return {origin[pod] for pod in origin if pod not in seats} or set(origin.values())
    accounts = _Accounts(snapshot, board, outcome.moves, hosts, options, origin)
    accounts.charge_extra_nodes({host: origin.get(pod) for pod, host in seats.items()})
    if losing := accounts.hold_to_savings():
        return losing
    claims = write_claims(board)
    names = node_names(board, claims)
    plan = replace(
        first,
        claims=list(claims.values()),
        placements=[Placement(pod, names[host]) for pod, host in seats.items()],
        lower_bound=lower_bound(board),
    )
    return plan, accounts.moves(claims)


def _empty_board(
    snapshot: Snapshot, outcome: Outcome, targets: dict[str, str], options: MoveOptions
) -> Board:
    gone = {name for move in outcome.moves for name in move.nodes}
    cluster = Cluster.of(replace(snapshot, nodes=[n for n in snapshot.nodes if n.name not in gone]))
    cluster.past_names = gone
    groups = [PodGroup(pod.shape, [pod.pod]) for pod in snapshot.running if pod.pod in targets]
    groups += [
        PodGroup(g.shape, [pod for pod in g.pods if pod in targets]) for g in snapshot.pending
    ]
    demand = Demand(cluster, groups, options.solve)
    return Board(demand, Buyer(demand.sites, options.solve, demand.pods))


def _host_for(board: Board, claim: NodeClaim) -> Host:
    sites = board.sites
    mask = sites.market.by_pool[claim.node_pool] & sites.meeting(
        from_expressions(claim.requirements)
    )
    chosen = {key: claim.labels[key] for key in _FIRST_CHOICE if key in claim.labels}
    return board.new_host(max(lowest(mask & sites.meeting(equalities(chosen))), 0), mask)


def _target(board: Board, hosts: dict[str, Host], node: str) -> Host:
    if node in hosts:
        return hosts[node]
    return board.host_at(board.sites.first_node + board.sites.cluster.members[node].slot)


def _bind(board: Board, hosts: dict[str, Host], targets: dict[str, str]) -> None:
    runs = [
        Run(pods, [_target(board, hosts, targets[pod]) for pod in pods.pods])
        for pods in board.demand.classes
    ]
    for pods, chosen in runs:
        for host in set(chosen):
            host.mask &= pods.profile.sites if host.key else host.mask
    board.adopt_in_any_order(runs)


def _seats(board: Board, hosts: dict[str, Host], targets: dict[str, str]) -> dict[str, Host]:
    """Each bound pod's host, in the order of binding. A pod keeps its target where it can."""
    wanting: dict[tuple[PodClass, Host], list[str]] = defaultdict(list)
    for pods in board.demand.classes:
        for pod in pods.pods:
            wanting[pods, _target(board, hosts, targets[pod])].append(pod)
    places = [(pods, host) for pods, chosen in (*board.runs, *board.last_runs) for host in chosen]
    named = [wanting[place].pop() if wanting[place] else None for place in places]
    spare: dict[PodClass, list[str]] = defaultdict(list)
    for (pods, _), names in wanting.items():
        spare[pods] += names
    return {pod or spare[pods].pop(): host for pod, (pods, host) in zip(named, places, strict=True)}


class _Accounts:
    """Which move pays for each new node, and whether every move still pays."""

    def __init__(
        self,
        snapshot: Snapshot,
        board: Board,
        moves: list[MovePlan],
        hosts: dict[str, Host],
        options: MoveOptions,
        origin: dict[str, str],
    ) -> None:
        self._board, self._moves = board, moves
        prices, nodes = Prices(snapshot.setup), {node.name: node for node in snapshot.nodes}
        evicted, opened = Counter(origin.values()), set(board.opened)
        self._known = set(hosts.values())
        self._freed = [sum(prices.of(nodes[name]) or 0.0 for name in m.nodes) for m in moves]
        self._evictions = [sum(evicted[name] for name in move.nodes) for move in moves]
        self._hosts = [
            [hosts[c.name] for c in m.replacements if hosts[c.name] in opened] for m in moves
        ]
        self._floor = options.min_savings_per_eviction

    def charge_extra_nodes(self, origins: dict[Host, str | None]) -> None:
        """A node that was opened to mend the plan falls to the move that one of its pods left."""
        move_of = {name: index for index, move in enumerate(self._moves) for name in move.nodes}
        for host in self._board.opened:
            if host not in self._known and (origin := origins[host]):
                self._hosts[move_of[origin]].append(host)

    def hold_to_savings(self) -> set[str]:
        """Returns the nodes of moves that no longer pay."""
        losing: set[str] = set()
        for index, move in enumerate(self._moves):
            if move.reason == "Underutilized":
                ceiling = most_to_spend(self._freed[index], self._evictions[index], self._floor)
                if not hold_under(self._board, self._hosts[index], ceiling):
                    losing.update(move.nodes)
        if not losing and not choose_offers(self._board):
            return {name for move in self._moves for name in move.nodes}
        return losing

    def moves(self, claims: dict[Host, NodeClaim]) -> list[MovePlan]:
        net = []
        for move, freed, evictions, hosts in zip(
            self._moves, self._freed, self._evictions, self._hosts, strict=True
        ):
            bought = tuple(claims[host] for host in hosts)
            savings = freed - sum(claim.price_per_hour for claim in bought)
            reason = "Empty" if move.reason == "Underutilized" and not evictions else move.reason
            net.append(MovePlan(reason, move.nodes, bought, (), evictions, savings))
        return net
