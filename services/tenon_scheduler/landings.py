"""Finds planned pods that have lost their place to a pod which kube-scheduler bound first.

Such a pod is marked Evicted, with the reason `PlaceTaken`, and is planned again.
"""

from collections import defaultdict
from time import monotonic, time

from tenon_runtime.term import Term
from tenon_scheduler.solving import Solver
from tenon_scheduler.stamp import Stamp
from tenon_state.plans import (
    PLACE_TAKEN,
    PlanRecord,
    PodEntry,
)
from tenon_state.slice import Record

_GRACE_SECONDS = 3.0  # How long a binding may take before its pod's place is checked.


class LatePods:
    """Watches for pods that are still unbound some time after their nodes became ready."""

    def __init__(self, term: Term[PlanRecord], solver: Solver) -> None:
        self._term = term
        self._solver = solver
        self.due_at: float | None = None
        self._notice([])
        term.listen(term.view.plans, self._notice)

    def _notice(self, _: list[Record]) -> None:
        view = self._term.view
        if not view.capabilities.binds_pods:
            return
        self.due_at = self.due_at or monotonic() + _GRACE_SECONDS

    async def displaced(self) -> list[PodEntry]:
        """Returns an Evicted entry for each late pod that no longer fits its planned node."""
        if self.due_at is None or monotonic() < self.due_at:
            return []
        self.due_at = None
        plans, old = self._term.view.plans, time() - _GRACE_SECONDS
        late: dict[str, list[PodEntry]] = defaultdict(list)
        for entry in plans.pods.values():
            host = plans.nodes.get(entry.node) if entry.status == "Planned" else None
            if host is None or host.phase not in ("Ready", "Draining"):
                continue
            if max(host.time, entry.time) < old:
                late[entry.node].append(entry)
            else:
                self._notice([])
        refused: dict[str, str] = {}
        for name, entries in late.items():
            node = plans.nodes[name].node
            refused |= await self._solver.refusals(node, entries)
        stamp = Stamp(self._term.revision, time())
        return [
            stamp.pod(pod, plans.pods[pod], "Evicted", plans.pods[pod].node, PLACE_TAKEN, why)
            for pod, why in refused.items()
        ]
