"""How long a loop waits: after a failure (`Backoff`), or after costly work (`Throttle`)."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Backoff:
    """Exponential back-off: a delay, in seconds, that doubles with each failure in a row."""

    shortest: float
    longest: float

    def after(self, delay: float) -> float:
        """The delay that follows `delay`, which is 0 before the first failure."""
        return min(2 * delay or self.shortest, self.longest)

    def after_run(self, delay: float, ran_for: float) -> float:
        """The same for a task that is restarted. One that outlasted `longest` starts afresh."""
        return self.after(delay) if ran_for < self.longest else self.shortest


@dataclass(frozen=True)
class Throttle:
    """Caps a loop's share of the time: it pauses for `ratio` times as long as it has worked."""

    ratio: float
    shortest: float = 0.0
    longest: float = inf

    def pause_after(self, seconds_worked: float) -> float:
        return min(max(self.ratio * seconds_worked, self.shortest), self.longest)
