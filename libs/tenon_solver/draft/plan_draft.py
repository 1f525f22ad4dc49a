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

from tenon_solver.cluster.candidates import Size, TopologyDomains
from tenon_solver.draft.offer_selector import OfferChoice, OfferSelector
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.rules.inter_pod import NEW_NODE, DomainCounts, InterPodRule, TopologySpread


class DraftNode:
    """An existing node, or a new one."""

    __slots__ = (
        "candidate",
        "daemons",
        "domains",
        "hostname",
        "index",
        "load",
        "mask",
        "pods",
        "usage",
    )

    def __init__(self, index: int, candidate: int, mask: int, is_new: bool) -> None:
        self.index = index
        self.candidate = candidate  # For a new node, its first choice.
        self.mask = mask  # The sites that it may be, as far as labels go.
        self.hostname = f"{NEW_NODE}{index}" if is_new else ""  # A new node's per-host domain.
        self.load: Size = ()  # Of this plan's pods.
        self.pods = 0
        self.usage: tuple[int, ...] = ()
        self.domains: dict[TopologyDomains, str | None] = {}  # Those that are settled.
        self.daemons: list[
            tuple[DomainCounts, str | None]
        ] = []  # Where spreads count its DaemonSets.


class BindingRun(NamedTuple):
    """Pods of one class, to be bound in this order."""

    pods: PodClass
    nodes: list[DraftNode]


def _spreads_first(run: BindingRun) -> tuple[bool, bool]:
    """Owners of shared spreads, owners of host spreads, then the pods that those would count."""
    per_host = [
        r.counts.topology.per_host for r in run.pods.profile.rules if isinstance(r, TopologySpread)
    ]
    return not per_host, all(per_host)


class PlanDraft:
    def __init__(self, demand: Demand, selector: OfferSelector) -> None:
        demand.reset()
        selector.limits.reset()
        self.demand, self.candidates, self.selector = demand, demand.candidates, selector
        self.free = self.candidates.free.copy()  # [slot, resource]
        self.nodes: list[DraftNode] = []
        self.existing: dict[int, DraftNode] = {}
        self.opened: list[DraftNode] = []
        self.runs: list[BindingRun] = []
        self.last_runs: list[BindingRun] = []  # Pods with no rules, which only spreads would count.
        self.waiting: Counter[PodClass] = Counter({each: len(each.pods) for each in demand.classes})
        self.daemon_spreads = [t for t in demand.owners if t.daemons and demand.is_spread(t)]

    def node_at(self, candidate: int) -> DraftNode:
        if candidate not in self.existing:
            self.existing[candidate] = self._node(candidate, 1 << candidate, is_new=False)
        return self.existing[candidate]

    def new_node(self, offer: int, mask: int) -> DraftNode:
        """A node that is not part of the plan until `open` is called."""
        return self._node(offer, mask, is_new=True)

    def _node(self, candidate: int, mask: int, *, is_new: bool) -> DraftNode:
        node = DraftNode(len(self.nodes), candidate, mask, is_new)
        node.load, node.usage = (0,) * len(self.candidates.resources), self.selector.limits.nothing
        self.nodes.append(node)
        return node

    def open(self, node: DraftNode, choice: OfferChoice) -> None:
        self.set_offer(node, choice)
        self.opened.append(node)
        node.daemons = [
            (counts, self.fix_domain(node, counts.topology))
            for counts in self.daemon_spreads
            if node.mask & counts.daemon_offers
        ]
        for counts, domain in node.daemons:
            counts.add(domain, counts.daemons)

    def close(self, node: DraftNode) -> None:
        self.set_offer(node, OfferChoice(node.candidate, self.selector.limits.nothing))
        self.opened.remove(node)
        for counts, domain in node.daemons:
            counts.add(domain, -counts.daemons)

    def set_offer(self, node: DraftNode, choice: OfferChoice) -> None:
        self.selector.limits.exchange(node.usage, choice.usage)
        node.candidate, node.usage = choice

    def fitting(self, node: DraftNode) -> int:
        return node.mask & self.candidates.fitting(node.load)

    def add_load(self, node: DraftNode, pods: PodClass, sign: int = 1) -> None:
        """Adds one pod's load to a host, or takes it off."""
        node.load = tuple(map(add if sign > 0 else sub, node.load, pods.size))
        node.pods += sign
        self.waiting[pods] -= sign
        if not node.hostname:
            self.free[node.candidate - self.candidates.first_node] -= np.array(pods.size) * sign

    def fix_domain(self, node: DraftNode, topology: TopologyDomains) -> str | None:
        """The host's domain, to which it is held from now on."""
        if topology not in node.domains:
            if topology.per_host and node.hostname:
                node.domains[topology] = node.hostname if node.mask & topology.scope else None
            else:
                domain = node.domains[topology] = topology.domain_at(node.candidate)
                node.mask &= topology.candidates_in(domain) if node.hostname else node.mask
        return node.domains[topology]

    def replay(self, runs: Sequence[BindingRun], last_runs: Sequence[BindingRun]) -> None:
        """Takes over as much of a proposal as the rules allow. The rest of its pods wait."""
        everything = [*runs, *last_runs]
        self._load(everything)
        refused = {node for node in self.nodes if node.pods and not self._accept(node)}
        self.runs = [self._replay_run(run, refused, count=True) for run in runs]
        self.last_runs = [self._replay_run(run, refused, count=False) for run in last_runs]

    def replay_in_any_order(self, runs: Sequence[BindingRun]) -> None:
        """Like `replay`, for bindings with no order: goes round, binding whatever may be bound."""
        self._load(runs)
        refused = {node for node in self.nodes if node.pods and not self._accept(node)}
        runs = sorted(runs, key=_spreads_first)
        ruled = [run for run in runs if run.pods.profile.rules]
        for group in (ruled, runs):
            bound = None
            while bound != len(self.runs):
                bound = len(self.runs)
                for pods, nodes in group:
                    nodes[:] = [h for h in nodes if h in refused or not self._bind(pods, h)]
        for pods, nodes in runs:
            for node in nodes:
                self.add_load(node, pods, -1)

    def _bind(self, pods: PodClass, node: DraftNode) -> bool:
        if node.mask & ~pods.profile.candidates or not all(
            self._passes(rule, node) for rule in pods.profile.rules
        ):
            return False
        self.count(pods, node)
        self.runs.append(BindingRun(pods, [node]))
        return True

    def replayed(self) -> "PlanDraft":
        """The same plan, replayed from the start on the nodes as they have turned out."""
        draft = PlanDraft(self.demand, self.selector)
        nodes = {
            node: draft.new_node(node.candidate, node.mask)
            if node.hostname
            else draft.node_at(node.candidate)
            for node in self.nodes
            if node.pods
        }
        runs, last_runs = (
            [BindingRun(run.pods, [nodes[node] for node in run.nodes]) for run in each]
            for each in (self.runs, self.last_runs)
        )
        draft.replay(runs, last_runs)
        return draft

    def _load(self, runs: Sequence[BindingRun]) -> None:
        lengths = [len(run.nodes) for run in runs]
        nodes = chain.from_iterable(run.nodes for run in runs)
        rows = np.fromiter((node.index for node in nodes), np.int64, sum(lengths))
        sizes = np.array([run.pods.size for run in runs], np.int64)
        loads = np.zeros((len(self.candidates.resources), len(self.nodes)), np.int64)
        for totals, amounts in zip(loads, sizes.T, strict=False):
            np.add.at(totals, rows, np.repeat(amounts, lengths))
        by_domain = np.bincount(rows, minlength=len(self.nodes)).tolist()
        for node, load, count in zip(self.nodes, loads.T.tolist(), by_domain, strict=True):
            node.load, node.pods = tuple(load), count
            if count and not node.hostname:
                self.free[node.candidate - self.candidates.first_node] -= load
        for run in runs:
            self.waiting[run.pods] -= len(run.nodes)

    def _accept(self, node: DraftNode) -> bool:
        if not node.hostname:
            return bool((self.free[node.candidate - self.candidates.first_node] >= 0).all())
        fitting = self.fitting(node) & self.selector.limits.affordable()
        choice = (
            self.selector.choice_for(node.candidate, fitting)
            if fitting >> node.candidate & 1
            else None
        )
        if choice := choice or self.selector.choose(fitting):
            self.open(node, choice)
        return choice is not None

    def _replay_run(self, run: BindingRun, refused: set[DraftNode], *, count: bool) -> BindingRun:
        """This loop runs once for every pod, so it looks up a host's known domains itself."""
        profile = run.pods.profile
        closed = ~profile.candidates
        rules = [(rule, rule.admits, rule.counts.topology) for rule in profile.rules]
        counted = [(t.by_domain, t.topology) for t in profile.counted if t.readers and count]
        bound = []
        for node in run.nodes:
            known = node.domains
            passes = not node.mask & closed and node not in refused
            for rule, admits, topology in rules:
                if passes and not (topology in known and admits(known[topology])):
                    passes = self._passes(rule, node)
            if not passes:
                self.add_load(node, run.pods, -1)
                continue
            bound.append(node)
            for by_domain, topology in counted:
                if (
                    domain := known[topology]
                    if topology in known
                    else self.fix_domain(node, topology)
                ) is not None:
                    by_domain[domain] = by_domain.get(domain, 0) + 1
        for counts in profile.read:
            counts.readers -= len(bound)
        return BindingRun(run.pods, bound)

    def _passes(self, rule: InterPodRule, node: DraftNode) -> bool:
        """Holds the host to a domain only if the rule would not pass wherever it may be."""
        topology = rule.counts.topology
        known = topology.per_host or topology in node.domains or not node.hostname
        if known and rule.admits(self.fix_domain(node, topology)):
            return True
        allowed = self.open_to(rule, node)
        if not node.mask & ~allowed and not isinstance(rule, TopologySpread):
            return True
        if not allowed >> node.candidate & 1:
            return False
        self.fix_domain(node, topology)
        node.mask &= allowed
        return True

    def open_to(self, rule: InterPodRule, node: DraftNode) -> int:
        """The sites that the host may be, if it is to take the rule's owner now."""
        if node.hostname and rule.counts.topology.per_host:
            return rule.open_offers(node.hostname)
        return rule.open_candidates(self.candidates)

    def count(self, pods: PodClass, node: DraftNode) -> list[tuple[DomainCounts, str | None]]:
        """Enters a pod that is bound now in the tallies. Returns what was counted where."""
        counted = [
            (t, self.fix_domain(node, t.topology)) for t in pods.profile.counted if t.readers
        ]
        for counts, domain in counted:
            counts.add(domain)
        for counts in pods.profile.read:
            counts.readers -= 1
        return counted
