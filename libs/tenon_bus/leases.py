"""Leases choose which replica leads a cluster.

Two replicas may briefly both hold one. That is safe, because `log_writer.py` fences off the older.
"""

from time import monotonic

from nats.js.errors import APIError, NotFoundError

from tenon_bus import subjects
from tenon_bus.connection import Bus, lost_race

_RENEW_SECONDS = 3.0
_CLUSTERED_RENEW_SECONDS = 2.0  # Leaves more of the lease for an election in NATS.
_RECONNECT_SECONDS = 3.0  # After NATS restarts, a live holder may take this long to come back.


class Lease:
    """One replica's lease on leading one service for one cluster."""

    def __init__(self, bus: Bus, service: str, cluster: str, replica: str) -> None:
        self._bus = bus
        self._subject = subjects.lease(service, cluster)
        self._replica = replica
        self._sequence = 0
        self._renewed_at = float("-inf")

    @property
    def is_fresh(self) -> bool:
        """Whether this replica has the lease, and need not renew it yet."""
        seconds = _CLUSTERED_RENEW_SECONDS if self._bus.is_clustered else _RENEW_SECONDS
        return monotonic() - self._renewed_at < seconds

    async def hold(self) -> bool:
        """Takes or renews the lease, unless it is fresh. False if another replica has it."""
        return self.is_fresh or await self.renew()

    async def renew(self) -> bool:
        if self._sequence and await self._swap(self._sequence, self._replica):
            return True
        sequence, holder = await self._read()
        if holder not in ("", self._replica) and not await self._has_died(holder):
            return False
        return await self._swap(sequence, self._replica)

    async def release(self) -> None:
        if await self._swap(self._sequence, ""):
            await self._bus.client.publish(subjects.NUDGE)
        self._sequence, self._renewed_at = 0, float("-inf")

    async def _has_died(self, holder: str) -> bool:
        """Whether the holder has disconnected. If it is only frozen, its lease must expire."""
        settled = monotonic() - self._bus.reconnected_at > _RECONNECT_SECONDS
        return settled and await self._bus.answers(subjects.replica(holder), 0.2) is False

    async def _read(self) -> tuple[int, str]:
        try:
            stored = await self._bus.streams.get_last_msg(subjects.LEASES_STREAM, self._subject)
        except NotFoundError:
            return 0, ""
        return stored.seq or 0, (stored.data or b"").decode()

    async def _swap(self, sequence: int, holder: str) -> bool:
        """Writes the holder, unless the lease has changed since `sequence`."""
        headers = {"Nats-Expected-Last-Subject-Sequence": str(sequence)}
        try:
            ack = await self._bus.streams.publish(
                self._subject, holder.encode(), 2, headers=headers
            )
        except APIError as error:
            if not lost_race(error):
                raise
            self._sequence = 0
            return False
        self._sequence, self._renewed_at = ack.seq, monotonic()
        return True
