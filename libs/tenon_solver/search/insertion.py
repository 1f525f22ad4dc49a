"""Places pods one at a time under the plain rules, for what the packer cannot express."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from operator import add
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import EVERYTHING, lowest, members, to_flags
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.offer_selector import OfferChoice
from tenon_solver.draft.plan_draft import BindingRun, DraftNode, PlanDraft
from tenon_solver.draft.pod_classes import PodClass, Profile
from tenon_solver.packing.problem import fit_counts
from tenon_solver.rules.inter_pod import NEW_NODE, InterPodRule, PodAffinity, TopologySpread

_NODES_COMPARED = 24


class Insertion(NamedTuple):
    rank: tuple[float, ...]
    node: DraftNode | None  # None is a node to open.
    mask: int
    choice: OfferChoice | None  # None for an existing node.


def insert_waiting(draft: PlanDraft, *, maximize_pods: bool) -> None:
    """Goes round until no pod moves, since one pod may open the way for another."""
    classes = [each for each, count in draft.waiting.items() if count]
    sign = 1 if maximize_pods else -1
    classes.sort(key=lambda each: (-each.priority, tuple(sign * amount for amount in each.size)))
    full: dict[Size, set[DraftNode]] = defaultdict(set)
    placed = True
    while placed:
        placed = False
        for pods in classes:
            if draft.waiting[pods]:
                placed |= _insert_class(
                    Inserter(draft, pods, full[pods.size], maximize_pods=maximize_pods)
                )


def _insert_class(inserter: "Inserter") -> bool:
    draft, placed = inserter.draft, False
    while draft.waiting[inserter.pods]:
        best = min(inserter.insertions(), key=lambda insertion: insertion.rank, default=None)
        if best is None:
            break
        inserter.place(best)
        placed = True
    return placed


class Inserter:
    """Finds places for one class. `maximize_pods` spends money to leave room for more pods."""

    def __init__(
        self, draft: PlanDraft, pods: PodClass, full: set[DraftNode], *, maximize_pods: bool
    ) -> None:
        """`full` gathers the new nodes that cannot grow to hold a pod of this size."""
        self.draft, self.pods, self._maximize_pods = draft, pods, maximize_pods
        self._profile = pods.profile
        self._full = full
        self._nodes: dict[DraftNode, None] = {}  # The new nodes that may yet take this class.
        self._nodes_seen = 0

    def insertions(self, *, every: bool = False) -> Iterator[Insertion]:
        """Places that pass every rule now: all of them, or only the promising ones."""
        draft, candidates, profile = self.draft, self.draft.candidates, self._profile
        allowed = nearby = profile.candidates
        per_host = [rule for rule in profile.rules if rule.counts.topology.per_host]
        for rule in profile.rules:
            open_candidates = rule.open_candidates(candidates)
            allowed &= open_candidates
            nearby &= EVERYTHING if rule in per_host else open_candidates
        preferences = [
            w.candidates & w.rule.open_candidates(candidates) if w.rule else w.candidates
            for w in profile.preferences
        ]
        cells = cells_of(profile, nearby)
        existing = allowed & candidates.nodes_fitting(self.pods.size, draft.free)
        for cell in cells:
            for candidate in (
                members(cell & existing) if every else self._best_node(cell & existing, preferences)
            ):
                yield self._on_existing(draft.node_at(candidate), preferences)
            if new := self._on_new(None, cell & allowed, preferences):
                yield new
        opened = self._on_opened(cells, per_host, preferences)
        yield from opened if every else islice(opened, _NODES_COMPARED)

    def place(self, insertion: Insertion) -> Callable[[], None]:
        """Binds one pod, and returns a function that takes it back."""
        draft, pods, node = self.draft, self.pods, insertion.node
        if node is None:
            assert insertion.choice
            node = draft.new_node(insertion.choice.offer, insertion.mask)
        before = node.mask, OfferChoice(node.candidate, node.usage), dict(node.domains)
        node.mask = insertion.mask
        if insertion.choice:
            (draft.set_offer if insertion.node else draft.open)(node, insertion.choice)
        draft.add_load(node, pods)
        counted = draft.count(pods, node)
        draft.runs.append(BindingRun(pods, [node]))

        def undo() -> None:
            draft.runs.pop()
            for counts, domain in counted:
                counts.add(domain, -1)
            for counts in pods.profile.read:
                counts.readers += 1
            draft.add_load(node, pods, -1)
            if insertion.node is None:
                draft.close(node)
            node.mask, choice, node.domains = before
            draft.set_offer(node, choice)

        return undo

    def _best_node(self, existing: int, preferences: list[int]) -> list[int]:
        """One of the nodes that best meet the wishes: the roomiest, if others are to follow."""
        for candidates in preferences:
            existing = existing & candidates or existing
        if not existing or not self._is_followed():
            return [lowest(existing)] if existing else []
        first, free = self.draft.candidates.first_node, self.draft.free
        fits = fit_counts(np.array([self.pods.size]), free)[0] * to_flags(
            existing >> first, len(free)
        )
        return [first + int(fits.argmax())]

    def _on_opened(
        self, cells: list[int], per_host: list[InterPodRule], preferences: list[int]
    ) -> Iterator[Insertion]:
        draft, limits = self.draft, self.draft.selector.limits
        for node in self._promising():
            allowed = node.mask & self._profile.candidates
            for rule in per_host:
                allowed &= rule.open_offers(node.hostname)
            fitting = draft.candidates.fitting(tuple(map(add, node.load, self.pods.size)))
            if not (fitting := fitting & node.mask & limits.affordable(node.usage)):
                self._full.add(node)
            if not fitting & allowed:
                del self._nodes[node]
                continue
            here = [
                preference.candidates & self.draft.open_to(preference.rule, node)
                if preference.rule
                else candidates
                for preference, candidates in zip(
                    self._profile.preferences, preferences, strict=True
                )
            ]
            for cell in cells:
                if insertion := self._on_new(node, cell & allowed, here):
                    yield insertion

    def _promising(self) -> list[DraftNode]:
        """The plan's new nodes: first those with a pod that this one wishes to be near."""
        new, self._nodes_seen = self.draft.opened[self._nodes_seen :], len(self.draft.opened)
        self._nodes |= dict.fromkeys(node for node in new if node not in self._full)
        nodes = list(reversed(self._nodes))
        for preference in reversed(self._profile.preferences):
            if (
                isinstance(preference.rule, PodAffinity)
                and preference.rule.counts.topology.per_host
            ):
                by_domain = preference.rule.counts.by_domain
                nodes.sort(key=lambda node: node.hostname not in by_domain)
        return nodes

    def _on_existing(self, node: DraftNode, preferences: list[int]) -> Insertion:
        missed = [not candidates & node.mask for candidates in preferences]
        rank = *missed, self._leads(node), False, 0, self._imbalance(node.candidate), 0.0
        return Insertion(rank, node, node.mask, None)

    def _on_new(
        self, node: DraftNode | None, mask: int, preferences: list[int]
    ) -> Insertion | None:
        draft, selector = self.draft, self.draft.selector
        load = tuple(map(add, node.load, self.pods.size)) if node else self.pods.size
        fitting, refund = draft.candidates.fitting(load), node.usage if node else None
        mask &= draft.candidates.offers
        if not mask & fitting or not (
            choice := selector.choose(mask & fitting, refund, lean=self._maximize_pods)
        ):
            return None
        missed = []
        for candidates in preferences:
            met = selector.choose(mask & candidates & fitting, refund, lean=self._maximize_pods)
            missed.append(met is None)
            if met:
                mask, choice = mask & candidates, met
        cost = self._cost(choice.offer) - (self._cost(node.candidate) if node else 0)
        weight = draft.candidates.offer_index.pool_of(choice.offer).weight
        rank = *missed, self._leads(node), True, -weight, self._imbalance(choice.offer), cost
        return Insertion(rank, node, mask, choice)

    def _cost(self, offer: int) -> float:
        selector = self.draft.selector
        return selector.cost(offer) + (
            1e6 * selector.limits.limit_share[offer] if self._maximize_pods else 0
        )

    def _leads(self, node: DraftNode | None) -> bool:
        """Whether to shun this used host, because other pods wait to join this one on its node."""
        return self._maximize_pods and node is not None and self._is_followed()

    def _is_followed(self) -> bool:
        reader = self.draft.demand.first_reader
        return any(
            counts.readers and counts.topology.per_host and isinstance(reader(counts), PodAffinity)
            for counts in self._profile.counted
        )

    def _imbalance(self, candidate: int) -> int:
        """Keeping spreads level leaves the most ways open for the pods that follow."""
        return sum(
            rule.counts.by_domain.get(rule.counts.topology.domain_at(candidate) or NEW_NODE, 0)
            for rule in self._profile.rules
            if isinstance(rule, TopologySpread) and not rule.counts.topology.per_host
        )


def cells_of(profile: Profile, candidates: int) -> list[int]:
    """Splits the sites so that every domain that a binding depends on is known in each part."""
    all_counts = [*profile.read, *(each for each in profile.counted if each.readers)]
    cells = [candidates]
    for topology in dict.fromkeys(
        each.topology for each in all_counts if not each.topology.per_host
    ):
        parts = [*topology.domains.values(), topology.candidates_in(None)]
        cells = [cell & part for cell in cells for part in parts if cell & part]
    return cells
