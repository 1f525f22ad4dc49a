"""Packs lots in the order of a plan's aims: free room, the heavier pool, reservations, price."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from tenon_solver.bits import Bools, Ints, members, to_flags
from tenon_solver.draft.plan_draft import Board, Host
from tenon_solver.packing.free_room import Shelf, first_come, nearest_counts
from tenon_solver.rules.topology import REQUIRED
from tenon_solver.search.host_counters import Counters, Lot
from tenon_solver.search.items import Item, by_quota, items_of
from tenon_solver.search.purchase import Order

_ITEMS_THAT_VIE = 8


class Yard:
    """With `crowded`, it packs for the most pods by priority, where it would pack for price."""

    def __init__(self, board: Board, counters: Counters, *, crowded: bool) -> None:
        self._board, self._counters, self._crowded = board, counters, crowded
        self._sites = sites = board.sites
        self._buyer = board.buyer
        self._left = np.array(board.buyer.ledger.left, np.int64)
        self._room = sites.offer_room()
        self._shelf = Shelf(sites.free, counters.caps)
        self._site_of = np.arange(sites.first_node, sites.count)  # For each node on the shelf.
        self._hosts: dict[int, Host] = {}
        self._unshelved: list[tuple[Host, dict[Item, int]]] = []
        self._late = to_flags(sites.cluster.starting, len(sites.free))
        self._count_running()

    def pack(self, lots: Sequence[Lot]) -> None:
        """Gives each lot its hosts. What cannot be placed gives up a preference and goes again."""
        while lots:
            items = items_of(lots)
            self._fill(items)
            self._shift_to_free_room(items)
            tiers = [bits & self._buyer.on_sale for bits in self._sites.market.tiers.values()]
            for index, tier in enumerate(tiers):
                self._reserve(items, tier & self._sites.market.reserved)
                self._buy(items, tier & ~self._sites.market.reserved, sum(tiers[index + 1 :]))
            lots = [
                lot for item in items for lot in item.hand_back() if lot.count and lot.wants[1:]
            ]
            for lot in lots:
                lot.wants, lot.quota = lot.wants[1:], None

    def _count_running(self) -> None:
        values = self._sites.cluster.values
        for counter, tally in enumerate(self._counters.running):
            for host, count in tally.base.items() if tally else ():
                assert tally
                for slot in members(values(tally.facet.key)[host]):
                    self._shelf.counter(counter)[slot] = count
            if tally and tally.daemons:
                self._shelf.counter(counter)[:] -= tally.daemons  # The cap allows for them already.

    def _in_turn(self, items: Sequence[Item]) -> list[Item]:
        """Those that no new node can take come first, then the ones that cost most to house."""
        waiting = [item for item in items if item.count]
        scale = np.maximum(np.concatenate([self._room, self._sites.free]).max(axis=0, initial=1), 1)
        bulk = np.array([item.size for item in waiting]).reshape(-1, len(scale)) @ (1 / scale)
        buyable = self._buyer.on_sale & self._buyer.ledger.within(self._left.tolist())

        def rank(pair: tuple[Item, float]) -> tuple[float, ...]:
            item, weight = pair
            has_offers = bool(item.sites & buyable & self._sites.holding(item.size))
            choices = 0 if has_offers else item.sites.bit_count()
            claim = -item.weight or -REQUIRED  # A requirement, then the heavier preference.
            if self._crowded:
                return -item.priority, has_offers, claim, weight, choices
            return (
                has_offers,
                claim if choices else 0,
                choices,
                -item.weight,
                not item.takes,
                -weight,
            )

        return [item for item, _ in sorted(zip(waiting, bulk.tolist(), strict=True), key=rank)]

    def _fill(self, items: Sequence[Item], first: int = 0) -> None:
        """Uses the free room of nodes from `first` on: ready ones first, and then the fullest."""
        if not any(item.count for item in items):
            return
        self._shelve()
        if first >= len(self._shelf):
            return
        late = np.pad(self._late, (0, len(self._shelf) - len(self._late)), constant_values=True)
        allowed: dict[int, Bools] = {}
        waiting = self._in_turn(items)
        # When pods vie for the room, each first takes the nodes whose room has its own shape.
        vying = (
            not self._crowded and len(waiting) >= _ITEMS_THAT_VIE and self._shelf.free.shape[0] > 2
        )
        for item, choosy in [(each, way) for way in (True, False)[not vying :] for each in waiting]:
            if not item.count:
                continue
            if item.sites not in allowed:
                allowed[item.sites] = to_flags(item.sites, self._sites.count)[self._site_of]
                allowed[item.sites][:first] = False
            size = np.array(item.size)
            fits = self._shelf.fits(size, item.takes, item.shuns) * allowed[item.sites]
            if choosy and item.sites & self._sites.offers:
                fits *= self._shelf.suits(size)
            if len(nodes := fits.nonzero()[0]):
                if item.evenly:
                    nodes, counts = nearest_counts(np.zeros(len(fits)), fits, item.count)
                else:
                    order = nodes[np.lexsort((fits[nodes], late[nodes]))]
                    nodes, counts = first_come(fits, order, item.count)
                self._shelf.put(size, item.takes, nodes, counts)
                for node, count in zip(nodes.tolist(), counts.tolist(), strict=True):
                    _assign(item, self._host(node), count)

    def _shift_to_free_room(self, items: Sequence[Item]) -> None:
        """Moves a waiting pod to another domain of its spread, if that domain has room for it."""
        for siblings in by_quota(items).values() if len(self._shelf) else ():
            for source, target in permutations(siblings, 2):
                while source.count and not target.count and source.may_give(target):
                    source.give(target)
                    self._fill([target])
                    if target.count:
                        target.give(source)
                        break

    def _host(self, node: int) -> Host:
        if node not in self._hosts:
            site = int(self._site_of[node])
            is_new = site < self._sites.first_node
            board = self._board
            self._hosts[node] = (
                board.new_host(site, self._tier_of(site)) if is_new else board.host_at(site)
            )
        return self._hosts[node]

    def _tier_of(self, offer: int) -> int:
        return self._sites.market.tiers[self._sites.market.pool_of(offer).weight]

    def _reserve(self, items: Sequence[Item], offers: int) -> None:
        """Reservations are free room: one instance at a time goes on the shelf and is filled."""
        uses = self._buyer.ledger.uses
        for offer in sorted(members(offers), key=lambda each: tuple(self._room[each])):
            while (uses[offer] <= self._left).all():
                takers = [item for item in items if item.count and self._takes(item, offer)]
                if not takers:
                    break
                self._shelve()
                node = len(self._shelf)
                self._add_rows([offer])
                self._fill(takers, first=node)
                if node not in self._hosts:
                    self._shelf.free[:, node] = 0
                    break
                self._left -= uses[offer]

    def _takes(self, item: Item, offer: int) -> bool:
        return bool((item.sites & self._sites.holding(item.size)) >> offer & 1)

    def _buy(self, items: Sequence[Item], offers: int, lighter: int) -> None:
        offers &= self._buyer.ledger.within(self._left.tolist())
        wanting = [
            item
            for item in items
            if (item.count or item.quota) and item.sites & offers & self._sites.holding(item.size)
        ]
        for turn, group in enumerate(_sharing(wanting)):
            if turn:
                self._fill(group)
            order = Order(
                self._sites, self._buyer, self._counters.caps, group, offers, crowded=self._crowded
            )
            for offer, contents in order.place(self._left, lighter, self._board.demand.options):
                host = self._board.new_host(offer, self._tier_of(offer))
                self._left -= self._buyer.ledger.uses[offer]
                self._unshelved.append((host, contents))
                for item, count in contents.items():
                    _assign(item, host, count)

    def _add_rows(self, offers: list[int]) -> None:
        self._shelf.extend(self._room[offers])
        self._site_of = np.append(self._site_of, offers)

    def _shelve(self) -> None:
        """Offers the free room of bought nodes to the pods that still wait."""
        if not self._unshelved:
            return
        start = len(self._shelf)
        self._add_rows([host.site for host, _ in self._unshelved])
        for node, (host, contents) in enumerate(self._unshelved, start):
            self._hosts[node] = host
            sizes: Ints = np.array([item.size for item in contents])
            self._shelf.free[:, node] -= np.array(list(contents.values())) @ sizes
            for item, count in contents.items():
                for counter in item.takes:
                    self._shelf.counter(counter)[node] += count
        self._unshelved.clear()


def _assign(item: Item, host: Host, count: int) -> None:
    host.mask &= item.sites
    item.count -= count
    item.hosts += [host] * count


def _sharing(items: list[Item]) -> Iterator[list[Item]]:
    """Groups in which no item shuns another. The last holds every item that shuns nothing."""
    groups: list[list[Item]] = [[item for item in items if not item.shuns]]
    taken: dict[int, set[int]] = defaultdict(set)
    for item in sorted((each for each in items if each.shuns), key=lambda each: -each.count):
        index = next(n for n in range(len(groups) + 1) if taken[n].isdisjoint(item.shuns))
        if index == len(groups):
            groups.append([])
        groups[index].append(item)
        taken[index].update(item.takes)
    return (group for group in reversed(groups) if group)
