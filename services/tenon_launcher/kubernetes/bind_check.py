"""Checks bindings with kube-scheduler's filters before Tenon makes them in its place."""

from collections import Counter
from collections.abc import Collection, Sequence
from time import time

from msgspec.structs import replace

from tenon_launcher.worker_factories import bind_check_cluster
from tenon_model.pod import PodShape
from tenon_runtime.worker import Worker
from tenon_state.mirror import Mirror
from tenon_state.plans import PodEntry
from tenon_state.view import View


class BindCheck:
    """Asks a worker process whether planned pods fit beside the pods that are really bound."""

    def __init__(self, view: View) -> None:
        self.mirror = Mirror(view)
        self._view = view
        self._worker = Worker(bind_check_cluster)

    async def start(self) -> None:
        """Starts the worker process early, so that the first binding need not wait for it."""
        await self.refusals((), ())

    async def close(self) -> None:
        await self._worker.close()

    async def refusals(
        self, due: Sequence[PodEntry], just_bound: Collection[str]
    ) -> dict[str, str]:
        """Returns why each pod that fails a filter cannot be bound, taking the pods in order.

        `just_bound` names the pods that are bound but that the view still shows as `Planned`.
        """
        view, shapes, bound = self._view, self._view.objects.shapes, set(just_bound)
        changes = self.mirror.changes(time())
        if changes.setup:  # kube-scheduler knows nothing of nodes that could be launched.
            changes.setup = replace(changes.setup, pools=(), catalogs={})
        planned = Counter(
            (entry.node, entry.shape)
            for entry in view.plans.pods.values()
            if entry.status == "Planned" and entry.pod not in bound and entry.shape in shapes
        )
        absent: list[tuple[str, PodShape, int]] = [
            *((node, shapes[shape], count) for (node, shape), count in planned.items()),
            *((node, s.shape, s.count) for node, slots in view.plans.slots.items() for s in slots),
        ]
        pods = [(each.pod, shapes[each.shape], each.node) for each in due if each.shape in shapes]
        return await self._worker.call(lambda cluster: cluster.refusals(changes, absent, pods))
