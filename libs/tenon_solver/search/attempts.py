"""Tries for price first. Only if that leaves pods waiting does it try other ways to place more."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_

from tenon_model.plan import SolveOptions
from tenon_model.pod import PodGroup, PodRules
from tenon_model.quantity import CPU
from tenon_solver.bits import from_flags
from tenon_solver.cluster.state import Cluster
from tenon_solver.draft.first_choices import choose_offers, spread_spot
from tenon_solver.draft.offer_selector import Buyer
from tenon_solver.draft.plan_draft import Board
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.rules.topology import REQUIRED
from tenon_solver.search.backtrack import placed_by_priority, rescue
from tenon_solver.search.fast_path import propose
from tenon_solver.search.insertion import insert_waiting

_RESCUED_PODS = 14
_RESCUE_STEPS = {"fast": 500, "normal": 4000, "thorough": 40_000}
_REINSERTIONS = 4
_PRIORITIES_TRIED = 3
_RESTORATIONS = 8
_PODS_TRIED_EVERY_WAY = 500


def best_attempt(cluster: Cluster, pending: Sequence[PodGroup], options: SolveOptions) -> Board:
    demand = Demand(cluster, pending, options)
    buyer = Buyer(demand.sites, options, demand.pods)
    best = _attempt(demand, buyer, crowded=False)
    if hopeful := _hopeful(best):
        most = placed_by_priority(best, all_of=hopeful)
        for remedy in (_for_the_most_pods, _higher_priorities_alone, _with_fewer_wishes):
            if placed_by_priority(best) < most:
                best = remedy(best, hopeful, pending)
        if placed_by_priority(best) < most and sum(most) <= _RESCUED_PODS:
            board = Board(demand, buyer)
            if rescue(board, hopeful, placed_by_priority(best), _RESCUE_STEPS[options.effort]):
                best = max(best, _finished(board, crowded=True), key=placed_by_priority)
        best = _finished(best.redone(), crowded=True)  # Attempts share their tallies and ledger.
    return _diversified(best)


def first_attempt(
    cluster: Cluster, pending: Sequence[PodGroup], options: SolveOptions, *, spot: bool
) -> Board:
    """For a caller that has no use for a plan unless it is cheap and places every pod."""
    demand = Demand(cluster, pending, options)
    buyer = Buyer(demand.sites, options, demand.pods, spot=spot)
    return _diversified(_attempt(demand, buyer, crowded=False))


def _attempt(
    demand: Demand, buyer: Buyer, *, crowded: bool, least_priority: float = -math.inf
) -> Board:
    board = Board(demand, buyer)
    propose(board, crowded=crowded, least_priority=least_priority)
    return _finished(board, crowded=crowded)


def _finished(board: Board, *, crowded: bool) -> Board:
    """Inserts what waits, and replays the plan for as long as its last changes could break it."""
    attempts = 0
    while True:
        before = [(host, host.mask) for host in board.opened]
        if attempts < _REINSERTIONS:
            insert_waiting(board, crowded=crowded)
        sound = choose_offers(board)
        # A spread that counts DaemonSet pods changes with every node that comes or goes.
        if sound and (not board.daemon_spreads or before == [(h, h.mask) for h in board.opened]):
            return board
        board, attempts = board.redone(), attempts + 1


def _hopeful(board: Board) -> list[PodClass]:
    """The classes that have a site with room for one pod, if any such pod still waits."""
    sites, ledger = board.sites, board.buyer.ledger
    buyable = board.buyer.on_sale & ledger.within([limit.room for limit in ledger.limits])

    def has_hope(pods: PodClass) -> bool:
        holders = board.buyer.varied_enough(pods.profile.sites & buyable & sites.holding(pods.size))
        return bool(holders or pods.profile.sites & sites.roomy(pods.size))

    if not any(count and has_hope(pods) for pods, count in board.waiting.items()):
        return []
    return list(filter(has_hope, board.demand.classes))


def _for_the_most_pods(best: Board, hopeful: list[PodClass], pending: Sequence[PodGroup]) -> Board:
    return max(best, _attempt(best.demand, best.buyer, crowded=True), key=placed_by_priority)


def _higher_priorities_alone(
    best: Board, hopeful: list[PodClass], pending: Sequence[PodGroup]
) -> Board:
    """Packs only down to the highest priority that is short. The others get what is left."""
    tried = {min(each.priority for each in hopeful)}
    while len(tried) <= _PRIORITIES_TRIED:
        short = {each.priority for each in hopeful if best.waiting[each]} - tried
        if not short:
            break
        tried.add(level := max(short))
        attempt = _attempt(best.demand, best.buyer, crowded=True, least_priority=level)
        best = max(best, attempt, key=placed_by_priority)
    return best


def _with_fewer_wishes(best: Board, hopeful: list[PodClass], pending: Sequence[PodGroup]) -> Board:
    """One pod's preference may be why another waits.

    If dropping them all places more pods, they are given back, heaviest first, while that lasts.
    """
    demand = best.demand
    is_small = demand.pods <= _PODS_TRIED_EVERY_WAY
    contested = reduce(or_, (each.profile.sites for each in hopeful if best.waiting[each]), 0)
    rivals = [each for each in demand.profiles if each.wishes and each.sites & contested]
    wishes = list(
        dict.fromkeys((wish.weight, each.spec) for each in rivals for wish in each.wishes)
    )
    wishes.sort(key=lambda each: -each[0])

    def keeping(lightest: dict[PodRules, int]) -> Board:
        fewer = Demand(demand.sites.cluster, pending, demand.options, lightest)
        ways = (False, True) if is_small else (True,)
        return max((_attempt(fewer, best.buyer, crowded=w) for w in ways), key=placed_by_priority)

    lightest = {spec: REQUIRED for _, spec in wishes}
    if not wishes or placed_by_priority(bare := keeping(lightest)) <= placed_by_priority(best):
        return best
    step = -(-len(wishes) // (_RESTORATIONS if is_small else _RESTORATIONS // 4))
    for start in range(0, len(wishes), step):
        more = lightest | {spec: weight for weight, spec in wishes[start : start + step]}
        if placed_by_priority(attempt := keeping(more)) >= placed_by_priority(bare):
            bare, lightest = attempt, more
    return bare


def _diversified(board: Board) -> Board:
    """A spot node that alone is over a market's share cannot move, so such nodes are not bought."""
    if not (share := spread_spot(board)):
        return board
    market, buyer, placed = board.sites.market, board.buyer, placed_by_priority(board)
    oversized = market.spot & from_flags(market.capacity(CPU) > share // 2)
    if not any(oversized >> host.site & 1 for host in board.opened):
        return board
    on_sale = buyer.on_sale
    buyer.on_sale &= ~oversized
    smaller = _attempt(board.demand, buyer, crowded=False)
    if placed_by_priority(smaller) >= placed and not spread_spot(smaller):
        return smaller
    buyer.on_sale = on_sale
    board = _finished(board.redone(), crowded=False)
    spread_spot(board)
    return board
