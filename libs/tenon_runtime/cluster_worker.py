"""Calls the solver on a copy of one cluster, which lives in a pool's process and follows the view.

    worker = ClusterWorker(pool, view, scheduling_cluster)
    worker.sync()
    plan = await worker.call(lambda cluster: cluster.solve(pending, options))

The pool may drop a copy or make another at any time, so a call must leave its copy as it found it.
"""

from collections.abc import Callable
from time import time
from typing import Generic, TypeVar, cast

from tenon_model.changes import Changes
from tenon_runtime.worker import CallFailed, MethodCall, recorded
from tenon_runtime.worker_pool import Copy, WorkerPool
from tenon_state.mirror import Mirror
from tenon_state.view import View

_LARGE_PODS = 2000
_LARGE_NODES = 200
_LARGE_POOLS = 10
_LONGEST_BACKLOG = 1000  # A copy that has missed more updates is dropped.

T = TypeVar("T")
R = TypeVar("R")


class ClusterWorker(Generic[T]):
    """A handle on objects of type `T`, whose `update` method takes `Changes`.

    `create` is as for a `Worker`. Pass every commit to the `plans` log on to `mirror.notice`.
    """

    def __init__(self, pool: WorkerPool, view: View, create: Callable[[], T]) -> None:
        self.mirror = Mirror(view)
        self._pool = pool
        self._view = view
        self._create = create
        self._is_closed = False

    @property
    def is_large(self) -> bool:
        plans = self._view.plans
        # A call that was waiting for its turn may still make a copy after `close`.
        return not self._is_closed and (
            len(plans.pods) >= _LARGE_PODS
            or len(plans.nodes) >= _LARGE_NODES
            or len(self.mirror.pools) >= _LARGE_POOLS
        )

    def close(self) -> None:
        self._is_closed = True
        for copy in self._pool.copies_of(self):
            self._pool.drop(copy)

    def sync(self) -> bool:
        """Makes later calls see the view as it is now. Returns whether anything has changed."""
        if (changes := self.mirror.changes(time())) == Changes():
            return False
        for copy in self._pool.copies_of(self):
            if copy.backlog is not None:
                copy.backlog.append(changes)
                if len(copy.backlog) > _LONGEST_BACKLOG:
                    self._pool.drop(copy)
        return True

    async def prepare(self) -> None:
        """Updates a copy ahead of the next call, unless the cluster is small and has none."""
        pool = self._pool
        if (copy := pool.ready_copy(self)) and copy.backlog == []:
            return
        if self.is_large or pool.is_cold or pool.copies_of(self):
            await pool.run(self, self._update)

    async def call(self, use: Callable[[T], R]) -> R:
        """Calls one method, as `Worker.call` does. Calls may overlap, each on its own copy."""
        call = recorded(use)

        async def work(copy: Copy) -> R:
            await self._update(copy)
            return cast(R, await copy.call(self._create, call))

        return await self._pool.run(self, work)

    async def _update(self, copy: Copy) -> None:
        backlog = [self.mirror.whole()] if copy.backlog is None else copy.backlog
        copy.backlog = []
        try:
            for changes in backlog:
                await copy.call(self._create, MethodCall("update", (changes,), {}))
        except CallFailed as failure:
            self._pool.drop(copy)
            raise RuntimeError("the solver could not copy the cluster") from failure
