"""PodDisruptionBudgets over a view, worked out as their controller and the Eviction API would."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from tenon_model.pod import PodBudget, PodShape
from tenon_model.selectors import SelectorIndex, picks
from tenon_solver.consolidation.guards import evictions_allowed
from tenon_state.view import View


class PodBudgets:
    """Good only while the view stays as it is. Pods are counted when a budget first matters."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._index: SelectorIndex[PodBudget] = SelectorIndex()
        for stored in view.objects.stored.get("PodDisruptionBudget", {}).values():
            if stored.budget:
                self._index.add(stored.budget.pods, stored.budget)
        self._covering: dict[str, list[PodBudget]] = {}
        self._spent: Counter[str] = Counter()

    def objection(self, pod: str, shape: PodShape) -> str | None:
        """Why the pod could not be evicted now."""
        budgets = self._budgets_of(shape)
        if len(budgets) > 1:
            names = " and ".join(sorted(each.name for each in budgets))
            return f"pod {pod} cannot be evicted, being under PodDisruptionBudgets {names}"
        if budgets and self._allowed(budgets[0]) <= self._spent[budgets[0].name]:
            return f"PodDisruptionBudget {budgets[0].name} allows no eviction of pod {pod}"
        return None

    def spend(self, pod: str, shape: PodShape) -> bool:
        """Counts an eviction of the pod, if its budget allows one more."""
        if self.objection(pod, shape):
            return False
        self._spent.update(each.name for each in self._budgets_of(shape))
        return True

    def spend_all(self, pods: Iterable[tuple[str, PodShape]]) -> bool:
        """Counts the evictions of all these pods, or of none."""
        before = self._spent.copy()
        if all(self.spend(*each) for each in pods):
            return True
        self._spent = before
        return False

    def _budgets_of(self, shape: PodShape) -> list[PodBudget]:
        if shape.id not in self._covering:
            near = self._index.candidates(shape)
            self._covering[shape.id] = [
                each for each in near if picks(each.pods, shape, {}) and not shape.node_bound
            ]
        return self._covering[shape.id]

    def _allowed(self, budget: PodBudget) -> int:
        """With no API server, a status that was sent with the budget is out of date."""
        if not self._view.capabilities.enforces_pdbs:
            budget = replace(budget, allowed=None)
        elif budget.allowed is not None:
            return budget.allowed
        expected, healthy = self._counts
        return evictions_allowed(budget, expected[budget.name], healthy[budget.name])

    @cached_property
    def _counts(self) -> tuple[Counter[str], Counter[str]]:
        """Each budget's pods, and those of them that are bound and not being evicted."""
        objects, placed = self._view.objects, self._view.plans.pods
        covered = {key for key, shape in objects.shapes.items() if self._budgets_of(shape)}
        evicting = self._view.instances.evicting()
        pods: Counter[tuple[str, bool]] = Counter()
        for pod, admission in objects.pods.items():
            if admission.shape in covered and not admission.terminating:
                entry = placed.get(pod)
                is_healthy = (
                    entry is not None
                    and (entry.status, entry.uid) == ("Bound", admission.uid)
                    and (pod, entry.revision) not in evicting
                )
                pods[admission.shape, is_healthy] += 1
        expected: Counter[str] = Counter()
        healthy: Counter[str] = Counter()
        for (shape, is_healthy), count in pods.items():
            for budget in self._covering[shape]:
                expected[budget.name] += count
                healthy[budget.name] += count * is_healthy
        return expected, healthy
