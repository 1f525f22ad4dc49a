"""Slots: room that is reserved on a node for the pods which a move will evict.

Under Kubernetes an evicted pod is replaced by one with another name, so a slot is for a shape. It
opens only once a pod of that shape has left the move's nodes, so a scale-up cannot take it first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from tenon_state.plans import Slot, SlotsHeld
from tenon_state.view import View

RESERVED_SECONDS = 3600.0
LINGER_SECONDS = 30.0  # Slots outlast a move by this, since controllers may recreate pods late.


class OpenSlots:
    """Hands out open slots to pods. Commit `records()` before the view changes."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._left: dict[str, list[Slot]] = {}  # What remains, on each node that lost a slot here.
        self._places: dict[str, list[tuple[str, int]]] = defaultdict(list)  # By shape.
        self._reserved: Counter[tuple[str, str]] = Counter()  # By move and shape.
        self._waiting: dict[str, Counter[str]] = {}  # By move: pods that have yet to leave.
        for node, slots in sorted(view.plans.slots.items()):
            for index, slot in enumerate(slots):
                self._places[slot.shape.id].append((node, index))
                self._reserved[slot.move, slot.shape.id] += slot.count

    def take(self, shape: str, landed_on: str = "") -> str | None:
        """Uses up an open slot for the shape, and returns its node. It prefers `landed_on`."""
        places = self._places.get(shape, [])
        for node, index in (
            sorted(places, key=lambda at: at[0] != landed_on) if landed_on else places
        ):
            slot = (self._left.get(node) or self._view.plans.slots[node])[index]
            if self._is_open(slot) and (landed_on or not self._view.plans.nodes[node].node.closed):
                slots = self._left.setdefault(node, list(self._view.plans.slots[node]))
                slots[index] = replace(slot, count=slot.count - 1)
                self._reserved[slot.move, shape] -= 1
                if slot.count == 1:
                    places.remove((node, index))
                return node
        return None

    def _is_open(self, slot: Slot) -> bool:
        if slot.move not in self._waiting:
            decision = self._view.plans.decisions.get(slot.move)
            self._waiting[slot.move] = self._view.movable(*(decision.nodes if decision else ()))
        return self._reserved[slot.move, slot.shape.id] > self._waiting[slot.move][slot.shape.id]

    def records(self) -> list[SlotsHeld]:
        return [
            SlotsHeld(node, tuple(slot for slot in slots if slot.count))
            for node, slots in self._left.items()
        ]


def cut_short(view: View, move: str, expires_at: float | None) -> list[SlotsHeld]:
    """Makes a move's slots expire by `expires_at`, or releases them at once if it is None."""

    def kept(slots: Iterable[Slot]) -> Iterable[Slot]:
        for slot in slots:
            if slot.move != move:
                yield slot
            elif expires_at is not None:
                yield replace(slot, expires_at=min(slot.expires_at, expires_at))

    return [
        SlotsHeld(node, tuple(kept(slots)))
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
