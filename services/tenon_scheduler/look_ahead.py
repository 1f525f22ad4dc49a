"""Adds to a batch the pods that ReplicaSets are about to create, and reserves slots for them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tenon_model.pod import PodGroup, PodShape
from tenon_model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS
from tenon_scheduler.batching import Outlook
from tenon_state.plans import Slot, SlotsHeld
from tenon_state.view import View

SLOT_SECONDS = 120.0

_MOST_FOR_EACH_WAITING = 4.0
"""Forecast pods may ask for this many times what the scale-ups' waiting pods do. A quota can still
refuse them, and this bounds what is then bought for nothing."""

_ORDINARY = frozenset({CPU, MEMORY, EPHEMERAL_STORAGE})


class Forecast(NamedTuple):
    """The pods that do not exist yet, and that a batch is planned with."""

    groups: dict[str, PodGroup]  # By owner. Their names sort after those of real pods.
    is_all: bool  # False if more are coming than it is safe to buy for.

    def slots(self, view: View, placed: Mapping[str, str], now: float) -> list[SlotsHeld]:
        """Returns the records that reserve their places, given the node of each placed pod."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for owner, group in self.groups.items():
            for node in filter(None, map(placed.get, group.pods)):
                counts[node][owner] += 1
        return [
            SlotsHeld(
                node,
                view.plans.slots.get(node, ())
                + tuple(
                    Slot("", self.groups[owner].shape, count, now + SLOT_SECONDS, owner)
                    for owner, count in owners.items()
                ),
            )
            for node, owners in counts.items()
        ]


NO_FORECAST = Forecast({}, is_all=True)


class Surprises:
    """Tells demand that is news from the pods of scale-ups that are already known."""

    def __init__(self, view: View) -> None:
        self._objects = view.objects
        self._wanted: dict[str, int] = {}

    def any_in(self, new_pods: Iterable[str]) -> bool:
        """Whether a scale-up has begun or grown since the last call, or a pod belongs to none."""
        before, pods = self._wanted, self._objects.pods
        self._wanted = {each.owner: each.replicas for each in self._objects.synced.scale_ups}
        has_grown = any(count > before.get(owner, 0) for owner, count in self._wanted.items())
        return has_grown or any(pods[e].owner not in self._wanted for e in new_pods if e in pods)


def forecast_of(view: View) -> Forecast:
    """Returns the pods that each scale-up lacks and that no slot is waiting for."""
    objects = view.objects
    if not objects.synced.scale_ups:
        return NO_FORECAST
    waiting = [each for each in objects.pods.values() if not each.node]
    # A real pod shows what webhooks add to its template.
    real = {each.owner: objects.shapes[each.shape] for each in waiting}
    known = Counter(each.owner for each in objects.pods.values() if not each.terminating)
    slots = [each for on_node in view.plans.slots.values() for each in on_node]
    for slot in slots:
        known[slot.owner] += slot.count
    missing = {
        each.owner: (shape, count)
        for each in objects.synced.scale_ups
        if (count := each.replicas - known[each.owner]) > 0
        and _is_safe_to_forecast(shape := real.get(each.owner, each.shape))
    }
    owners = {each.owner for each in objects.synced.scale_ups}
    have = _totals((objects.shapes[each.shape], 1) for each in waiting if each.owner in owners)
    reserved = _totals((each.shape, each.count) for each in slots if not each.move)
    want = _totals(missing.values())
    room = {name: max(_MOST_FOR_EACH_WAITING * have[name] - reserved[name], 0) for name in +want}
    share = min([1.0, *(amount / want[name] for name, amount in room.items())])
    groups = {
        owner: PodGroup(shape, [f"~{owner}/{n}" for n in range(math.floor(count * share))])
        for owner, (shape, count) in missing.items()
    }
    return Forecast({owner: e for owner, e in groups.items() if e.pods}, is_all=share == 1)


def outlook(view: View) -> Outlook:
    """Says what an open batch may still have to wait for."""
    synced, forecast = view.objects.synced, forecast_of(view)
    nodes = view.plans.nodes.values() if view.capabilities.recreates_pods else ()
    return Outlook(
        has_unknown_pods=view.objects.consumed.backlog > 0
        or synced.unjudged
        or not forecast.is_all,
        is_foreseen=bool(synced.scale_ups),
        is_rising=bool(forecast.groups) or any(e.phase in ("Planned", "Launched") for e in nodes),
    )


def abandoned_slots(view: View) -> list[SlotsHeld]:
    """Returns the records that release the slots of scale-ups that have ended or failed."""
    owners = {each.owner for each in view.objects.synced.scale_ups}
    kept = {
        node: tuple(each for each in slots if each.move or each.owner in owners)
        for node, slots in view.plans.slots.items()
    }
    return [
        SlotsHeld(node, slots) for node, slots in kept.items() if slots != view.plans.slots[node]
    ]


def _is_safe_to_forecast(shape: PodShape) -> bool:
    """Accelerators are too dear to buy on a forecast, and Tenon cannot bind some pods itself."""
    return shape.requests.keys() <= _ORDINARY and not (shape.obstacle or shape.needs_scheduler)


def _totals(pods: Iterable[tuple[PodShape, int]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for shape, count in pods:
        totals[PODS] += count
        for resource in (CPU, MEMORY):
            totals[resource] += count * shape.requests.get(resource, 0)
    return totals
