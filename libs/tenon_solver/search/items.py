"""Items: lots that the packer cannot tell apart, merged into one count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.plan_draft import Host
from tenon_solver.search.host_counters import Lot, Quota


@dataclass(eq=False, slots=True)
class Item:
    size: Size
    sites: int
    takes: tuple[int, ...]
    shuns: tuple[int, ...]
    weight: int
    evenly: bool
    priority: int
    quota: Quota | None
    domain: str
    count: int = 0  # Still to place.
    lots: list[Lot] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)

    def may_give(self, sibling: "Item") -> bool:
        assert self.quota
        counts = dict(self.quota.counts)
        counts[self.domain] -= 1
        counts[sibling.domain] += 1
        return max(counts.values()) - min(counts.values()) <= self.quota.max_skew

    def give(self, sibling: "Item", count: int = 1) -> None:
        """Pins some waiting pods to the sibling's domain instead."""
        self.resize(-count)
        sibling.resize(count)

    def resize(self, change: int) -> None:
        assert self.quota
        self.count += change
        self.lots[0].count += change
        self.quota.counts[self.domain] += change

    def hand_back(self) -> list[Lot]:
        """Shares the hosts out among the lots. Those that can give way are served last."""
        start = 0
        if self.count:
            self.lots.sort(key=lambda lot: len(lot.wants))
        for lot in self.lots:
            hosts = self.hosts[start : start + lot.count]
            lot.hosts += hosts
            lot.count -= len(hosts)
            start += len(hosts)
        return self.lots


def items_of(lots: Iterable[Lot]) -> list[Item]:
    items: dict[object, Item] = {}
    for lot in lots:
        if lot.count or lot.quota:
            pods, wants = lot.pods, lot.wants[0]
            key = pods.size, wants, pods.priority, lot.quota
            if (item := items.get(key)) is None:
                item = items[key] = Item(pods.size, *wants, pods.priority, lot.quota, lot.domain)
            item.count += lot.count
            item.lots.append(lot)
    return list(items.values())


def by_quota(items: Sequence[Item]) -> dict[Quota, list[Item]]:
    siblings: dict[Quota, list[Item]] = defaultdict(list)
    for item in items:
        if item.quota:
            siblings[item.quota].append(item)
    return siblings
