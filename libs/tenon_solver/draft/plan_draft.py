"""A plan as it grows, held to the plain rules one binding at a time.

Whatever the packer proposes is replayed here, and what it could not express is inserted here, so
a plan is valid because of this module alone. A new node is a set of offers, any of which will do;
when a rule needs to know the node's domain, the set is narrowed to that domain.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import add, sub
from typing import NamedTuple

import numpy as np

from tenon_solver.cluster.candidates import Facet, Size
from tenon_solver.draft.offer_selector import Buyer, Quote
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.rules.inter_pod import FRESH, Rule, Skew, Tally


class Host:
    """An existing node, or a new one."""

    __slots__ = ("daemons", "domains", "index", "key", "load", "mask", "pods", "site", "usage")

    def __init__(self, index: int, site: int, mask: int, is_new: bool) -> None:
        self.index = index
        self.site = site  # For a new node, its first choice.
        self.mask = mask  # The sites that it may be, as far as labels go.
        self.key = f"{FRESH}{index}" if is_new else ""  # A new node's per-host domain.
        self.load: Size = ()  # Of this plan's pods.
        self.pods = 0
        self.usage: tuple[int, ...] = ()
        self.domains: dict[Facet, str | None] = {}  # Those that are settled.
        self.daemons: list[tuple[Tally, str | None]] = []  # Where spreads count its DaemonSets.


class Run(NamedTuple):
    """Pods of one class, to be bound in this order."""

    pods: PodClass
    hosts: list[Host]


def _spreads_first(run: Run) -> tuple[bool, bool]:
    """Owners of shared spreads, owners of host spreads, then the pods that those would count."""
    per_host = [r.tally.facet.per_host for r in run.pods.profile.rules if isinstance(r, Skew)]
    return not per_host, all(per_host)


class Board:
    def __init__(self, demand: Demand, buyer: Buyer) -> None:
        demand.reset()
        buyer.ledger.reset()
        self.demand, self.sites, self.buyer = demand, demand.sites, buyer
        self.free = self.sites.free.copy()  # [slot, resource]
        self.hosts: list[Host] = []
        self.existing: dict[int, Host] = {}
        self.opened: list[Host] = []
        self.runs: list[Run] = []
        self.last_runs: list[Run] = []  # Pods with no rules, which only spreads would count.
        self.waiting: Counter[PodClass] = Counter({each: len(each.pods) for each in demand.classes})
        self.daemon_spreads = [t for t in demand.owners if t.daemons and demand.is_spread(t)]

    def host_at(self, site: int) -> Host:
        if site not in self.existing:
            self.existing[site] = self._host(site, 1 << site, is_new=False)
        return self.existing[site]

    def new_host(self, offer: int, mask: int) -> Host:
        """A node that is not part of the plan until `open` is called."""
        return self._host(offer, mask, is_new=True)

    def _host(self, site: int, mask: int, *, is_new: bool) -> Host:
        host = Host(len(self.hosts), site, mask, is_new)
        host.load, host.usage = (0,) * len(self.sites.resources), self.buyer.ledger.nothing
        self.hosts.append(host)
        return host

    def open(self, host: Host, quote: Quote) -> None:
        self.buy(host, quote)
        self.opened.append(host)
        host.daemons = [
            (tally, self.settle(host, tally.facet))
            for tally in self.daemon_spreads
            if host.mask & tally.daemon_offers
        ]
        for tally, domain in host.daemons:
            tally.add(domain, tally.daemons)

    def close(self, host: Host) -> None:
        self.buy(host, Quote(host.site, self.buyer.ledger.nothing))
        self.opened.remove(host)
        for tally, domain in host.daemons:
            tally.add(domain, -tally.daemons)

    def buy(self, host: Host, quote: Quote) -> None:
        self.buyer.ledger.exchange(host.usage, quote.usage)
        host.site, host.usage = quote

    def holders(self, host: Host) -> int:
        return host.mask & self.sites.holding(host.load)

    def carry(self, host: Host, pods: PodClass, sign: int = 1) -> None:
        """Adds one pod's load to a host, or takes it off."""
        host.load = tuple(map(add if sign > 0 else sub, host.load, pods.size))
        host.pods += sign
        self.waiting[pods] -= sign
        if not host.key:
            self.free[host.site - self.sites.first_node] -= np.array(pods.size) * sign

    def settle(self, host: Host, facet: Facet) -> str | None:
        """The host's domain, to which it is held from now on."""
        if facet not in host.domains:
            if facet.per_host and host.key:
                host.domains[facet] = host.key if host.mask & facet.scope else None
            else:
                domain = host.domains[facet] = facet.domain_at(host.site)
                host.mask &= facet.sites_in(domain) if host.key else host.mask
        return host.domains[facet]

    def adopt(self, runs: Sequence[Run], last_runs: Sequence[Run]) -> None:
        """Takes over as much of a proposal as the rules allow. The rest of its pods wait."""
        everything = [*runs, *last_runs]
        self._load(everything)
        refused = {host for host in self.hosts if host.pods and not self._accept(host)}
        self.runs = [self._replay(run, refused, count=True) for run in runs]
        self.last_runs = [self._replay(run, refused, count=False) for run in last_runs]

    def adopt_in_any_order(self, runs: Sequence[Run]) -> None:
        """Like `adopt`, for a proposal with no order: goes round, binding whatever may be bound."""
        self._load(runs)
        refused = {host for host in self.hosts if host.pods and not self._accept(host)}
        runs = sorted(runs, key=_spreads_first)
        ruled = [run for run in runs if run.pods.profile.rules]
        for group in (ruled, runs):
            bound = None
            while bound != len(self.runs):
                bound = len(self.runs)
                for pods, hosts in group:
                    hosts[:] = [h for h in hosts if h in refused or not self._bind(pods, h)]
        for pods, hosts in runs:
            for host in hosts:
                self.carry(host, pods, -1)

    def _bind(self, pods: PodClass, host: Host) -> bool:
        if host.mask & ~pods.profile.sites or not all(
            self._passes(rule, host) for rule in pods.profile.rules
        ):
            return False
        self.count(pods, host)
        self.runs.append(Run(pods, [host]))
        return True

    def redone(self) -> "Board":
        """The same plan, replayed from the start on the nodes as they have turned out."""
        board = Board(self.demand, self.buyer)
        hosts = {
            host: board.new_host(host.site, host.mask) if host.key else board.host_at(host.site)
            for host in self.hosts
            if host.pods
        }
        runs, last_runs = (
            [Run(run.pods, [hosts[host] for host in run.hosts]) for run in each]
            for each in (self.runs, self.last_runs)
        )
        board.adopt(runs, last_runs)
        return board

    def _load(self, runs: Sequence[Run]) -> None:
        lengths = [len(run.hosts) for run in runs]
        hosts = chain.from_iterable(run.hosts for run in runs)
        rows = np.fromiter((host.index for host in hosts), np.int64, sum(lengths))
        sizes = np.array([run.pods.size for run in runs], np.int64)
        loads = np.zeros((len(self.sites.resources), len(self.hosts)), np.int64)
        for totals, amounts in zip(loads, sizes.T, strict=False):
            np.add.at(totals, rows, np.repeat(amounts, lengths))
        counts = np.bincount(rows, minlength=len(self.hosts)).tolist()
        for host, load, count in zip(self.hosts, loads.T.tolist(), counts, strict=True):
            host.load, host.pods = tuple(load), count
            if count and not host.key:
                self.free[host.site - self.sites.first_node] -= load
        for run in runs:
            self.waiting[run.pods] -= len(run.hosts)

    def _accept(self, host: Host) -> bool:
        if not host.key:
            return bool((self.free[host.site - self.sites.first_node] >= 0).all())
        holders = self.holders(host) & self.buyer.ledger.affordable()
        quote = self.buyer.quote_for(host.site, holders) if holders >> host.site & 1 else None
        if quote := quote or self.buyer.quote(holders):
            self.open(host, quote)
        return quote is not None

    def _replay(self, run: Run, refused: set[Host], *, count: bool) -> Run:
        """This loop runs once for every pod, so it looks up a host's known domains itself."""
        profile = run.pods.profile
        closed = ~profile.sites
        rules = [(rule, rule.admits, rule.tally.facet) for rule in profile.rules]
        counted = [(t.counts, t.facet) for t in profile.counted if t.readers and count]
        bound = []
        for host in run.hosts:
            known = host.domains
            passes = not host.mask & closed and host not in refused
            for rule, admits, facet in rules:
                if passes and not (facet in known and admits(known[facet])):
                    passes = self._passes(rule, host)
            if not passes:
                self.carry(host, run.pods, -1)
                continue
            bound.append(host)
            for counts, facet in counted:
                if (
                    domain := known[facet] if facet in known else self.settle(host, facet)
                ) is not None:
                    counts[domain] = counts.get(domain, 0) + 1
        for tally in profile.read:
            tally.readers -= len(bound)
        return Run(run.pods, bound)

    def _passes(self, rule: Rule, host: Host) -> bool:
        """Holds the host to a domain only if the rule would not pass wherever it may be."""
        facet = rule.tally.facet
        known = facet.per_host or facet in host.domains or not host.key
        if known and rule.admits(self.settle(host, facet)):
            return True
        allowed = self.open_to(rule, host)
        if not host.mask & ~allowed and not isinstance(rule, Skew):
            return True
        if not allowed >> host.site & 1:
            return False
        self.settle(host, facet)
        host.mask &= allowed
        return True

    def open_to(self, rule: Rule, host: Host) -> int:
        """The sites that the host may be, if it is to take the rule's owner now."""
        if host.key and rule.tally.facet.per_host:
            return rule.open_offers(host.key)
        return rule.open_sites(self.sites)

    def count(self, pods: PodClass, host: Host) -> list[tuple[Tally, str | None]]:
        """Enters a pod that is bound now in the tallies. Returns what was counted where."""
        counted = [(t, self.settle(host, t.facet)) for t in pods.profile.counted if t.readers]
        for tally, domain in counted:
            tally.add(domain)
        for tally in pods.profile.read:
            tally.readers -= 1
        return counted
