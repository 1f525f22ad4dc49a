"""Settles each new node's first choice, once its pods are known."""

from collections import Counter

from tenon_model import labels
from tenon_model.quantity import CPU
from tenon_solver.bits import lowest, members
from tenon_solver.draft.offer_selector import Quote
from tenon_solver.draft.plan_draft import Board, Host
from tenon_solver.offers.index import SPOT_NODES_TO_DIVERSIFY


def choose_offers(board: Board) -> bool:
    """Gives every new node its best offer. Returns whether each one still has an offer."""
    for host in [each for each in board.opened if not each.pods]:
        board.close(host)
    nodes_in: Counter[str | None] = Counter()
    known: dict[int, list[tuple[str | None, Quote]]] = {}
    for host in board.opened:
        holders = board.holders(host) & board.buyer.ledger.affordable(host.usage)
        if holders not in known:
            known[holders] = _equal_quotes(board, holders, host)
        if not known[holders]:
            return False
        # Where zones cost the same, nodes take turns, so that an outage takes a part of the plan.
        zone, quote = min(known[holders], key=lambda each: nodes_in[each[0]])
        nodes_in[zone] += 1
        board.buy(host, quote)
    return True


def _equal_quotes(board: Board, holders: int, host: Host) -> list[tuple[str | None, Quote]]:
    """The best quote, and the same in other zones."""
    market, buyer = board.sites.market, board.buyer
    if (best := buyer.quote(holders, host.usage)) is None:
        return []
    twins = members(holders & market.twins(best.offer) & buyer.on_sale)
    quotes = (buyer.quote_for(twin, holders) for twin in twins)
    equal = [each for each in quotes if each and each.usage == best.usage]
    return [(market.value_at(labels.ZONE, each.offer), each) for each in equal]


def spread_spot(board: Board) -> int:
    """Moves spot nodes out of any market that has too large a share of the spot CPUs.

    Returns the number of CPUs that is one market's share, or 0 if every market is within it.
    """
    market, share = board.sites.market, board.demand.options.max_spot_share
    hosts = [host for host in board.opened if market.spot >> host.site & 1]
    if len(hosts) < SPOT_NODES_TO_DIVERSIFY or share >= 1:
        return 0
    cpus: list[int] = market.capacity(CPU).tolist()
    stuck: set[Host] = set()
    while True:
        held: Counter[int] = Counter()
        for host in hosts:
            held[market.same_market(host.site)] += cpus[host.site]
        allowed = int(share * held.total())
        crowded, most = held.most_common(1)[0]
        if most <= allowed:
            return 0
        movable = [host for host in hosts if crowded >> host.site & 1 and host not in stuck]
        if not movable:
            return allowed
        stuck.update(_thin_out(board, movable, held, allowed, cpus))


def _thin_out(
    board: Board, hosts: list[Host], held: Counter[int], allowed: int, cpus: list[int]
) -> list[Host]:
    """Moves the hosts that cost least to move. Returns those that were tried."""
    market, buyer = board.sites.market, board.buyer
    crowded = market.same_market(hosts[0].site)

    def elsewhere(host: Host) -> int:
        full = sum(bits for bits, used in held.items() if used + cpus[host.site] > allowed)
        tier = market.tiers[market.pool_of(host.site).weight]
        kind = market.ordinary if market.ordinary >> host.site & 1 else market.every
        return board.holders(host) & market.spot & tier & kind & buyer.on_sale & ~full & ~crowded

    def surcharge(host: Host) -> float:
        offers = elsewhere(host)
        extra = market.prices[lowest(offers)] - market.prices[host.site] if offers else float("inf")
        return extra / max(cpus[host.site], 1)

    tried = []
    for host in sorted(hosts, key=surcharge):
        if held[crowded] <= allowed:
            break
        tried.append(host)
        offers = elsewhere(host) & buyer.ledger.affordable(host.usage)
        holders = board.holders(host) & buyer.ledger.affordable(host.usage)
        if offers and (quote := buyer.quote_for(lowest(offers), holders)):
            held[crowded] -= cpus[host.site]
            held[market.same_market(quote.offer)] += cpus[quote.offer]
            board.buy(host, quote)
    return tried
