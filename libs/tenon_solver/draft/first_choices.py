"""Chooses the offer that each new node tries first, once its pods are known."""

from collections import Counter
from math import inf

from msgspec.structs import replace

from tenon_model import labels
from tenon_model.quantity import CPU
from tenon_solver.bits import BitSet, members
from tenon_solver.draft.offer_selector import OfferChoice
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.offers.cost import OfferCosts
from tenon_solver.offers.index import SPOT_NODES_TO_DIVERSIFY


def choose_offers(draft: PlanDraft) -> bool:
    """Gives every new node its best offer. Returns False if some node has no offer left."""
    for node in [each for each in draft.opened if not each.pods]:
        draft.close(node)
    nodes_in: Counter[str | None] = Counter()
    known: dict[BitSet, list[tuple[str | None, OfferChoice]]] = {}
    for node in draft.opened:
        fitting = draft.fitting(node) & draft.affordable(node)
        if fitting not in known:
            known[fitting] = _equal_choices(draft, fitting)
        if not known[fitting]:
            return False
        # Nodes take turns among zones of equal cost, so that an outage takes only some of them.
        zone, choice = min(known[fitting], key=lambda each: nodes_in[each[0]])
        nodes_in[zone] += 1
        draft.set_offer(node, choice)
    return True


def _equal_choices(draft: PlanDraft, fitting: BitSet) -> list[tuple[str | None, OfferChoice]]:
    """Returns the best choice and its equals in other zones, each with its zone."""
    index, selector = draft.offer_index, draft.selector
    if (best := selector.choose(fitting)) is None:
        return []
    twins = members(fitting & index.twins(best.offer) & selector.available)
    cost = selector.costs.of
    choices = (selector.choice_for(x, fitting) for x in twins if cost(x) == cost(best.offer))
    equal = [each for each in choices if each and each.usage == best.usage]
    return [(index.value_at(labels.ZONE, each.offer), each) for each in equal]


def spread_spot(draft: PlanDraft) -> int:
    """Moves spot nodes out of any market that has too large a share of the plan's spot CPUs.

    Returns 0 if every market ends within its share, and otherwise that share in CPUs.
    """
    if not (nodes := _sharing_markets(draft)):
        return 0
    cpus: list[int] = draft.offer_index.capacity(CPU).tolist()
    tried: set[DraftNode] = set()
    while True:
        by_market, allowed = _spot_cpus(draft, nodes, cpus)
        fullest, most = by_market.most_common(1)[0]
        if most <= allowed:
            return 0
        movable = [node for node in nodes if fullest >> node.candidate & 1 and node not in tried]
        if not movable:
            return allowed
        tried.update(_thin_out(draft, movable, by_market, allowed, cpus))


def keeps_spot_share(draft: PlanDraft) -> bool:
    """Returns whether the spot share applies to the plan, and every market is within it."""
    if not (nodes := _sharing_markets(draft)):
        return False
    by_market, allowed = _spot_cpus(draft, nodes, draft.offer_index.capacity(CPU).tolist())
    return max(by_market.values()) <= allowed


def _sharing_markets(draft: PlanDraft) -> list[DraftNode]:
    """Returns the new spot nodes, or none if the spot share does not apply to them."""
    nodes = [node for node in draft.opened if draft.offer_index.spot >> node.candidate & 1]
    applies = len(nodes) >= SPOT_NODES_TO_DIVERSIFY and draft.options.max_spot_share < 1
    return nodes if applies else []


def _spot_cpus(
    draft: PlanDraft, nodes: list[DraftNode], cpus: list[int]
) -> tuple[Counter[BitSet], int]:
    """Returns the nodes' CPUs in each market, and the most that one market may have."""
    by_market: Counter[BitSet] = Counter()
    for node in nodes:
        by_market[draft.offer_index.same_market(node.candidate)] += cpus[node.candidate]
    return by_market, int(draft.options.max_spot_share * by_market.total())


def _thin_out(
    draft: PlanDraft,
    nodes: list[DraftNode],
    by_market: Counter[BitSet],
    allowed: int,
    cpus: list[int],
) -> list[DraftNode]:
    """Moves nodes out of their market, the cheapest to move first. Returns those that it tried."""
    index, selector = draft.offer_index, draft.selector
    costs = OfferCosts(index, replace(draft.options, node_charge=0.0))  # No node is added.
    market = index.same_market(nodes[0].candidate)

    def elsewhere(node: DraftNode) -> BitSet:
        offer = node.candidate
        full = sum(bits for bits, used in by_market.items() if used + cpus[offer] > allowed)
        offers = draft.fitting(node) & index.spot & index.tier_of(offer) & selector.available
        if index.ordinary >> offer & 1:
            offers &= index.ordinary
        return offers & ~full & ~market

    def extra_cost_per_cpu(node: DraftNode) -> float:
        offers = elsewhere(node)
        extra = costs.of(costs.cheapest(offers)) - costs.of(node.candidate) if offers else inf
        return extra / max(cpus[node.candidate], 1)

    tried = []
    for node in sorted(nodes, key=extra_cost_per_cpu):
        if by_market[market] <= allowed:
            break
        tried.append(node)
        offers = elsewhere(node) & draft.affordable(node)
        fitting = draft.fitting(node) & draft.affordable(node)
        if offers and (choice := selector.choice_for(costs.cheapest(offers), fitting)):
            by_market[market] -= cpus[node.candidate]
            by_market[index.same_market(choice.offer)] += cpus[choice.offer]
            draft.set_offer(node, choice)
    return tried
