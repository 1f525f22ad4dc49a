"""Assigns pods to a chosen fleet, one item at a time and to all nodes at once."""

import numpy as np

from tenon_solver.bits import Ints
from tenon_solver.packing.free_room import EVERY_NODE, FreeRoom, first_come, nearest_counts
from tenon_solver.packing.problem import Bin, Problem, entries
from tenon_solver.packing.split import smooth_split

_TIGHT = 0.3  # A counter is tight if its pods need this share of the nodes.


class Assigner:
    """A fleet that is being filled. `left` counts each item's pods that have no node yet."""

    def __init__(self, problem: Problem, columns: Ints, count: Ints) -> None:
        self.problem, self.columns = problem, columns
        self.left = count.copy()
        self.free_room = FreeRoom(problem.room[columns], problem.caps)
        self._assigned: list[tuple[int, list[int], list[int]]] = []

    @classmethod
    def resuming(cls, problem: Problem, bins: list[Bin], count: Ints) -> "Assigner":
        """Starts from bins that already have some of the pods."""
        assigner = cls(problem, np.array([each.column for each in bins], np.int64), count)
        owner, items, counts = entries(bins)
        order = np.argsort(items, kind="stable")
        if bins:
            for part in np.split(order, np.flatnonzero(np.diff(items[order])) + 1):
                assigner.put(int(items[part[0]]), owner[part], counts[part])
        return assigner

    def fits(self, item: int, among: Ints | slice = EVERY_NODE) -> Ints:
        problem = self.problem
        fits = self.free_room.fits(problem.size[item], problem.increments[item], among=among)
        fits *= problem.reach[item].take(self.columns[among])
        return fits

    def put(self, item: int, nodes: Ints, counts: Ints) -> None:
        if len(nodes):
            self.free_room.put(
                self.problem.size[item], self.problem.increments[item], nodes, counts
            )
            self._assigned.append((item, nodes.tolist(), counts.tolist()))
            self.left[item] -= sum(self._assigned[-1][2])

    def largest_first(self) -> list[int]:
        waiting = np.flatnonzero(self.left)
        return list(waiting[np.argsort(-self.problem.bulk[waiting], kind="stable")].tolist())

    def assign_best_fit(self, items: list[int]) -> None:
        """Assigns each item first to the nodes that have room for the fewest of its pods."""
        for item in items:
            fits = self.fits(item)
            if len(nodes := fits.nonzero()[0]):
                order = nodes[np.argsort(fits[nodes], kind="stable")]
                self.put(item, *first_come(fits, order, int(self.left[item])))

    def assign_evenly(self) -> None:
        """Gives all the nodes of a column about the same mix of pods, so that they fill up evenly.

        `smooth_split` decides each column's mix. Each item then goes to the nodes that are furthest
        behind their share of the resources that it uses.
        """
        problem = self.problem
        unit = np.maximum(self.left @ problem.size.astype(float) / self.left.sum(), 1e-9)
        for item in self._tightly_capped():
            roominess = (self.free_room.free / unit[:, None]).min(axis=0) / (
                problem.size[item] / unit
            ).max()
            self.put(
                item,
                *nearest_counts(np.log1p(roominess) / 4, self.fits(item), int(self.left[item])),
            )
        items = self.largest_first()
        if not items:
            return
        kinds, group = np.unique(self.columns, return_inverse=True)
        free = self.free_room.free / unit[:, None]
        room = np.stack([np.bincount(group, each) for each in free], axis=1).astype(float)
        size, count = problem.size[items] / unit, self.left[items].astype(float)
        planned = smooth_split(size, count, problem.reach[items][:, kinds], room) * count[:, None]
        pressure = np.minimum(planned.T @ size / np.maximum(room, 1e-9), 1) ** 6 + 1e-3
        weight = pressure.T[:, group]  # [resource, node]: how much being behind matters.
        share = (free / np.maximum(room.T[:, group], 1e-9) * weight).sum(axis=0)
        share /= np.maximum(np.bincount(group, share), 1e-9)[group]
        # A node starts ahead in a resource of which it has less than its share.
        behind = (free - room.T[:, group] * share) * pressure.T[:, group]
        for item, amounts, by_group in zip(items, size, planned, strict=True):
            column = amounts[:, None]
            behind += column * (by_group.take(group) * share)
            weighted = column * weight
            wanted = np.add.reduce(behind * weighted) / (amounts @ weighted)
            nodes, counts = nearest_counts(wanted, self.fits(item), int(self.left[item]))
            behind[:, nodes] -= column * counts
            self.put(item, nodes, counts)

    def _tightly_capped(self) -> list[int]:
        """Returns the items whose caps force them onto most nodes, whatever their size."""
        problem, pods = self.problem, dict[int, int]()
        capped = [item for item in self.largest_first() if problem.increments[item]]
        for item in capped:
            for counter in problem.increments[item]:
                pods[counter] = pods.get(counter, 0) + int(self.left[item])
        tightness = {
            item: max(pods[each] / max(problem.caps[each], 1) for each in problem.increments[item])
            for item in capped
        }
        return [item for item in capped if tightness[item] >= _TIGHT * len(self.columns)]

    def bins(self) -> list[Bin]:
        """Returns the nodes that got pods."""
        contents: list[dict[int, int]] = [{} for _ in self.columns]
        for item, nodes, counts in self._assigned:
            for node, count in zip(nodes, counts, strict=True):
                content = contents[node]
                content[item] = content.get(item, 0) + count
        pairs = zip(self.columns.tolist(), contents, strict=True)
        return [Bin(column, items) for column, items in pairs if items]
