"""The simulated cloud's own record of its instances and injected faults.

It is stored in a log of its own, so it survives a crash of Tenon, as a real cloud would. No
decision of Tenon's reads it. The names of the record classes are their stored tags.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from tenon_model.launch import Instance, Market
from tenon_state.slice import Record, Slice

TERMINATED_KEPT = 50_000


class Started(Record, frozen=True):
    """An instance was launched for a request's token."""

    token: str
    instance: Instance
    running_at: float | None  # When it finishes booting, or None if it never does.


class Stopped(Record, frozen=True):
    """These instances were terminated."""

    ids: list[str]


class Shortage(Record, frozen=True):
    """Until `until`, there is no capacity in any market that matches the fields that are set."""

    since: float
    until: float
    instance_type: str | None = None
    zone: str | None = None
    capacity_type: str | None = None

    def covers(self, market: Market, now: float) -> bool:
        wanted = (self.instance_type, self.zone, self.capacity_type)
        return now < self.until and all(a in (None, b) for a, b in zip(wanted, market, strict=True))


class Warned(Record, frozen=True):
    """The instance has a spot interruption warning, and will be terminated at the time `at`."""

    id: str
    at: float


class Impaired(Record, frozen=True):
    """The instance is unhealthy."""

    id: str


class Duds(Record, frozen=True):
    """The next `count` instances never finish booting."""

    count: int


class Throttled(Record, frozen=True):
    """Until `until`, calls are rejected and have no effect."""

    until: float


class Muted(Record, frozen=True):
    """Until `until`, launches and terminations take effect, but their responses are lost."""

    until: float


Entry = Started | Stopped | Shortage | Warned | Impaired | Duds | Throttled | Muted


class SimState(Slice[Entry]):
    """The simulated cloud's current state, folded from the `sim` log."""

    log = "sim"
    record_type = Entry

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[str, Started] = {}
        self.terminated: dict[str, Started] = {}
        self.by_token: dict[str, Started] = {}
        self.reserved_in_use: Counter[str | None] = Counter()  # Live instances by reservation.
        self.shortages: list[Shortage] = []
        self.warned: dict[str, float] = {}
        self.impaired: set[str] = set()
        self.never_joining = 0
        self.throttled_until = 0.0
        self.muted_until = 0.0

    def apply(self, record: Entry) -> None:
        match record:
            case Started():
                self.live[record.instance.id] = self.by_token[record.token] = record
                self.reserved_in_use[record.instance.reservation_id] += 1
                self.never_joining = max(0, self.never_joining - (record.running_at is None))
            case Warned() if record.id in self.live:
                self.warned.setdefault(record.id, record.at)
            case Impaired() if record.id in self.live:
                self.impaired.add(record.id)
            case Duds():
                self.never_joining = record.count
            case Throttled():
                self.throttled_until = record.until
            case Muted():
                self.muted_until = record.until
            case Stopped():
                for instance_id in record.ids:
                    self._stop(instance_id)
            case Shortage():
                self.shortages = [each for each in self.shortages if each.until > record.since]
                self.shortages.append(record)

    def _stop(self, instance_id: str) -> None:
        if started := self.live.pop(instance_id, None):
            self.reserved_in_use[started.instance.reservation_id] -= 1
            self.terminated[instance_id] = started
            self.warned.pop(instance_id, None)
            self.impaired.discard(instance_id)
            if len(self.terminated) > TERMINATED_KEPT:
                oldest = self.terminated.pop(next(iter(self.terminated)))
                self.by_token.pop(oldest.token, None)

    def records(self) -> Iterator[Entry]:
        yield from self.terminated.values()
        yield Stopped(list(self.terminated))
        yield from self.live.values()
        yield from self.shortages
        yield from (Warned(*each) for each in self.warned.items())
        yield from map(Impaired, sorted(self.impaired))
        yield from (
            Duds(self.never_joining),
            Throttled(self.throttled_until),
            Muted(self.muted_until),
        )

    def instance(self, started: Started, now: float) -> Instance:
        """Returns the instance in the state that it has reached at `now`."""
        if started.instance.id not in self.live:
            return replace(started.instance, state="terminated")
        is_running = started.running_at is not None and now >= started.running_at
        return replace(
            started.instance,
            state="running" if is_running else "pending",
            impaired=started.instance.id in self.impaired,
        )
