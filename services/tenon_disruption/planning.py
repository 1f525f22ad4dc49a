"""Disruption's connection to the solver, which runs in a worker process with a cluster of its own.

That copy is made when a move first needs it, and hears of changes only when it is asked something.
"""

from collections.abc import Awaitable, Collection, Mapping, Sequence
from time import monotonic

import structlog

from tenon_disruption.worker_factories import planning_cluster
from tenon_model.move import Findings, MoveOptions
from tenon_model.pod import Obstacle
from tenon_model.pool import NodePool
from tenon_policy.reasons import Reason
from tenon_policy.savings import Hurdle
from tenon_runtime.cluster_worker import ClusterWorker
from tenon_runtime.replica_metrics import time_search
from tenon_runtime.settings import Settings
from tenon_runtime.term import Term
from tenon_runtime.worker import CallFailed
from tenon_runtime.worker_pool import WorkerPool
from tenon_state.disruptions import DisruptionRecord

_FAILED = Obstacle(
    "SolverFailed", "the solver failed; the disruption service's log has the details"
)
_log = structlog.get_logger()


class MovePlanner:
    """Asks the solver for moves, and keeps its copy of the cluster current."""

    def __init__(
        self, term: Term[DisruptionRecord], workers: WorkerPool, settings: Settings
    ) -> None:
        self.version = 0  # Rises whenever the worker's cluster changes.
        self.pools: tuple[NodePool, ...] = ()  # As the worker has them.
        self.position = 0  # Of the `plans` log, likewise.
        self._term = term
        self._settings = settings
        self._worker = ClusterWorker(workers, term.view, planning_cluster)
        self._searches = 0
        self._seconds = 0.0
        term.listen(term.view.plans, self._worker.mirror.notice)
        term.at_end(self._worker.close)

    def take_seconds(self) -> float:
        """How long searches have taken since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def update(self) -> None:
        """Makes searches see the view as it is now. Call it right after choosing the nodes."""
        self.position = self._term.view.plans.position
        if self._worker.sync():
            self.version += 1
            self.pools = tuple(self._worker.mirror.pools.values())

    async def cheaper(
        self, nodes: Mapping[str, Hurdle], allowed: Mapping[str, int], looked_at: Collection[str]
    ) -> Findings:
        options = self._options()
        search = self._worker.call(
            lambda cluster: cluster.best_move(nodes, allowed, options, looked_at)
        )
        return await self._search(nodes, search)

    async def replacing(self, nodes: Sequence[str], reason: Reason) -> Findings:
        options = self._options()
        search = self._worker.call(lambda cluster: cluster.replacing_move(nodes, reason, options))
        return await self._search(nodes, search)

    async def _search(self, nodes: Collection[str], search: Awaitable[Findings]) -> Findings:
        began = monotonic()
        try:
            findings = await search
        except CallFailed as failure:
            _log.error("the solver failed", nodes=len(nodes), traceback=str(failure))
            findings = Findings(None, dict.fromkeys(nodes, _FAILED))
        time_search(self._term.cluster, seconds := monotonic() - began)
        self._seconds += seconds
        return findings

    def _options(self) -> MoveOptions:
        self._searches += 1
        settings, seed = self._settings, f"{self._term.epoch}/{self._searches}"
        committed = self._term.view.plans.committed_price
        has_scheduler = self._term.view.capabilities.binds_pods
        solve = settings.solve_options(committed, seed, has_scheduler=has_scheduler)
        return settings.move_options(solve, has_scheduler=has_scheduler)
