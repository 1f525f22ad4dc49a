"""Searches every order and place for a small batch that the quick ways left partly pending."""

from collections.abc import Collection, Hashable

from tenon_solver.draft.plan_draft import PlanDraft
from tenon_solver.draft.pod_classes import PodClass
from tenon_solver.search.insertion import Inserter, Insertion

Placed = tuple[int, ...]
"""How many pods are placed at each priority, highest first."""


def placed_by_priority(draft: PlanDraft, all_of: Collection[PodClass] | None = None) -> Placed:
    """With `all_of`: what it would be, were every pod of just those classes placed."""
    totals = {each.priority: 0 for each in draft.demand.classes}
    for each in draft.demand.classes if all_of is None else all_of:
        totals[each.priority] += len(each.pods) - (draft.waiting[each] if all_of is None else 0)
    return tuple(totals[priority] for priority in sorted(totals, reverse=True))


def backtrack(draft: PlanDraft, placeable: list[PodClass], to_beat: Placed, work: int) -> bool:
    """Fills an empty board with more pods than `to_beat`, if the search finds a way."""
    search = _Backtracker(draft, placeable, to_beat, work)
    search.descend()
    for pods, turn in search.best_path:
        inserter = Inserter(draft, pods, set(), maximize_pods=True)
        inserter.place(_ranked(inserter)[turn])
    return bool(search.best_path)


def _ranked(inserter: Inserter) -> list[Insertion]:
    return sorted(inserter.insertions(every=True), key=lambda insertion: insertion.rank)


class _Backtracker:
    def __init__(
        self, draft: PlanDraft, placeable: list[PodClass], best: Placed, work: int
    ) -> None:
        self._draft, self._best, self._work = draft, best, work
        self._classes = sorted(placeable, key=lambda each: -each.priority)
        self._all = placed_by_priority(draft, all_of=placeable)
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
        """What is where, whatever order it came in."""
        contents: dict[int, list[int]] = {}
        for pods, (node,) in self._draft.runs:
            contents.setdefault(node.index, [node.mask]).append(~pods.index)
        return tuple(sorted(tuple(sorted(each)) for each in contents.values()))
