"""A proven floor on the price of any new nodes that hold the placed pods.

It uses only what no plan can get around: sizes, required node rules, and required anti-affinity
and host ports within one kind of pod. Pins, spreads, preferences and limits are left out, and the
existing nodes and reservations are taken to be filled perfectly, for nothing.
"""

import numpy as np

from tenon_solver.bits import EVERYTHING, Bools, Floats, Ints, to_flags
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.limits import Ledger
from tenon_solver.draft.plan_draft import Board
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.packing.columns import in_units, undominated
from tenon_solver.packing.cover import Cover
from tenon_solver.packing.problem import Problem
from tenon_solver.packing.whole_nodes import whole_node_floor
from tenon_solver.rules.inter_pod import Apart, Tally

_WORTH_TIGHTENING = 1.01
_ROWS = 16
_UNAFFORDABLE = 1e9  # The price of a second copy of a node that exists.


def lower_bound(board: Board) -> float:
    if not board.opened:
        return 0.0
    placed = {each: len(each.pods) - board.waiting[each] for each in board.demand.classes}
    paid = sum(board.sites.market.prices[host.site] for host in board.opened)
    return floor_under(board.demand, placed, board.buyer.ledger, paid)


def floor_under(demand: Demand, pods: dict[PodClass, int], ledger: Ledger, paid: float) -> float:
    """The floor for that many pods of each class, given a fleet that holds them for `paid`."""
    sites = demand.sites
    given = np.ones(sites.count)
    given[: sites.first_node] = 0
    usable = sites.every
    for limit in ledger.limits:
        if limit.reason == "ReservationUsedUp":
            given[: sites.first_node] += limit.uses.amounts * limit.room
            usable &= EVERYTHING if limit.room else ~limit.uses.at_least(1)
    wanted = {each: (each.profile.sites & usable, count) for each, count in pods.items() if count}
    if not wanted:
        return 0.0
    problem, kept, _ = _relaxation(demand, wanted, given > 0)
    cover = Cover(problem, problem.count)
    need = np.maximum(cover.demand - cover.supplied(given[kept]) * (1 + 1e-9), 0)
    price = np.where(given[kept] > 0, _UNAFFORDABLE, problem.cost)
    if not need.any() or (fleet := cover.solve(need, price)) is None:
        return 0.0
    floor = cover.floor(need, price)
    if floor > 0 and paid > floor * _WORTH_TIGHTENING:
        floor = max(floor, whole_node_floor(*cover.tightest(need, fleet, _ROWS), price, paid))
    return min(floor, paid)


def fair_prices(demand: Demand) -> Floats:
    """[class]: what one pod adds to the price of an ideal new fleet, in its heaviest pools."""
    sites, market = demand.sites, demand.sites.market
    wanted = {}
    for each in demand.classes:
        offers = each.profile.sites & sites.holding(each.size) & ~market.reserved
        if tier := next((bits for bits in market.tiers.values() if bits & offers), 0):
            wanted[each] = each.profile.sites & tier & ~market.reserved, len(each.pods)
    prices = np.zeros(len(demand.classes))
    if wanted:
        problem, _, item_of = _relaxation(demand, wanted, np.zeros(sites.count, bool))
        cover = Cover(problem, problem.count)
        if cover.solve(cover.demand, problem.cost) is not None:
            prices[[each.index for each in wanted]] = cover.pod_prices()[item_of]
    return prices


def _relaxation(
    demand: Demand, wanted: dict[PodClass, tuple[int, int]], free: Bools
) -> tuple[Problem, Ints, list[int]]:
    """From the sites and count of each class: a problem, each column's site, each class's item.

    `free` marks the sites that cost nothing and are few, so that they rule out no other.
    """
    sites, market = demand.sites, demand.sites.market
    counters: dict[Tally, int] = {}
    takes = {each: _loner_counters(each, counters) for each in demand.profiles}
    items: dict[tuple[Size, int, tuple[int, ...]], int] = {}
    item_of = [
        items.setdefault((each.size, mask, takes[each.profile]), len(items))
        for each, (mask, _) in wanted.items()
    ]
    masks: dict[int, int] = {}
    mask_of = [masks.setdefault(mask, len(masks)) for _, mask, _ in items]
    admits = np.array([to_flags(mask, sites.count) for mask in masks])
    count = np.bincount(item_of, [count for _, count in wanted.values()]).astype(np.int64)
    rooms = np.concatenate([sites.offer_room(), sites.free])
    size, room = in_units(np.array([size for size, _, _ in items], np.int64), rooms, count)
    useful = admits.any(axis=0) & (room >= size.min(axis=0)).all(axis=1)
    kept = np.flatnonzero(useful & ~free)
    price = np.concatenate([market.offers.price, np.zeros(len(sites.free))])
    if len(kept):
        kept = kept[undominated(room[kept], price[kept], admits[:, kept])]
    kept = np.concatenate([kept, np.flatnonzero(useful & free)])
    problem = Problem(
        size=size,
        count=count,
        takes=[takes for _, _, takes in items],
        caps=[1] * len(counters),
        allowed=admits[:, kept][mask_of],
        room=room[kept],
        cost=price[kept],
        uses=np.zeros((len(kept), 0), np.int64),
        left=np.zeros(0, np.int64),
    )
    return problem, kept, item_of


def _loner_counters(profile: Profile, counters: dict[Tally, int]) -> tuple[int, ...]:
    """One counter, capped at 1, for each rule under which no two such pods share a node."""
    return tuple(
        counters.setdefault(rule.tally, len(counters))
        for rule in profile.rules
        if isinstance(rule, Apart)
        and rule.tally.exclusive
        and rule.tally in profile.counted
        and not profile.sites & ~rule.tally.facet.scope
    )
