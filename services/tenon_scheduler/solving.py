"""The scheduler's calls to the solver, which runs in a worker process."""

from collections.abc import Sequence
from time import time

import structlog

from tenon_model import labels
from tenon_model.changes import Changes
from tenon_model.move import Landing, WaitingSuccessor
from tenon_model.node import Node
from tenon_model.plan import Plan, SolveOptions, Unschedulable
from tenon_model.pod import PodGroup
from tenon_runtime.worker import CallFailed, Worker
from tenon_scheduler.worker_factories import scheduling_cluster
from tenon_state.disruptions import Move
from tenon_state.mirror import Mirror
from tenon_state.plans import NodeEntry, PodEntry
from tenon_state.view import View

_WHAT_IS_LAUNCHED = (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE, labels.RESERVATION_ID)
_log = structlog.get_logger()


class Solver:
    """A handle on the worker. It updates the worker's cluster from the view before each call."""

    def __init__(self, view: View) -> None:
        self.mirror = Mirror(view)
        self._view = view
        self._worker = Worker(scheduling_cluster)

    async def close(self) -> None:
        await self._worker.close()

    async def update(self) -> None:
        """Sends the worker what has changed. Calling it between batches keeps solves short."""
        if (changes := self.mirror.changes(time())) != Changes():
            await self._worker.call(lambda cluster: cluster.update(changes))

    async def solve(self, pending: Sequence[PodGroup], options: SolveOptions) -> Plan | None:
        """Plans the pods. Returns None if the solver raised and the groups can still be split."""
        await self.update()
        try:
            return await self._worker.call(lambda cluster: cluster.solve(pending, options))
        except CallFailed as failure:
            _log.error("the solver failed", groups=len(pending), traceback=str(failure))
            if len(pending) > 1:
                return None
            message = "the solver failed on this pod; the scheduler's log has the details"
            refused = [Unschedulable(pod, "SolverFailed", message) for pod in pending[0].pods]
            return Plan([], [], refused, [], 0.0)

    async def objection(self, move: Move) -> str:
        """Says why the move does not fit the cluster as it is now, or "" if it does."""
        if not move.landings:
            return ""
        await self.update()
        is_stale = move.solved_at != self._view.plans.position
        return await self._worker.call(
            lambda cluster: cluster.objection(move.nodes, move.claims, move.landings, is_stale)
        )

    async def deal(
        self, successors: list[WaitingSuccessor], slots: list[Landing], unevicted: list[Landing]
    ) -> dict[str, str]:
        """Returns the node of each successor for which there is room without a launch."""
        await self.update()
        return await self._worker.call(lambda cluster: cluster.deal(successors, slots, unevicted))

    async def misfits(self, planned: NodeEntry, real: Node) -> dict[str, str]:
        """Says which pods cannot stay on a claim that was launched as `real`, and why.

        A claim's fallbacks fit the pods that it was planned with. Those that later plans added
        were fitted to its first choice alone.
        """
        if all(planned.node.labels.get(key) == real.labels.get(key) for key in _WHAT_IS_LAUNCHED):
            return {}
        pods = self._view.plans.pods_on.get(real.name, {}).values()
        late = [e for e in pods if e.planned_at > planned.claimed_at and e.status == "Planned"]
        return await self.refusals(real, late)

    async def refusals(self, real: Node, pods: list[PodEntry]) -> dict[str, str]:
        """Says which of a node's planned pods would not fit if it were `real`, and why."""
        shapes = self._view.objects.shapes
        late = [(e.pod, shapes[e.shape]) for e in pods if e.shape in shapes and not e.terminating]
        if not late:
            return {}
        await self.update()
        return await self._worker.call(lambda cluster: cluster.misfits(real, late))
