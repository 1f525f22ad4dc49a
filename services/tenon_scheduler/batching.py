"""Decides when to run the solver: for a batch of new pods, or to retry unschedulable ones."""

from collections.abc import Iterable

from tenon_model.pacing import Throttle

_THROTTLE = Throttle(10, shortest=0.1)


class Batch:
    """Newly pending pods, which are due after `idle_seconds` with no more, or `max_seconds`."""

    def __init__(self, idle_seconds: float, max_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._max_seconds = max_seconds
        self._pods: dict[str, None] = {}
        self._first_at = self._last_at = 0.0

    def __len__(self) -> int:
        return len(self._pods)

    def add(self, pods: list[str], now: float) -> None:
        if pods:
            self._first_at = self._first_at if self._pods else now
            self._last_at = now
            self._pods.update(dict.fromkeys(pods))

    def due_at(self, *, more_coming: bool = False) -> float | None:
        """When to solve the batch. If more pods are known to be coming, idle time is ignored."""
        if not self._pods:
            return None
        latest = self._first_at + self._max_seconds
        return latest if more_coming else min(self._last_at + self._idle_seconds, latest)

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

    def due_at(self) -> float | None:
        return self._not_before if self.all_pods or self.inter_pod_rules else None

    def clear(self) -> None:
        self.all_pods = self.inter_pod_rules = False

    def throttle(self, began: float, now: float) -> None:
        self._not_before = now + _THROTTLE.pause_after(now - began)
