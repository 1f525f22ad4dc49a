"""Tries every order and place for a few pods, some of which the other attempts left waiting."""

from collections.abc import Hashable, Mapping

from tenon_solver.draft.plan_draft import PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass
from tenon_solver.search.insertion import Inserter, Insertion

Placed = tuple[int, ...]
"""How many pods are placed at each priority, highest first."""


def totals_by_priority(demand: Demand, counts: Mapping[PodClass, int]) -> Placed:
    totals = {each.priority: 0 for each in demand.classes}
    for each, count in counts.items():
        totals[each.priority] += count
    return tuple(totals[priority] for priority in sorted(totals, reverse=True))


def placed_by_priority(draft: PlanDraft) -> Placed:
    return totals_by_priority(draft.demand, draft.placed())


def backtrack(draft: PlanDraft, placeable: list[PodClass], to_beat: Placed, work: int) -> bool:
    """Fills an empty draft with more pods than `to_beat`. Returns whether it found a way."""
    search = _Backtracker(draft, placeable, to_beat, work)
    search.descend()
    for pods, turn in search.best_path:
        inserter = Inserter(draft, pods, set(), maximize_pods=True)
        inserter.place(_ranked(inserter)[turn])
    return bool(search.best_path)


def _ranked(inserter: Inserter) -> list[Insertion]:
    return sorted(inserter.insertions(every=True), key=lambda insertion: insertion.rank)


class _Backtracker:
    """A depth-first search that inserts pods and takes them out again, for `work` steps at most.

    A step of `best_path` is a class and the rank of the insertion that was made for it.
    """

    def __init__(
        self, draft: PlanDraft, placeable: list[PodClass], best: Placed, work: int
    ) -> None:
        self._draft, self._best, self._work = draft, best, work
        self._classes = sorted(placeable, key=lambda each: -each.priority)
        self._all = totals_by_priority(draft.demand, {x: len(x.pods) for x in placeable})
        self._path: list[tuple[PodClass, int]] = []
        self._seen: set[Hashable] = set()
        self.best_path: list[tuple[PodClass, int]] = []

    def descend(self) -> None:
        draft = self._draft
        if (placed := placed_by_priority(draft)) > self._best:
            self._best, self.best_path = placed, list(self._path)
        for pods in self._classes:
            if not draft.waiting[pods] or self._finished():
                continue
            inserter = Inserter(draft, pods, set(), maximize_pods=True)
            insertions = _ranked(inserter)
            self._work -= 1
            for turn, insertion in enumerate(insertions):
                if self._finished():
                    return
                self._work -= 1
                undo = inserter.place(insertion)
                if (state := self._state()) not in self._seen:
                    self._seen.add(state)
                    self._path.append((pods, turn))
                    self.descend()
                    self._path.pop()
                undo()

    def _finished(self) -> bool:
        return self._work <= 0 or self._best >= self._all

    def _state(self) -> Hashable:
        """Returns a key for which pods are on which nodes, whatever order they came in."""
        contents: dict[int, list[int]] = {}
        for pods, (node,) in self._draft.runs:
            contents.setdefault(node.index, [node.mask]).append(~pods.index)
        return tuple(sorted(tuple(sorted(each)) for each in contents.values()))
