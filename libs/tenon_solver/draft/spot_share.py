"""Keeps a plan's spot nodes from crowding into one market, once their pods are known."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from tenon_model.quantity import CPU
from tenon_solver.bits import BitSet
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.offers.cost import OfferCosts
from tenon_solver.offers.index import SPOT_NODES_TO_DIVERSIFY, Market


def spread_spot(drafts: Sequence[PlanDraft]) -> int:
    """Moves spot nodes out of any market that has too large a share of the plan's spot CPUs.

    `drafts` are all the parts of the plan. Returns 0 if every market ends within its share, and
    otherwise that share in CPUs.
    """
    if not (nodes := _sharing_markets(drafts)):
        return 0
    share, by_market = drafts[0].options.max_spot_share, _cpus_by_market(nodes)
    tried: set[_SpotNode] = set()
    while True:
        allowed = int(share * by_market.total())
        fullest, most = by_market.most_common(1)[0]
        if most <= allowed:
            return 0
        movable = [node for node in nodes if node.market == fullest and node not in tried]
        if not movable:
            return allowed
        for node in sorted(movable, key=lambda each: each.extra_cost(by_market, allowed)):
            if by_market[fullest] <= allowed:
                break
            tried.add(node)
            node.move(by_market, allowed)


def keeps_spot_share(draft: PlanDraft) -> bool:
    """Returns whether the draft is a whole plan to which the spot share applies, and keeps it."""
    if draft.demand.share < 1 or not (nodes := _sharing_markets([draft])):
        return False
    by_market = _cpus_by_market(nodes)
    return max(by_market.values()) <= int(draft.options.max_spot_share * by_market.total())


def _sharing_markets(drafts: Sequence[PlanDraft]) -> list["_SpotNode"]:
    """Returns the new spot nodes, or none if the spot share does not apply to them."""
    nodes = []
    for draft in drafts:
        index = draft.offer_index
        costs = OfferCosts(index, replace(draft.options, node_charge=0.0))  # No node is added.
        nodes += [_SpotNode(draft, x, costs) for x in draft.opened if index.spot >> x.candidate & 1]
    applies = len(nodes) >= SPOT_NODES_TO_DIVERSIFY and drafts[0].options.max_spot_share < 1
    return nodes if applies else []


def _cpus_by_market(nodes: list["_SpotNode"]) -> Counter[Market]:
    by_market: Counter[Market] = Counter()
    for node in nodes:
        by_market[node.market] += node.cpus
    return by_market


class _SpotNode:
    """A new spot node, with the market and the CPUs of its first choice."""

    def __init__(self, draft: PlanDraft, node: DraftNode, costs: OfferCosts) -> None:
        self._draft, self._node, self._costs = draft, node, costs
        self._index = draft.offer_index
        self.market, self.cpus = self._first_choice()

    def extra_cost(self, by_market: Counter[Market], allowed: int) -> float:
        """Returns what the cheapest move to a market with room would add, for each CPU."""
        costs, offers = self._costs, self._elsewhere(by_market, allowed)
        extra = costs.of(costs.cheapest(offers)) - costs.of(self._node.candidate) if offers else inf
        return extra / max(self.cpus, 1)

    def move(self, by_market: Counter[Market], allowed: int) -> None:
        """Makes that move if the limits allow one, and updates `by_market`."""
        draft, node = self._draft, self._node
        offers = self._elsewhere(by_market, allowed) & draft.affordable(node)
        fitting = draft.fitting(node) & draft.affordable(node)
        if offers and (choice := draft.selector.choice_for(self._costs.cheapest(offers), fitting)):
            draft.set_offer(node, choice)
            by_market[self.market] -= self.cpus
            self.market, self.cpus = self._first_choice()
            by_market[self.market] += self.cpus

    def _first_choice(self) -> tuple[Market, int]:
        offer = self._node.candidate
        return self._index.market_of(offer), self._index.instance_type_of(offer).capacity.get(
            CPU, 0
        )

    def _elsewhere(self, by_market: Counter[Market], allowed: int) -> BitSet:
        draft, index, offer = self._draft, self._index, self._node.candidate
        full = sum(
            index.in_market(x) for x, used in by_market.items() if used + self.cpus > allowed
        )
        offers = draft.fitting(self._node) & index.spot & index.tier_of(offer)
        if index.ordinary >> offer & 1:
            offers &= index.ordinary
        return offers & draft.selector.available & ~full & ~index.in_market(self.market)
