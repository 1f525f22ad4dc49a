"""Decides when to run the solver: for a batch of new pods, or to retry unschedulable ones."""

from collections.abc import Iterable
from typing import NamedTuple

from tenon_model.pacing import Throttle

_THROTTLE = Throttle(10, shortest=0.1)
_PATIENCE = 4  # How many times its idle time a batch waits while the load is rising.


class Outlook(NamedTuple):
    """What is known of the pods that will follow those in a batch."""

    has_unknown_pods: bool = False  # Pods are on their way that cannot be planned for yet.
    is_foreseen: bool = False  # All that are on their way can be, so their arrival is no news.
    is_rising: bool = False  # More demand is likely, and would better share this batch's nodes.


class Batch:
    """Newly pending pods, which are due after `idle_seconds` with no more, or `max_seconds`."""

    def __init__(self, idle_seconds: float, max_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._max_seconds = max_seconds
        self._pods: dict[str, None] = {}
        self._first_at = self._last_at = self._surprised_at = 0.0

    def __len__(self) -> int:
        return len(self._pods)

    def add(self, pods: list[str], now: float) -> None:
        if pods:
            self._first_at = self._first_at if self._pods else now
            self._last_at = now
            self._pods.update(dict.fromkeys(pods))

    def note_surprise(self, now: float) -> None:
        """Notes demand that was not foreseen: a new scale-up, or a pod that belongs to none."""
        self._surprised_at = now

    def due_at(self, outlook: Outlook) -> float | None:
        """When to solve the batch."""
        if not self._pods:
            return None
        latest = self._first_at + self._max_seconds
        if outlook.has_unknown_pods:
            return latest
        since = max(self._first_at, self._surprised_at) if outlook.is_foreseen else self._last_at
        return min(since + self._idle_seconds * (_PATIENCE if outlook.is_rising else 1), latest)

    def take(self) -> Iterable[str]:
        pods, self._pods = self._pods, {}
        return pods


class Retries:
    """Tracks whether a change in the cluster makes unschedulable pods worth another solve.

    Retries are throttled, so that in a busy cluster pods which can never be scheduled take about a
    tenth of the solver's time at most.
    """

    def __init__(self) -> None:
        self.all_pods = True  # Room, limits or offerings have changed.
        self.inter_pod_rules = False  # Pods were placed, which may meet an affinity or a spread.
        self._not_before = 0.0
        self._began: float | None = None

    def due_at(self) -> float | None:
        return self._not_before if self.all_pods or self.inter_pod_rules else None

    def clear(self) -> None:
        self.all_pods = self.inter_pod_rules = False

    def begin(self, now: float) -> None:
        self._began = now

    def end(self, now: float) -> None:
        """Starts the pause after a retry, if one has begun."""
        if self._began is not None:
            self._not_before, self._began = now + _THROTTLE.pause_after(now - self._began), None
