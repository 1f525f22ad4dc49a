"""Proves a lower bound on the price of any new nodes that could take the placed pods.

It uses only what no plan can get around: sizes, required node rules, and the anti-affinity and host
ports that keep a pod from its own kind. It ignores spreads, preferences and limits, and assumes
that existing nodes and reservations are filled perfectly and cost nothing.
"""

import numpy as np

from tenon_solver.bits import EVERYTHING, BitSet, Bools, Floats, Ints, lowest, to_flags
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.limits import Limits
from tenon_solver.draft.plan_draft import PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.packing.columns import in_units, undominated
from tenon_solver.packing.cover import Cover
from tenon_solver.packing.problem import Problem
from tenon_solver.packing.whole_nodes import whole_node_bound
from tenon_solver.rules.counts import CountedPods

_WORTH_TIGHTENING = 1.01
_ROWS = 16
_UNAFFORDABLE = 1e9  # The price of a second copy of a node that exists.


def lower_bound(draft: PlanDraft) -> float:
    """Returns the lower bound for the draft's placed pods, in dollars an hour."""
    if not draft.opened:
        return 0.0
    paid = sum(draft.offer_index.prices[node.candidate] for node in draft.opened)
    return lower_bound_for(draft.demand, draft.placed(), draft.limits, paid)


def lower_bound_for(
    demand: Demand, pods: dict[PodClass, int], limits: Limits, paid: float
) -> float:
    """Returns the lower bound for that many pods of each class, given a fleet that costs `paid`."""
    candidates = demand.candidates
    given = np.ones(candidates.count)
    given[: candidates.first_node] = 0
    usable = candidates.every
    for limit in limits.active:
        if limit.reason == "ReservationUsedUp":
            given[: candidates.first_node] += limit.uses.amounts * limit.room
            usable &= EVERYTHING if limit.room else ~limit.uses.at_least(1)
    wanted = {
        each: (each.profile.candidates & usable, count) for each, count in pods.items() if count
    }
    if not wanted:
        return 0.0
    problem, kept, _ = _relaxation(demand, wanted, given > 0)
    cover = Cover(problem, problem.count)
    need = np.maximum(cover.demand - cover.supplied(given[kept]) * (1 + 1e-9), 0)
    price = np.where(given[kept] > 0, _UNAFFORDABLE, problem.cost)
    if not need.any() or (fleet := cover.solve(need, price)) is None:
        return 0.0
    bound = cover.bound(need, price)
    if bound > 0 and paid > bound * _WORTH_TIGHTENING:
        bound = max(bound, whole_node_bound(*cover.tightest(need, fleet, _ROWS), price, paid))
    return min(bound, paid)


def fair_prices(demand: Demand) -> Floats:
    """Returns, by class, what a pod adds to the price of an ideal fleet from its best tier."""
    candidates, offer_index = demand.candidates, demand.candidates.offer_index
    wanted = {}
    for each in demand.classes:
        offers = each.profile.candidates & candidates.fitting(each.size) & ~offer_index.reserved
        if offers:
            tier = offer_index.tier_of(lowest(offer_index.best_tier(offers)))
            wanted[each] = each.profile.candidates & tier & ~offer_index.reserved, len(each.pods)
    prices = np.zeros(len(demand.classes))
    if wanted:
        problem, _, item_of = _relaxation(demand, wanted, np.zeros(candidates.count, bool))
        cover = Cover(problem, problem.count)
        if cover.solve(cover.demand, problem.cost) is not None:
            prices[[each.index for each in wanted]] = cover.pod_prices()[item_of]
    return prices


def _relaxation(
    demand: Demand, wanted: dict[PodClass, tuple[BitSet, int]], free: Bools
) -> tuple[Problem, Ints, list[int]]:
    """Builds the relaxed problem from the candidates and the count of each class.

    It also returns each column's candidate and each class's item. `free` marks the candidates that
    cost nothing. There are only so many of those, so they never make another column unnecessary.
    """
    candidates, offer_index = demand.candidates, demand.candidates.offer_index
    counters: dict[CountedPods, int] = {}
    increments = {each: _one_a_node_counters(each, counters) for each in demand.profiles}
    items: dict[tuple[Size, int, tuple[int, ...]], int] = {}
    item_of = [
        items.setdefault((each.size, mask, increments[each.profile]), len(items))
        for each, (mask, _) in wanted.items()
    ]
    masks: dict[int, int] = {}
    mask_of = [masks.setdefault(mask, len(masks)) for _, mask, _ in items]
    admits = np.array([to_flags(mask, candidates.count) for mask in masks])
    count = np.bincount(item_of, [count for _, count in wanted.values()]).astype(np.int64)
    rooms = np.concatenate([candidates.offer_room(), candidates.free])
    size, room = in_units(np.array([size for size, _, _ in items], np.int64), rooms, count)
    useful = admits.any(axis=0) & (room >= size.min(axis=0)).all(axis=1)
    kept = np.flatnonzero(useful & ~free)
    price = np.concatenate([offer_index.offers.price, np.zeros(len(candidates.free))])
    if len(kept):
        kept = kept[undominated(room[kept], price[kept], admits[:, kept])]
    kept = np.concatenate([kept, np.flatnonzero(useful & free)])
    problem = Problem(
        size=size,
        count=count,
        increments=[increments for _, _, increments in items],
        caps=[1] * len(counters),
        allowed=admits[:, kept][mask_of],
        room=room[kept],
        cost=price[kept],
        uses=np.zeros((len(kept), 0), np.int64),
        left=np.zeros(0, np.int64),
    )
    return problem, kept, item_of


def _one_a_node_counters(profile: Profile, counters: dict[CountedPods, int]) -> tuple[int, ...]:
    """Returns a counter, capped at 1, for each rule that allows one such pod on a node."""
    return tuple(
        counters.setdefault(rule.counted, len(counters))
        for rule in profile.rules
        if rule.repels
        and rule.counted.exclusive
        and rule.counted in profile.counted_in
        and not profile.candidates & ~rule.counted.topology.scope
    )
