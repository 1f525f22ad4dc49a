"""Slots: room that is reserved on a node for the pods which a move will evict.

Under Kubernetes an evicted pod's successor has another name, and may have other labels or requests,
so a slot is for any pod of the same controller. A slot opens only once such a pod has left the
move's nodes, so a scale-up cannot take it first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from tenon_state.disruptions import Move
from tenon_state.objects import Admission
from tenon_state.plans import Slot, SlotsHeld
from tenon_state.view import View

RESERVED_SECONDS = 3600.0


def for_move(view: View, move: Move, now: float) -> dict[str, list[Slot]]:
    """Returns the slots that hold a move's landings, by node."""
    owners: dict[str, list[str]] = defaultdict(list)  # One for each pod, by shape.
    if view.capabilities.recreates_pods:
        for pod in view.movable_pods(*move.nodes):
            owners[pod.shape.once_moved.id].append(pod.owner)
    slots: dict[str, list[Slot]] = defaultdict(list)
    for each in move.landings:
        left = owners[each.shape.id]
        counts = Counter(left.pop() if left else "" for _ in range(each.count))
        slots[each.node] += (
            Slot(move.id, each.shape, count, now + RESERVED_SECONDS, owner)
            for owner, count in counts.items()
        )
    return slots


class OpenSlots:
    """Hands out open slots to pods. Commit `records()` before the view changes."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._left: dict[str, list[Slot]] = {}  # What remains, on each node that lost a slot here.
        self._places: dict[str, list[tuple[str, int]]] = defaultdict(list)  # By `Slot.key`.
        self._reserved: Counter[tuple[str, str]] = Counter()  # By move and key.
        self._unevicted: dict[str, Counter[str]] = {}  # By move, and then by key.
        for node, slots in sorted(view.plans.slots.items()):
            for index, slot in enumerate(slots):
                self._places[slot.key].append((node, index))
                self._reserved[slot.move, slot.key] += slot.count

    def take(self, pod: Admission, landed_on: str = "") -> tuple[str, Slot] | None:
        """Uses up an open slot for the pod, and returns it with its node.

        With `landed_on`, the pod has its place. A slot elsewhere is used up if that node has none.
        """
        found = min(
            (at for at in self._open_to(pod) if landed_on or not self._is_closed(at[0])),
            key=lambda at: (at[0] != landed_on, self._slot(*at).shape.id != pod.shape),
            default=None,
        )
        if found is None:
            return None
        node, index = found
        slot = self._slot(node, index)
        slots = self._left.setdefault(node, list(self._view.plans.slots[node]))
        slots[index] = replace(slot, count=slot.count - 1)
        self._reserved[slot.move, slot.key] -= 1
        if slot.count == 1:
            self._places[slot.key].remove(found)
        return node, slot

    def _open_to(self, pod: Admission) -> Iterator[tuple[str, int]]:
        for key in (pod.owner, pod.shape):
            yield from (at for at in self._places.get(key, ()) if self._is_open(self._slot(*at)))

    def _slot(self, node: str, index: int) -> Slot:
        return (self._left.get(node) or self._view.plans.slots[node])[index]

    def _is_closed(self, node: str) -> bool:
        return self._view.plans.nodes[node].node.closed

    def _is_open(self, slot: Slot) -> bool:
        if slot.move not in self._unevicted:
            decision = self._view.plans.decisions.get(slot.move)
            pods = self._view.movable_pods(*(decision.nodes if decision else ()))
            self._unevicted[slot.move] = Counter(
                k for e in pods for k in (e.owner, e.shape.once_moved.id)
            )
        return self._reserved[slot.move, slot.key] > self._unevicted[slot.move][slot.key]

    def records(self) -> list[SlotsHeld]:
        return [
            SlotsHeld(node, tuple(slot for slot in slots if slot.count))
            for node, slots in self._left.items()
        ]


def released(view: View, move: str) -> list[SlotsHeld]:
    """Returns the records that release what is left of a move's slots."""
    return [
        SlotsHeld(node, tuple(slot for slot in slots if slot.move != move))
        for node, slots in view.plans.slots.items()
        if any(slot.move == move for slot in slots)
    ]


def expired(view: View, now: float) -> list[SlotsHeld]:
    return [
        SlotsHeld(node, tuple(slot for slot in slots if now < slot.expires_at))
        for node, slots in view.plans.slots.items()
        if any(slot.expires_at <= now for slot in slots)
    ]


def next_expiry(view: View) -> float | None:
    moments = (slot.expires_at for slots in view.plans.slots.values() for slot in slots)
    return min(moments, default=None)
