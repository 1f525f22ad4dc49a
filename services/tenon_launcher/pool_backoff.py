"""Makes a pool whose nodes keep failing back off, so that other pools get its pods."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tenon_cloud.protocol import NoCapacity
from tenon_model.pacing import Backoff
from tenon_model.plan import Event
from tenon_state.instances import InstanceRecord, Launch, PoolFailures
from tenon_state.slice import Noticed
from tenon_state.view import View

_FAILURES_TOLERATED = 2
_BACKOFF = Backoff(10.0, 300.0)


class PoolBackoff:
    """Counts each pool's failures since a node of it last became ready, and starts its backoffs."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._records = dict(view.instances.pools)  # Ahead of the log while a commit is under way.

    def records_after(self, launches: Sequence[Launch], now: float) -> Iterator[InstanceRecord]:
        """Yields the failure counts and events that follow from these launch records."""
        for launch in launches:
            entry = self._view.plans.nodes.get(launch.claim)
            if entry is None or entry.pool is None:
                continue
            before = self._records.get(entry.pool, PoolFailures(entry.pool))
            if launch.phase == "Ready" and before.failures:
                yield self._remember(PoolFailures(entry.pool))
            elif self._is_failure(launch):
                yield from self._failed(before, launch, now)
        for pool in [each for each in self._records if not self._view.objects.pool(each)]:
            yield self._remember(PoolFailures(pool))

    def _is_failure(self, launch: Launch) -> bool:
        """Whether the launch counts against its pool.

        Insufficient capacity does not count, but an instance that dies while starting does.
        """
        if launch.phase != "Terminated":
            return launch.phase == "Failed" and launch.reason != NoCapacity.reason
        instances = self._view.instances
        interruption = instances.interruptions.get(launch.claim)
        has_died = bool(launch.reason) or (interruption is not None and interruption.has_ended)
        return has_died and instances.launches[launch.claim].phase == "Launched"

    def _failed(self, before: PoolFailures, launch: Launch, now: float) -> Iterator[InstanceRecord]:
        pool, failures = before.pool, before.failures + 1
        if failures <= _FAILURES_TOLERATED or now < before.backs_off_until:
            yield self._remember(replace(before, failures=failures))
            return
        seconds = _BACKOFF.after(before.backoff_seconds)
        yield self._remember(PoolFailures(pool, failures, seconds, now + seconds))
        message = (
            f"{failures} of its nodes have failed in a row, so it launches nothing for "
            f"{seconds:g} s. The last: {launch.message or 'it was terminated as it started'}"
        )
        yield Noticed(Event("NodePool", pool, "BackingOff", message), now)

    def _remember(self, record: PoolFailures) -> PoolFailures:
        self._records[record.pool] = record
        if not record.failures:
            del self._records[record.pool]
        return record
