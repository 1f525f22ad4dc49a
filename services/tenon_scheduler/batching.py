"""Decides when the pods that wait are worth a solve."""

from collections.abc import Iterable

from tenon_model.pacing import Throttle

_THROTTLE = Throttle(10, shortest=0.1)


class Batch:
    """New pods. It closes after a lull, or when its first pod has waited long enough."""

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
        """A pause while intake works through a backlog is no lull."""
        if not self._pods:
            return None
        latest = self._first_at + self._max_seconds
        return latest if more_coming else min(self._last_at + self._idle_seconds, latest)

    def take(self) -> Iterable[str]:
        pods, self._pods = self._pods, {}
        return pods


class Retries:
    """Whether unschedulable pods deserve another try.

    They rest between tries in proportion to what the last one cost, so that in a busy cluster a
    heap of hopeless pods takes about a tenth of the solver's time at most.
    """

    def __init__(self) -> None:
        self.all_pods = True  # Room, limits or offerings have changed.
        self.sociable_pods = False  # Pods have landed, which may meet an affinity or a spread.
        self._rested_at = 0.0

    def due_at(self) -> float | None:
        return self._rested_at if self.all_pods or self.sociable_pods else None

    def clear(self) -> None:
        self.all_pods = self.sociable_pods = False

    def rest(self, began: float, now: float) -> None:
        self._rested_at = now + _THROTTLE.pause_after(now - began)
