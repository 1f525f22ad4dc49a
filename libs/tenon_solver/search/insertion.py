"""Places pods one at a time under the plain rules, for what the packer cannot express."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from operator import add
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import EVERYTHING, lowest, members, to_flags
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.offer_selector import Quote
from tenon_solver.draft.plan_draft import Board, Host, Run
from tenon_solver.draft.pod_classes import PodClass, Profile
from tenon_solver.packing.problem import fit_counts
from tenon_solver.rules.inter_pod import FRESH, Near, Rule, Skew

_HOSTS_COMPARED = 24


class Choice(NamedTuple):
    rank: tuple[float, ...]
    host: Host | None  # None is a node to open.
    mask: int
    quote: Quote | None  # None for an existing node.


def insert_waiting(board: Board, *, crowded: bool) -> None:
    """Goes round until no pod moves, since one pod may open the way for another."""
    classes = [each for each, count in board.waiting.items() if count]
    sign = 1 if crowded else -1
    classes.sort(key=lambda each: (-each.priority, tuple(sign * amount for amount in each.size)))
    full: dict[Size, set[Host]] = defaultdict(set)
    placed = True
    while placed:
        placed = False
        for pods in classes:
            if board.waiting[pods]:
                placed |= _insert_class(Inserter(board, pods, full[pods.size], crowded=crowded))


def _insert_class(inserter: "Inserter") -> bool:
    board, placed = inserter.board, False
    while board.waiting[inserter.pods]:
        best = min(inserter.choices(), key=lambda choice: choice.rank, default=None)
        if best is None:
            break
        inserter.place(best)
        placed = True
    return placed


class Inserter:
    """Finds places for one class. `crowded` spends money to leave room for more pods."""

    def __init__(self, board: Board, pods: PodClass, full: set[Host], *, crowded: bool) -> None:
        """`full` gathers the new nodes that cannot grow to hold a pod of this size."""
        self.board, self.pods, self._crowded = board, pods, crowded
        self._profile = pods.profile
        self._full = full
        self._hosts: dict[Host, None] = {}  # The new nodes that may yet take this class.
        self._hosts_seen = 0

    def choices(self, *, every: bool = False) -> Iterator[Choice]:
        """Places that pass every rule now: all of them, or only the promising ones."""
        board, sites, profile = self.board, self.board.sites, self._profile
        allowed = nearby = profile.sites
        per_host = [rule for rule in profile.rules if rule.tally.facet.per_host]
        for rule in profile.rules:
            open_sites = rule.open_sites(sites)
            allowed &= open_sites
            nearby &= EVERYTHING if rule in per_host else open_sites
        wishes = [w.sites & w.rule.open_sites(sites) if w.rule else w.sites for w in profile.wishes]
        cells = cells_of(profile, nearby)
        nodes = allowed & sites.nodes_holding(self.pods.size, board.free)
        for cell in cells:
            for site in members(cell & nodes) if every else self._best_site(cell & nodes, wishes):
                yield self._on_existing(board.host_at(site), wishes)
            if fresh := self._on_new(None, cell & allowed, wishes):
                yield fresh
        opened = self._on_opened(cells, per_host, wishes)
        yield from opened if every else islice(opened, _HOSTS_COMPARED)

    def place(self, choice: Choice) -> Callable[[], None]:
        """Binds one pod, and returns a function that takes it back."""
        board, pods, host = self.board, self.pods, choice.host
        if host is None:
            assert choice.quote
            host = board.new_host(choice.quote.offer, choice.mask)
        before = host.mask, Quote(host.site, host.usage), dict(host.domains)
        host.mask = choice.mask
        if choice.quote:
            (board.buy if choice.host else board.open)(host, choice.quote)
        board.carry(host, pods)
        counted = board.count(pods, host)
        board.runs.append(Run(pods, [host]))

        def undo() -> None:
            board.runs.pop()
            for tally, domain in counted:
                tally.add(domain, -1)
            for tally in pods.profile.read:
                tally.readers += 1
            board.carry(host, pods, -1)
            if choice.host is None:
                board.close(host)
            host.mask, quote, host.domains = before
            board.buy(host, quote)

        return undo

    def _best_site(self, nodes: int, wishes: list[int]) -> list[int]:
        """One of the nodes that best meet the wishes: the roomiest, if others are to follow."""
        for sites in wishes:
            nodes = nodes & sites or nodes
        if not nodes or not self._is_followed():
            return [lowest(nodes)] if nodes else []
        first, free = self.board.sites.first_node, self.board.free
        fits = fit_counts(np.array([self.pods.size]), free)[0] * to_flags(nodes >> first, len(free))
        return [first + int(fits.argmax())]

    def _on_opened(
        self, cells: list[int], per_host: list[Rule], wishes: list[int]
    ) -> Iterator[Choice]:
        board, ledger = self.board, self.board.buyer.ledger
        for host in self._promising():
            allowed = host.mask & self._profile.sites
            for rule in per_host:
                allowed &= rule.open_offers(host.key)
            holders = board.sites.holding(tuple(map(add, host.load, self.pods.size)))
            if not (holders := holders & host.mask & ledger.affordable(host.usage)):
                self._full.add(host)
            if not holders & allowed:
                del self._hosts[host]
                continue
            here = [
                wish.sites & self.board.open_to(wish.rule, host) if wish.rule else sites
                for wish, sites in zip(self._profile.wishes, wishes, strict=True)
            ]
            for cell in cells:
                if choice := self._on_new(host, cell & allowed, here):
                    yield choice

    def _promising(self) -> list[Host]:
        """The plan's new nodes: first those with a pod that this one wishes to be near."""
        fresh, self._hosts_seen = self.board.opened[self._hosts_seen :], len(self.board.opened)
        self._hosts |= dict.fromkeys(host for host in fresh if host not in self._full)
        hosts = list(reversed(self._hosts))
        for wish in reversed(self._profile.wishes):
            if isinstance(wish.rule, Near) and wish.rule.tally.facet.per_host:
                counts = wish.rule.tally.counts
                hosts.sort(key=lambda host: host.key not in counts)
        return hosts

    def _on_existing(self, host: Host, wishes: list[int]) -> Choice:
        missed = [not sites & host.mask for sites in wishes]
        rank = *missed, self._leads(host), False, 0, self._imbalance(host.site), 0.0
        return Choice(rank, host, host.mask, None)

    def _on_new(self, host: Host | None, mask: int, wishes: list[int]) -> Choice | None:
        board, buyer = self.board, self.board.buyer
        load = tuple(map(add, host.load, self.pods.size)) if host else self.pods.size
        holding, refund = board.sites.holding(load), host.usage if host else None
        mask &= board.sites.offers
        if not mask & holding or not (
            quote := buyer.quote(mask & holding, refund, lean=self._crowded)
        ):
            return None
        missed = []
        for sites in wishes:
            met = buyer.quote(mask & sites & holding, refund, lean=self._crowded)
            missed.append(met is None)
            if met:
                mask, quote = mask & sites, met
        cost = self._cost(quote.offer) - (self._cost(host.site) if host else 0)
        weight = board.sites.market.pool_of(quote.offer).weight
        rank = *missed, self._leads(host), True, -weight, self._imbalance(quote.offer), cost
        return Choice(rank, host, mask, quote)

    def _cost(self, offer: int) -> float:
        buyer = self.board.buyer
        return buyer.cost(offer) + (1e6 * buyer.ledger.strain[offer] if self._crowded else 0)

    def _leads(self, host: Host | None) -> bool:
        """Whether to shun this used host, because other pods wait to join this one on its node."""
        return self._crowded and host is not None and self._is_followed()

    def _is_followed(self) -> bool:
        reader = self.board.demand.first_reader
        return any(
            tally.readers and tally.facet.per_host and isinstance(reader(tally), Near)
            for tally in self._profile.counted
        )

    def _imbalance(self, site: int) -> int:
        """Keeping spreads level leaves the most ways open for the pods that follow."""
        return sum(
            rule.tally.counts.get(rule.tally.facet.domain_at(site) or FRESH, 0)
            for rule in self._profile.rules
            if isinstance(rule, Skew) and not rule.tally.facet.per_host
        )


def cells_of(profile: Profile, sites: int) -> list[int]:
    """Splits the sites so that every domain that a binding depends on is known in each part."""
    tallies = [*profile.read, *(each for each in profile.counted if each.readers)]
    cells = [sites]
    for facet in dict.fromkeys(each.facet for each in tallies if not each.facet.per_host):
        parts = [*facet.domains.values(), facet.sites_in(None)]
        cells = [cell & part for cell in cells for part in parts if cell & part]
    return cells
