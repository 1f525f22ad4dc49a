"""The simulated cloud. It models launch tokens, fallback, reservations and boot time."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from time import time

import msgspec
from nats.aio.msg import Msg

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS, Bus
from tenon_bus.log_reader import LogReader
from tenon_bus.log_writer import LogWriter
from tenon_cloud.protocol import Chore, Launched, NoCapacity, NodeNames, Unavailable
from tenon_cloud.sim.faults import (
    Fault,
    Interrupt,
    NeverJoins,
    NoCapacityFault,
    Throttle,
    Timeout,
    Unhealthy,
    Vanish,
)
from tenon_cloud.sim.state import (
    Duds,
    Entry,
    Impaired,
    Muted,
    Shortage,
    SimState,
    Started,
    Stopped,
    Throttled,
    Warned,
)
from tenon_model.catalog import Catalog
from tenon_model.class_status import Origin, class_origin
from tenon_model.launch import Choice, Exclusion, Instance, LaunchRequest
from tenon_model.node import Node
from tenon_model.node_class import NodeClass
from tenon_model.notice import Notice
from tenon_state.offerings import Offered, Offerings

_WAIT_SECONDS = 20.0
_WARNING = "the simulated cloud is taking its instance back"


class SimulatedCloud:
    """Implements `Cloud` with a fixed catalog for each node class."""

    refresh_seconds: float | None = None

    def __init__(
        self, bus: Bus, catalog_for: Callable[[NodeClass], Catalog], boot_seconds: float
    ) -> None:
        self._bus = bus
        self._catalog_for = catalog_for
        self._boot_seconds = boot_seconds

    async def offer(
        self, cluster: str, node_class: NodeClass, last: Offered | None, nodes: Sequence[Node]
    ) -> Offered:
        return Offered(node_class, await asyncio.to_thread(self._catalog_for, node_class))

    async def close(self) -> None:
        return

    @asynccontextmanager
    async def fleet(self, cluster: str, offerings: Offerings) -> AsyncIterator["SimulatedFleet"]:
        state = SimState()
        reader = LogReader(self._bus, cluster, state)
        writer = LogWriter(reader)
        fleet = SimulatedFleet(state, writer, offerings, self._boot_seconds)
        await reader.create()
        async with asyncio.TaskGroup() as group:
            following = group.create_task(reader.follow())
            await writer.take_over()
            writing = group.create_task(writer.run())
            faults = await self._bus.client.subscribe(
                subjects.faults(cluster), cb=fleet.answer_fault_request
            )
            try:
                yield fleet
            finally:
                following.cancel()
                writing.cancel()
                with suppress(*BUS_ERRORS):
                    await faults.unsubscribe()


class SimulatedFleet:
    """Implements `Fleet` by writing records to the `sim` log."""

    poll_seconds = 0.05
    listing_lag = 0.0

    def __init__(
        self, state: SimState, writer: LogWriter[Entry], offerings: Offerings, boot_seconds: float
    ) -> None:
        self._state = state
        self._writer = writer
        self._offerings = offerings
        self._boot_seconds = boot_seconds
        self._unwritten: dict[str, Started] = {}  # Launches not yet in the log, by token.
        self._acknowledged: set[str] = set()
        self._has_new_fault = asyncio.Event()

    @property
    def sweep_seconds(self) -> float:
        return min(max(2.0, len(self._state.live) / 20), 10.0)

    async def prepare(self, request: LaunchRequest) -> LaunchRequest:
        return request

    async def launch(self, request: LaunchRequest) -> Launched:
        self._raise_if_throttled()
        sold_out: list[Exclusion] = []
        if request.token in self._state.by_token or request.token in self._unwritten:
            await self._writer.append(())  # Waits for the earlier write of this token.
        else:
            started = self._unwritten[request.token] = self._choose(request, sold_out)
            await self._writer.append([started])
        self._unwritten.pop(request.token, None)
        self._raise_if_muted()
        instance = self._state.instance(self._state.by_token[request.token], time())
        return Launched(instance, tuple(sold_out))

    def _raise_if_throttled(self) -> None:
        if time() < self._state.throttled_until:
            raise Unavailable("the simulated cloud is throttling calls")

    def _raise_if_muted(self) -> None:
        if time() < self._state.muted_until:
            raise Unavailable("the call to the simulated cloud timed out")

    def _choose(self, request: LaunchRequest, sold_out: list[Exclusion]) -> Started:
        now, offered = time(), self._offerings.offered.get(request.node_class)
        for choice in request.choices:
            for zone in choice.zones:
                market = (choice.instance_type, zone, choice.capacity_type)
                if any(each.covers(market, now) for each in self._state.shortages):
                    sold_out.append(Exclusion(*market))
                elif self._has_room(request.node_class, choice):
                    name = f"i-{secrets.randbits(68):017x}"
                    instance = Instance(
                        name,
                        f"sim:///{zone}/{name}",
                        request.claim,
                        *market,
                        launched_at=now,
                        reservation_id=choice.reservation_id,
                        origin=class_origin(offered.node_class, None) if offered else Origin(),
                    )
                    return Started(request.token, instance, self._running_at(now))
        raise NoCapacity(tuple(sold_out))

    def _running_at(self, now: float) -> float | None:
        unwritten = (e for token, e in self._unwritten.items() if token not in self._state.by_token)
        never_joins = self._state.never_joining > sum(each.running_at is None for each in unwritten)
        return None if never_joins else now + self._boot_seconds

    def _has_room(self, node_class: str, choice: Choice) -> bool:
        """Whether the choice's reservation, if it has one, has an instance left."""
        if choice.reservation_id is None:
            return True
        offered = self._offerings.offered.get(node_class)
        kinds = offered.catalog.instance_types if offered else ()
        sizes = [
            offering.count
            for kind in kinds
            if kind.name == choice.instance_type
            for offering in kind.offerings
            if offering.reservation_id == choice.reservation_id
        ]
        unwritten = Counter(
            each.instance.reservation_id
            for token, each in self._unwritten.items()
            if token not in self._state.by_token
        )
        reserved_in_use = (
            self._state.reserved_in_use[choice.reservation_id] + unwritten[choice.reservation_id]
        )
        return any(size is None or reserved_in_use < size for size in sizes)

    async def instances(self, ids: Sequence[str] | None = None) -> list[Instance]:
        self._raise_if_throttled()
        return self.live_instances(ids)

    def live_instances(self, ids: Sequence[str] | None = None) -> list[Instance]:
        """Lists the live instances for the simulated kubelets, which throttling does not affect."""
        live, now = self._state.live, time()
        wanted = live if ids is None else ids
        return [self._state.instance(live[each], now) for each in wanted if each in live]

    async def restore(self, instances: Sequence[Instance]) -> None:
        """Records as running any of these instances that the log does not know."""
        known = self._state.live.keys() | self._state.terminated.keys()
        if lost := [Started(each.id, each, 0.0) for each in instances if each.id not in known]:
            await self._writer.append(lost)

    async def terminate(self, ids: Sequence[str]) -> None:
        self._raise_if_throttled()
        await self._writer.append([Stopped(list(ids))])
        self._raise_if_muted()

    async def unterminated(self, ids: Sequence[str]) -> set[str]:
        return {each.id for each in await self.instances(ids)}

    async def why_terminated(self, ids: Sequence[str]) -> dict[str, str]:
        return {}  # A simulated instance vanishes without a word.

    def chores(self, node_names: NodeNames) -> Sequence[Chore]:
        return ()

    async def notices(self) -> list[Notice]:
        """Returns new interruption warnings, and terminates instances whose warning has run out.

        No timer is needed for that, because the launcher calls this method continuously.
        """
        self._has_new_fault.clear()
        warned, now = self._state.warned, time()
        if due := [each for each, at in warned.items() if at <= now]:
            await self._writer.append([Stopped(due)])
        self._acknowledged &= warned.keys()
        if unacknowledged := sorted(warned.keys() - self._acknowledged):
            return [Notice("SpotInterruption", each, _WARNING) for each in unacknowledged]
        with suppress(TimeoutError):
            async with asyncio.timeout(min([now + _WAIT_SECONDS, *warned.values()]) - now):
                await self._has_new_fault.wait()
        return []

    async def acknowledge(self, notices: Sequence[Notice]) -> None:
        self._acknowledged.update(each.instance_id for each in notices)

    async def answer_fault_request(self, request: Msg) -> None:
        refusal = await self.inject(msgspec.json.decode(request.data, type=Fault))
        await request.respond(refusal.encode())

    async def inject(self, fault: Fault) -> str:
        """Injects a fault. Returns why that is impossible, or "" on success."""
        now = time()
        entry: Entry
        if isinstance(fault, NoCapacityFault):
            market = (fault.instance_type, fault.zone, fault.capacity_type)
            entry = Shortage(now, now + fault.seconds, *market)
        elif isinstance(fault, NeverJoins):
            entry = Duds(fault.count)
        elif isinstance(fault, Throttle | Timeout):
            entry = (Throttled if isinstance(fault, Throttle) else Muted)(now + fault.seconds)
        else:
            live = (each.instance for each in self._state.live.values())
            target = next((each.id for each in live if each.claim == fault.node), None)
            if target is None:
                return "the simulated cloud runs no instance for that node"
            entry = _record_of_fault(fault, target, now)
        await self._writer.append([entry])
        self._has_new_fault.set()
        return ""


def _record_of_fault(fault: Interrupt | Vanish | Unhealthy, instance_id: str, now: float) -> Entry:
    if isinstance(fault, Interrupt):
        return Warned(instance_id, now + fault.seconds)
    return Stopped([instance_id]) if isinstance(fault, Vanish) else Impaired(instance_id)
