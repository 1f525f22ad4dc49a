"""Merges batches that the packer cannot tell apart, so that it has fewer things to pack."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.plan_draft import DraftNode
from tenon_solver.search.host_counters import PodBatch, SpreadCounts


@dataclass(eq=False, slots=True)
class Item:
    """The pods of all the batches that have the same size, constraints and priority.

    The fields from `candidates` to `evenly` are those of `Constraints`. Items that share a `spread`
    are siblings: one class, pinned to different domains.
    """

    size: Size
    candidates: BitSet
    increments: tuple[int, ...]
    must_be_zero: tuple[int, ...]
    weight: int
    evenly: bool
    priority: int
    spread: SpreadCounts | None
    domain: str
    count: int = 0  # Still to place.
    batches: list[PodBatch] = field(default_factory=list)
    nodes: list[DraftNode] = field(default_factory=list)

    def may_give(self, sibling: "Item") -> bool:
        """Returns whether the spread allows one pod to move to the sibling's domain."""
        assert self.spread
        per_domain = dict(self.spread.per_domain)
        per_domain[self.domain] -= 1
        per_domain[sibling.domain] += 1
        return max(per_domain.values()) - min(per_domain.values()) <= self.spread.max_skew

    def give(self, sibling: "Item", count: int = 1) -> None:
        """Pins some waiting pods to the sibling's domain instead."""
        self.resize(-count)
        sibling.resize(count)

    def resize(self, change: int) -> None:
        assert self.spread
        self.count += change
        self.batches[0].count += change
        self.spread.per_domain[self.domain] += change

    def hand_back(self) -> list[PodBatch]:
        """Shares the nodes out among the batches. Those with preferences to drop go last."""
        start = 0
        if self.count:
            self.batches.sort(key=lambda batch: len(batch.constraints))
        for batch in self.batches:
            nodes = self.nodes[start : start + batch.count]
            batch.nodes += nodes
            batch.count -= len(nodes)
            start += len(nodes)
        return self.batches


def items_of(batches: Iterable[PodBatch]) -> list[Item]:
    items: dict[object, Item] = {}
    for batch in batches:
        if batch.count or batch.spread:
            pods, constraints = batch.pods, batch.constraints[0]
            key = pods.size, constraints, pods.priority, batch.spread
            if (item := items.get(key)) is None:
                item = items[key] = Item(
                    pods.size, *constraints, pods.priority, batch.spread, batch.domain
                )
            item.count += batch.count
            item.batches.append(batch)
    return list(items.values())


def by_spread(items: Sequence[Item]) -> dict[SpreadCounts, list[Item]]:
    siblings: dict[SpreadCounts, list[Item]] = defaultdict(list)
    for item in items:
        if item.spread:
            siblings[item.spread].append(item)
    return siblings
