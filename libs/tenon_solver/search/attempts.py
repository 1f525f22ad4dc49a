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
from tenon_solver.draft.offer_selector import OfferSelector
from tenon_solver.draft.plan_draft import PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.rules.topology import REQUIRED
from tenon_solver.search.backtrack import backtrack, placed_by_priority
from tenon_solver.search.fast_path import fill_by_packing
from tenon_solver.search.insertion import insert_waiting

_MOST_PODS_TO_BACKTRACK = 14
_BACKTRACKING_STEPS = {"fast": 500, "normal": 4000, "thorough": 40_000}
_REINSERTIONS = 4
_PRIORITIES_TRIED = 3
_RESTORATIONS = 8
_PODS_TRIED_EVERY_WAY = 500


def best_attempt(cluster: Cluster, pending: Sequence[PodGroup], options: SolveOptions) -> PlanDraft:
    demand = Demand(cluster, pending, options)
    selector = OfferSelector(demand.candidates, options, demand.pods)
    best = _attempt(demand, selector, maximize_pods=False)
    if placeable := _placeable(best):
        most = placed_by_priority(best, all_of=placeable)
        for remedy in (_for_the_most_pods, _higher_priorities_alone, _with_fewer_preferences):
            if placed_by_priority(best) < most:
                best = remedy(best, placeable, pending)
        if placed_by_priority(best) < most and sum(most) <= _MOST_PODS_TO_BACKTRACK:
            draft = PlanDraft(demand, selector)
            if backtrack(
                draft, placeable, placed_by_priority(best), _BACKTRACKING_STEPS[options.effort]
            ):
                best = max(best, _finished(draft, maximize_pods=True), key=placed_by_priority)
        best = _finished(
            best.replayed(), maximize_pods=True
        )  # Attempts share their tallies and ledger.
    return _diversified(best)


def first_attempt(
    cluster: Cluster, pending: Sequence[PodGroup], options: SolveOptions, *, spot: bool
) -> PlanDraft:
    """For a caller that has no use for a plan unless it is cheap and places every pod."""
    demand = Demand(cluster, pending, options)
    selector = OfferSelector(demand.candidates, options, demand.pods, spot=spot)
    return _diversified(_attempt(demand, selector, maximize_pods=False))


def _attempt(
    demand: Demand,
    selector: OfferSelector,
    *,
    maximize_pods: bool,
    least_priority: float = -math.inf,
) -> PlanDraft:
    draft = PlanDraft(demand, selector)
    fill_by_packing(draft, maximize_pods=maximize_pods, least_priority=least_priority)
    return _finished(draft, maximize_pods=maximize_pods)


def _finished(draft: PlanDraft, *, maximize_pods: bool) -> PlanDraft:
    """Inserts what waits, and replays the plan for as long as its last changes could break it."""
    attempts = 0
    while True:
        before = [(node, node.mask) for node in draft.opened]
        if attempts < _REINSERTIONS:
            insert_waiting(draft, maximize_pods=maximize_pods)
        sound = choose_offers(draft)
        # A spread that counts DaemonSet pods changes with every node that comes or goes.
        if sound and (not draft.daemon_spreads or before == [(h, h.mask) for h in draft.opened]):
            return draft
        draft, attempts = draft.replayed(), attempts + 1


def _placeable(draft: PlanDraft) -> list[PodClass]:
    """The classes that have a site with room for one pod, if any such pod still waits."""
    candidates, limits = draft.candidates, draft.selector.limits
    buyable = draft.selector.available & limits.within([limit.room for limit in limits.active])

    def is_placeable(pods: PodClass) -> bool:
        fitting = draft.selector.meeting_min_values(
            pods.profile.candidates & buyable & candidates.fitting(pods.size)
        )
        return bool(fitting or pods.profile.candidates & candidates.nodes_with_room(pods.size))

    if not any(count and is_placeable(pods) for pods, count in draft.waiting.items()):
        return []
    return list(filter(is_placeable, draft.demand.classes))


def _for_the_most_pods(
    best: PlanDraft, placeable: list[PodClass], pending: Sequence[PodGroup]
) -> PlanDraft:
    return max(
        best, _attempt(best.demand, best.selector, maximize_pods=True), key=placed_by_priority
    )


def _higher_priorities_alone(
    best: PlanDraft, placeable: list[PodClass], pending: Sequence[PodGroup]
) -> PlanDraft:
    """Packs only down to the highest priority that is short. The others get what is left."""
    tried = {min(each.priority for each in placeable)}
    while len(tried) <= _PRIORITIES_TRIED:
        short = {each.priority for each in placeable if best.waiting[each]} - tried
        if not short:
            break
        tried.add(level := max(short))
        attempt = _attempt(best.demand, best.selector, maximize_pods=True, least_priority=level)
        best = max(best, attempt, key=placed_by_priority)
    return best


def _with_fewer_preferences(
    best: PlanDraft, placeable: list[PodClass], pending: Sequence[PodGroup]
) -> PlanDraft:
    """One pod's preference may be why another waits.

    If dropping them all places more pods, they are given back, heaviest first, while that lasts.
    """
    demand = best.demand
    is_small = demand.pods <= _PODS_TRIED_EVERY_WAY
    contested = reduce(
        or_, (each.profile.candidates for each in placeable if best.waiting[each]), 0
    )
    rivals = [each for each in demand.profiles if each.preferences and each.candidates & contested]
    preferences = list(
        dict.fromkeys(
            (preference.weight, each.spec) for each in rivals for preference in each.preferences
        )
    )
    preferences.sort(key=lambda each: -each[0])

    def keeping(lightest: dict[PodRules, int]) -> PlanDraft:
        fewer = Demand(demand.candidates.cluster, pending, demand.options, lightest)
        ways = (False, True) if is_small else (True,)
        return max(
            (_attempt(fewer, best.selector, maximize_pods=w) for w in ways), key=placed_by_priority
        )

    lightest = {spec: REQUIRED for _, spec in preferences}
    if not preferences or placed_by_priority(bare := keeping(lightest)) <= placed_by_priority(best):
        return best
    step = -(-len(preferences) // (_RESTORATIONS if is_small else _RESTORATIONS // 4))
    for start in range(0, len(preferences), step):
        more = lightest | {spec: weight for weight, spec in preferences[start : start + step]}
        if placed_by_priority(attempt := keeping(more)) >= placed_by_priority(bare):
            bare, lightest = attempt, more
    return bare


def _diversified(draft: PlanDraft) -> PlanDraft:
    """A spot node that alone is over a market's share cannot move, so such nodes are not bought."""
    if not (share := spread_spot(draft)):
        return draft
    offer_index, selector, placed = (
        draft.candidates.offer_index,
        draft.selector,
        placed_by_priority(draft),
    )
    oversized = offer_index.spot & from_flags(offer_index.capacity(CPU) > share // 2)
    if not any(oversized >> node.candidate & 1 for node in draft.opened):
        return draft
    available = selector.available
    selector.available &= ~oversized
    smaller = _attempt(draft.demand, selector, maximize_pods=False)
    if placed_by_priority(smaller) >= placed and not spread_spot(smaller):
        return smaller
    selector.available = available
    draft = _finished(draft.replayed(), maximize_pods=False)
    spread_spot(draft)
    return draft
