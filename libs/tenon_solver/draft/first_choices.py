"""Chooses the offer that each new node tries first, once its pods are known."""

from collections import Counter

from tenon_model import labels
from tenon_solver.bits import BitSet, members
from tenon_solver.draft.offer_selector import OfferChoice
from tenon_solver.draft.plan_draft import PlanDraft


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
