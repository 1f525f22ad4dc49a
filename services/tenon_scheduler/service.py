"""The scheduler's loop: reconcile, solve the batch that is due, decide on proposals, and sleep.

One task does all of it, so the `plans` slice never changes between a decision and its commit.
"""

from collections.abc import Iterable, Sequence
from time import monotonic, time

import structlog

from tenon_model.plan import Event
from tenon_model.pod import PodGroup
from tenon_runtime.replica_metrics import time_solve
from tenon_runtime.service import Service
from tenon_runtime.settings import Settings
from tenon_runtime.term import Term
from tenon_scheduler import arbiter, slots
from tenon_scheduler.batching import Batch, Retries
from tenon_scheduler.committing import plan_records
from tenon_scheduler.landings import LatePods
from tenon_scheduler.look_ahead import (
    NO_FORECAST,
    Forecast,
    Surprises,
    abandoned_slots,
    forecast_of,
    outlook,
)
from tenon_scheduler.plan_timeouts import PlanTimeouts
from tenon_scheduler.reconciling import Reconciler
from tenon_scheduler.solving import Solver
from tenon_scheduler.stamp import Stamp
from tenon_scheduler.successors import Successors
from tenon_scheduler.transitions.steps import needs_a_node
from tenon_state.objects import Admission
from tenon_state.plans import NodeAmended, NodeChanged, PlanRecord, PodsChanged, SlotsHeld
from tenon_state.slice import Noticed, Record

_CATALOG_WAIT_SECONDS = 15.0
_AVAILABILITY_POLL_SECONDS = 1.0

_log = structlog.get_logger()


class SchedulerService(Service):
    name = "scheduler"
    writes = "plans"
    reads = ("objects", "offerings", "instances", "disruptions")

    async def lead(self, term: Term[PlanRecord]) -> None:
        solver = Solver(term.view)
        try:
            await _Scheduler(term, solver, self.settings).run()
        finally:
            await solver.close()


class _Scheduler:
    """The scheduler's loop for one cluster and one term."""

    def __init__(self, term: Term[PlanRecord], solver: Solver, settings: Settings) -> None:
        self._term = term
        self._view = view = term.view
        self._solver = solver
        self._settings = settings
        self._successors = Successors(term, solver)
        self._reconciler = Reconciler(term, solver, self._successors)
        self._late_pods = LatePods(term, solver)
        self._timeouts = PlanTimeouts(term)
        self._is_acting = True
        self._batch = Batch(settings.batch_idle, settings.batch_max)
        self._surprises = Surprises(view)
        self._retries = Retries()
        self._setup_version = -1
        self._unavailable: set[object] = set()  # Sold-out markets, and pools that back off.
        self._catalogs_due_at = 0.0  # Until then, solving waits for the catalog service.
        self._reported: set[Event] = set()
        self._alarm = term.alarm(*view.slices())
        term.listen(view.plans, solver.mirror.notice)
        term.listen(view.plans, self._notice_room)

    async def run(self) -> None:
        while True:
            await self._alarm.wait(self._time_to_sleep())
            self._batch.add(new_pods := await self._reconciler.reconcile(), monotonic())
            if self._surprises.any_in(new_pods):
                self._batch.note_surprise(monotonic())
            self._notice_offerings()
            if self._may_act():
                await self._replan_late_pods()
                self._batch.add(await self._timeouts.step(), monotonic())
                solved = await self._solve_what_is_due()
                if solved or not self._batch:  # Pending pods may need the nodes of a proposal.
                    await self._decide_moves()
            if self._view.objects.stored.get("NodePool") or self._view.plans.nodes:
                await self._solver.update()
            if not self._term.is_working:
                await self._term.working()

    def _may_act(self) -> bool:
        """Whether the scheduler may plan now.

        While it may not, the batch is dropped. When it may again, every pending pod is batched.
        """
        view, was_acting = self._view, self._is_acting
        self._is_acting = view.may_act(time())
        if not self._is_acting:
            self._batch.take()
        elif not was_acting:
            self._batch.add([p for p in view.objects.pods if needs_a_node(view, p)], monotonic())
        return self._is_acting

    async def _replan_late_pods(self) -> None:
        if displaced := await self._late_pods.displaced():
            await self._term.commit([PodsChanged(displaced)])
            self._batch.add([each.pod for each in displaced], monotonic())

    def _notice_room(self, records: list[Record]) -> None:
        retries = self._retries
        for record in records:
            match record:
                case NodeChanged() if record.entry.phase == "Planned":
                    pass  # The solver could already have made such a claim for any pod.
                case NodeChanged() | NodeAmended() | SlotsHeld():
                    retries.all_pods = True
                case PodsChanged() if self._view.plans.unschedulable:
                    statuses = {each.status for each in record.pods if each.node}
                    retries.all_pods |= "Removed" in statuses or "Evicted" in statuses
                    retries.inter_pod_rules |= bool(statuses)

    def _notice_offerings(self) -> None:
        view = self._view
        if self._setup_version != view.setup_version:
            self._setup_version = view.setup_version
            self._retries.all_pods = True
            self._reported.clear()
            if view.has_catalogs():
                self._catalogs_due_at = 0.0
            elif not self._catalogs_due_at:
                self._catalogs_due_at = monotonic() + _CATALOG_WAIT_SECONDS
        unavailable = self._unavailable
        self._unavailable = {*view.instances.sold_out(time()), *view.instances.backing_off(time())}
        self._retries.all_pods |= bool(unavailable - self._unavailable)
        if not view.plans.unschedulable:
            self._retries.clear()

    def _due_at(self) -> float | None:
        """When to solve next. Retries wait for an open batch, so that priority orders them all."""
        due_at = self._batch.due_at(outlook(self._view)) if self._batch else self._retries.due_at()
        return None if due_at is None else max(due_at, self._catalogs_due_at)

    def _time_to_sleep(self) -> float | None:
        if not self._is_acting:
            return None
        if due := [each for each in (self._due_at(), self._late_pods.due_at) if each is not None]:
            return max(0.0, min(due) - monotonic())
        if self._unavailable and self._view.plans.unschedulable:
            return _AVAILABILITY_POLL_SECONDS
        expiry = slots.next_expiry(self._view)
        return None if expiry is None else max(0.0, expiry - time())

    async def _solve_what_is_due(self) -> bool:
        began, due_at = monotonic(), self._due_at()
        if due_at is None or began < due_at:
            return False
        retries_at = self._retries.due_at()
        retried = self._take_retries() if retries_at is not None and retries_at <= began else []
        forecast = forecast_of(self._view)
        pods = dict.fromkeys([*self._batch.take(), *retried])
        await self._solve(*self._grouped(pods), forecast)
        if retried:
            self._retries.throttle(began, monotonic())
        return True

    def _take_retries(self) -> list[str]:
        view, everything = self._view, self._retries.all_pods
        self._retries.clear()
        if everything:
            return list(view.plans.unschedulable)
        return [
            pod
            for pod, entry in view.plans.unschedulable.items()
            if (shape := view.objects.shapes.get(entry.shape)) and shape.rules.depends_on_order
        ]

    def _grouped(self, pods: Iterable[str]) -> tuple[list[PodGroup], dict[str, Admission]]:
        objects = self._view.objects
        pods = (pod for pod in pods if not self._timeouts.backs_off(pod))
        admitted = {pod: objects.pods[pod] for pod in pods if needs_a_node(self._view, pod)}
        by_shape: dict[str, list[str]] = {}
        for pod, admission in admitted.items():
            by_shape.setdefault(admission.shape, []).append(pod)
        return [
            PodGroup(objects.shapes[shape], names) for shape, names in by_shape.items()
        ], admitted

    async def _solve(
        self,
        groups: Sequence[PodGroup],
        admitted: dict[str, Admission],
        forecast: Forecast = NO_FORECAST,
    ) -> None:
        if not groups:
            return
        term, began = self._term, monotonic()
        seed = f"{term.epoch}/{term.revision}"
        options = self._settings.solve_options(
            self._view.plans.committed_price, seed, has_scheduler=self._view.capabilities.binds_pods
        )
        plan = await self._solver.solve([*groups, *forecast.groups.values()], options)
        if forecast.groups and (plan is None or plan.unschedulable):
            # Under a limit, a pod that does not exist must not take the place of one that does.
            await self._solve(groups, admitted)
            return
        if plan is None:  # Bisect, so that only the group that breaks the solver is refused.
            await self._solve(groups[: len(groups) // 2], admitted)
            await self._solve(groups[len(groups) // 2 :], admitted)
            return
        stamp = Stamp(term.revision, time())
        events = [Noticed(each, stamp.time) for each in plan.events if each not in self._reported]
        self._reported.update(plan.events)
        pools, moved = self._solver.mirror.pools, self._successors.moves
        records = plan_records(self._view, plan, admitted, pools, stamp, moved, forecast)
        await term.commit([*records, *events])
        time_solve(term.cluster, seconds := monotonic() - began)
        (_log.info if plan.claims else _log.debug)(
            "planned",
            placed=len(plan.placements),
            unschedulable=len(plan.unschedulable),
            claims=len(plan.claims),
            seconds=round(seconds, 3),
        )

    async def _decide_moves(self) -> None:
        term, view = self._term, self._view
        await term.commit(slots.expired(view, time()))
        await term.commit(abandoned_slots(view))
        while records := arbiter.forget_an_ended_move(view, time()):
            await term.commit(records)
        if move := arbiter.undecided(view):
            # The other logs change while the solver works, so the view is checked after it.
            has_nodes = arbiter.names_live_nodes(view, move)
            why = await self._solver.objection(move) if has_nodes else "one of its nodes is gone"
            why = why or arbiter.objection(view, move, self._settings.max_price_per_hour, time())
            stamp = Stamp(term.revision, time())
            await term.commit(
                arbiter.refusal(move, why) if why else arbiter.commitment(view, move, stamp)
            )
