"""Settles each new node's first choice, once its pods are known."""

from collections import Counter

from tenon_model import labels
from tenon_model.quantity import CPU
from tenon_solver.bits import lowest, members
from tenon_solver.draft.offer_selector import OfferChoice
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.offers.index import SPOT_NODES_TO_DIVERSIFY


def choose_offers(draft: PlanDraft) -> bool:
    """Gives every new node its best offer. Returns whether each one still has an offer."""
    for node in [each for each in draft.opened if not each.pods]:
        draft.close(node)
    nodes_in: Counter[str | None] = Counter()
    known: dict[int, list[tuple[str | None, OfferChoice]]] = {}
    for node in draft.opened:
        fitting = draft.fitting(node) & draft.selector.limits.affordable(node.usage)
        if fitting not in known:
            known[fitting] = _equal_choices(draft, fitting, node)
        if not known[fitting]:
            return False
        # Where zones cost the same, nodes take turns, so that an outage takes a part of the plan.
        zone, choice = min(known[fitting], key=lambda each: nodes_in[each[0]])
        nodes_in[zone] += 1
        draft.set_offer(node, choice)
    return True


def _equal_choices(
    draft: PlanDraft, fitting: int, node: DraftNode
) -> list[tuple[str | None, OfferChoice]]:
    """The best quote, and the same in other zones."""
    offer_index, selector = draft.candidates.offer_index, draft.selector
    if (best := selector.choose(fitting, node.usage)) is None:
        return []
    twins = members(fitting & offer_index.twins(best.offer) & selector.available)
    choices = (selector.choice_for(twin, fitting) for twin in twins)
    equal = [each for each in choices if each and each.usage == best.usage]
    return [(offer_index.value_at(labels.ZONE, each.offer), each) for each in equal]


def spread_spot(draft: PlanDraft) -> int:
    """Moves spot nodes out of any market that has too large a share of the spot CPUs.

    Returns the number of CPUs that is one market's share, or 0 if every market is within it.
    """
    offer_index, share = draft.candidates.offer_index, draft.demand.options.max_spot_share
    nodes = [node for node in draft.opened if offer_index.spot >> node.candidate & 1]
    if len(nodes) < SPOT_NODES_TO_DIVERSIFY or share >= 1:
        return 0
    cpus: list[int] = offer_index.capacity(CPU).tolist()
    stuck: set[DraftNode] = set()
    while True:
        by_market: Counter[int] = Counter()
        for node in nodes:
            by_market[offer_index.same_market(node.candidate)] += cpus[node.candidate]
        allowed = int(share * by_market.total())
        crowded, most = by_market.most_common(1)[0]
        if most <= allowed:
            return 0
        movable = [node for node in nodes if crowded >> node.candidate & 1 and node not in stuck]
        if not movable:
            return allowed
        stuck.update(_thin_out(draft, movable, by_market, allowed, cpus))


def _thin_out(
    draft: PlanDraft, nodes: list[DraftNode], by_market: Counter[int], allowed: int, cpus: list[int]
) -> list[DraftNode]:
    """Moves the hosts that cost least to move. Returns those that were tried."""
    offer_index, selector = draft.candidates.offer_index, draft.selector
    crowded = offer_index.same_market(nodes[0].candidate)

    def elsewhere(node: DraftNode) -> int:
        full = sum(
            bits for bits, used in by_market.items() if used + cpus[node.candidate] > allowed
        )
        tier = offer_index.tiers[offer_index.pool_of(node.candidate).weight]
        same_class = (
            offer_index.ordinary
            if offer_index.ordinary >> node.candidate & 1
            else offer_index.every
        )
        return (
            draft.fitting(node)
            & offer_index.spot
            & tier
            & same_class
            & selector.available
            & ~full
            & ~crowded
        )

    def surcharge(node: DraftNode) -> float:
        offers = elsewhere(node)
        extra = (
            offer_index.prices[lowest(offers)] - offer_index.prices[node.candidate]
            if offers
            else float("inf")
        )
        return extra / max(cpus[node.candidate], 1)

    tried = []
    for node in sorted(nodes, key=surcharge):
        if by_market[crowded] <= allowed:
            break
        tried.append(node)
        offers = elsewhere(node) & selector.limits.affordable(node.usage)
        fitting = draft.fitting(node) & selector.limits.affordable(node.usage)
        if offers and (choice := selector.choice_for(lowest(offers), fitting)):
            by_market[crowded] -= cpus[node.candidate]
            by_market[offer_index.same_market(choice.offer)] += cpus[choice.offer]
            draft.set_offer(node, choice)
    return tried
