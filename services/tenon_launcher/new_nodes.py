"""Judges each new node by whether it takes a pod, since joining the cluster does not prove that."""

from time import time

from tenon_launcher.pool_backoff import PoolBackoff
from tenon_model import labels
from tenon_model.plan import Event
from tenon_runtime.term import Term
from tenon_state.instances import SOLD_OUT_SECONDS, InstanceRecord, Launch, SoldOut
from tenon_state.plans import PLACE_TAKEN, PLAN_TIMED_OUT, NodeEntry, PodEntry, PodsChanged
from tenon_state.slice import Noticed, Record


class NewNodes:
    """Counts a new node that takes none of its planned pods as a failure of its pool.

    Only a pod that the node refused is evidence. A pod that was deleted, that was bound elsewhere,
    or that never came to a move's replacement says nothing about the node.
    """

    def __init__(self, term: Term[InstanceRecord], backoff: PoolBackoff) -> None:
        self._term = term
        self._view = view = term.view
        self._backoff = backoff
        # The nodes that have yet to take a pod, and whether each has been counted as a failure.
        self._unproven = {name: False for name in view.instances.launches if not self._runs(name)}
        self._news: list[PodEntry] = []
        self._alarm = term.alarm(view.plans)
        term.listen(view.instances, self._on_instances)
        term.listen(view.plans, self._on_plans)

    def _on_instances(self, records: list[Record]) -> None:
        for launch in (each for each in records if isinstance(each, Launch)):
            if launch.phase == "Requested":
                self._unproven[launch.claim] = False
            elif launch.ended:
                self._unproven.pop(launch.claim, None)

    def _on_plans(self, records: list[Record]) -> None:
        pods = (e for record in records if isinstance(record, PodsChanged) for e in record.pods)
        self._news += (each for each in pods if each.node in self._unproven)

    async def run(self) -> None:
        while True:
            await self._alarm.wait()
            news, self._news = self._news, []
            bound = {each.node for each in news if each.status == "Bound"}
            refused = {e.node: e for e in news if e.reason in (PLACE_TAKEN, PLAN_TIMED_OUT)}
            records: list[InstanceRecord] = []
            for name in sorted((bound | refused.keys()) & self._unproven.keys()):
                if (entry := self._view.plans.nodes.get(name)) and entry.pool:
                    records += self._judge(entry, entry.pool, refused.get(name))
            await self._term.commit(records)

    def _judge(self, entry: NodeEntry, pool: str, refused: PodEntry | None) -> list[InstanceRecord]:
        name = entry.node.name
        if self._runs(name):
            del self._unproven[name]
            return self._backoff.node_took_a_pod(pool)
        if refused is None or self._unproven[name] or entry.move or self._view.movable(name):
            return []
        self._unproven[name], now = True, time()
        message = f"it took none of its planned pods, such as {refused.pod}: {refused.message}"
        records: list[InstanceRecord] = [
            Noticed(Event("NodeClaim", name, "TookNoPods", message), now)
        ]
        # Once can be a race with kube-scheduler, which is no reason to buy a dearer offering.
        if self._backoff.has_failures(pool):
            kind, zone, capacity_type = (
                entry.node.labels.get(key, "")
                for key in (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE)
            )
            records.append(SoldOut(((kind, zone, capacity_type),), now + SOLD_OUT_SECONDS))
        return records + self._backoff.node_took_no_pods(pool, message, now)

    def _runs(self, name: str) -> bool:
        """Whether any pod but a DaemonSet's or a static one is bound to the node."""
        residents = self._view.residents(name)
        return any(pod.status == "Bound" and not shape.node_bound for pod, shape in residents)
