"""Gives the successors of evicted pods the room that their move reserved."""

from time import time

from tenon_model.move import Landing, WaitingSuccessor
from tenon_runtime.term import Term
from tenon_scheduler.slots import OpenSlots
from tenon_scheduler.solving import Solver
from tenon_scheduler.stamp import Stamp
from tenon_state.objects import Admission
from tenon_state.plans import PlanRecord, PodEntry, PodsChanged


class Successors:
    """Matches new pods to open slots, whether kube-scheduler has bound them or they still wait."""

    def __init__(self, term: Term[PlanRecord], solver: Solver) -> None:
        self._term = term
        self._view = term.view
        self._solver = solver
        # The move of each pod that waited for a slot. A node bought for it is that move's overflow.
        self.moves: dict[str, str] = {}

    async def place(self, landed: list[PodEntry], waiting: list[str]) -> list[str]:
        """Uses up a slot for each successor, and returns the waiting pods that got no place."""
        view = self._view
        self.moves = {pod: m for pod, m in self.moves.items() if m in view.plans.decisions}
        if not view.plans.slots:
            return waiting
        known, slots = view.objects.pods, OpenSlots(view)
        for entry in landed:
            if entry.pod in known:
                slots.take(known[entry.pod], entry.node)
        await self._term.commit(slots.records())
        admitted = {pod: known[pod] for pod in waiting if pod in known and pod not in self.moves}
        slots = OpenSlots(view)
        taken = {pod: slot for pod, each in admitted.items() if (slot := slots.take(each))}
        places = {pod: node for pod, (node, _) in taken.items()}
        if taken and view.capabilities.binds_pods:
            self.moves |= {pod: slot.move for pod, (_, slot) in taken.items() if slot.move}
            places = await self._dealt({pod: admitted[pod] for pod in taken})
            slots = OpenSlots(view)
            for pod in (*places, *(pod for pod in taken if pod not in places)):
                slots.take(admitted[pod], places.get(pod, ""))
        stamp = Stamp(self._term.revision, time())
        planned = [stamp.pod(pod, admitted[pod], "Planned", node) for pod, node in places.items()]
        await self._term.commit([*slots.records(), *([PodsChanged(planned)] if planned else [])])
        return [pod for pod in waiting if pod not in places]

    async def _dealt(self, pods: dict[str, Admission]) -> dict[str, str]:
        """Asks the solver where these pods fit now. Other pods may have landed in their slots."""
        plans, shapes = self._view.plans, self._view.objects.shapes
        # kube-scheduler has had its turn on the other nodes, so the replacements come first.
        newest_first = sorted(plans.slots, key=lambda name: -plans.nodes[name].claimed_at)
        slots = [(node, slot) for node in newest_first for slot in plans.slots[node]]
        by_key: dict[str, list[int]] = {}
        for index, (_, slot) in enumerate(slots):
            by_key.setdefault(slot.key, []).append(index)
        successors = [
            WaitingSuccessor(pod, shapes[e.shape], by_key.get(e.owner) or by_key.get(e.shape, []))
            for pod, e in pods.items()
            if e.shape in shapes
        ]
        leaving = (node for decision in plans.decisions.values() for node in decision.nodes)
        return await self._solver.deal(
            successors,
            [Landing(node, slot.shape, slot.count) for node, slot in slots],
            [Landing(pod.node, pod.shape, 1) for pod in self._view.movable_pods(*leaving)],
        )
