"""The AWS implementation of the `Fleet` protocol."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from tenon_cloud.aws import instances, tags
from tenon_cloud.aws.addresses import SubnetAddresses
from tenon_cloud.aws.api import Api, Json
from tenon_cloud.aws.blaming import Blame
from tenon_cloud.aws.interruptions import WAIT_SECONDS, InterruptionQueue
from tenon_cloud.aws.launching import FleetLauncher
from tenon_cloud.aws.naming import InstanceNames
from tenon_cloud.aws.preparing import RequestPreparer
from tenon_cloud.aws.status_checks import StatusChecks
from tenon_cloud.aws.templates import Templates
from tenon_cloud.aws.terminating import Terminator
from tenon_cloud.protocol import Chore, Launched, NodeNames
from tenon_model.launch import Instance, LaunchRequest
from tenon_model.notice import Notice
from tenon_state.offerings import Offerings

_CLEANING_SECONDS = 300.0
_STATUS_SECONDS = 60.0
_NAMING_SECONDS = 15.0


class AwsFleet:
    """One cluster's EC2 instances.

    Notices come from the interruption queue, from EC2's scheduled events, and from what listing
    the instances shows.
    """

    poll_seconds = 2.0
    sweep_seconds = 30.0
    listing_lag = 120.0

    def __init__(
        self, api: Api, owner: tags.Owner, offerings: Offerings, queue: str | None
    ) -> None:
        self._api = api
        self._owner = owner
        self._offerings = offerings
        self._templates = Templates(api, owner)
        addresses = SubnetAddresses(api)
        self._preparer = RequestPreparer(owner, offerings, self._templates, addresses)
        blame = Blame(offerings, addresses)
        self._launcher = FleetLauncher(api, self._preparer, self._templates, blame)
        self._terminator = Terminator(api, owner)
        self._status = StatusChecks(api)
        self._names = InstanceNames(api)
        self._queue = InterruptionQueue(api, queue) if queue and not api.read_only else None
        # Tokens that were prepared here and not yet sent to EC2.
        self._never_sent: set[str] = set()
        self._of_other_clusters: set[str] = set()  # Instances of other Tenon clusters.
        self._reserved: set[str] = set()
        # Notices from the last listing, and whether each is acknowledged.
        self._observed: dict[Notice, bool] = {}
        self._has_observed = asyncio.Event()

    async def prepare(self, request: LaunchRequest) -> LaunchRequest:
        prepared = await self._preparer.prepare(request)
        self._never_sent.add(request.token)
        return prepared

    async def launch(self, request: LaunchRequest) -> Launched:
        """Launches an instance. A retry looks for the claim's instance first, as EC2's tokens
        expire.
        """
        if request.token in self._never_sent:
            self._never_sent.remove(request.token)
        else:
            claimed = {f"tag:{tags.CLAIM}": request.claim}
            for each in await instances.describe(self._api, self._owner, claimed):
                if instances.belongs_to(self._owner, each):
                    found = instances.instance_of(each)
                    origin = found.origin.completed_by(request.prepared.origin)
                    return Launched(replace(found, origin=origin))
        return await self._launcher.launch(request)

    async def instances(self, ids: Sequence[str] | None = None) -> list[Instance]:
        listed = await instances.describe_live(self._api, self._owner, ids)
        mine = [each for each in listed if instances.belongs_to(self._owner, each)]
        if ids is None:
            self._of_other_clusters = _ids(listed) - _ids(mine)
            self._observe(mine)
            self._names.observe(mine)
        found = map(instances.instance_of, mine)
        return [replace(each, impaired=each.id in self._status.impaired) for each in found]

    async def terminate(self, ids: Sequence[str]) -> None:
        await self._terminator.terminate(ids)

    async def unterminated(self, ids: Sequence[str]) -> set[str]:
        states = (*instances.LIVE, "shutting-down")
        return _ids(await instances.describe_live(self._api, self._owner, ids, states))

    async def why_terminated(self, ids: Sequence[str]) -> dict[str, str]:
        ended = await instances.describe_live(self._api, self._owner, ids, instances.ENDING)
        return {each["InstanceId"]: instances.state_reason(each) for each in ended}

    def chores(self, node_names: NodeNames) -> Sequence[Chore]:
        rename = partial(self._names.rename, node_names)
        return (
            Chore(self._status.read, _STATUS_SECONDS, "EC2's status checks cannot be read"),
            Chore(rename, _NAMING_SECONDS, "instances cannot be named after their Nodes"),
            Chore(self._templates.clean, _CLEANING_SECONDS, "launch templates cannot be deleted"),
        )

    async def notices(self) -> list[Notice]:
        if self._queue is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_observed.wait(), WAIT_SECONDS)
        if self._has_observed.is_set():
            self._has_observed.clear()
            return [each for each, acknowledged in self._observed.items() if not acknowledged]
        received = await self._queue.receive() if self._queue else []
        # A message about another Tenon cluster's instance stays in the queue for that cluster.
        theirs = {each.receipt for each in received if each.instance_id in self._of_other_clusters}
        return [
            Notice(each.kind, each.instance_id, each.message) if each.receipt in theirs else each
            for each in received
            if each.instance_id not in self._of_other_clusters
        ]

    async def acknowledge(self, notices: Sequence[Notice]) -> None:
        self._observed |= {each: True for each in notices if each in self._observed}
        if self._queue:
            await self._queue.delete({each.receipt for each in notices if each.receipt})

    def _observe(self, listed: list[Json]) -> None:
        """Derives notices from a full listing, so that they arrive even without a queue."""
        observed = self._observed
        self._observed = {each: observed.get(each, False) for each in self._shown_by(listed)}
        self._reserved &= _ids(listed)
        self._reserved |= _ids([each for each in listed if each.get("CapacityReservationId")])
        if not all(self._observed.values()):
            self._has_observed.set()

    def _shown_by(self, listed: list[Json]) -> Iterator[Notice]:
        statuses = (each.status for each in self._offerings.offered.values() if each.status)
        ending = {r.id for each in statuses for r in each.reservations if r.state == "expiring"}
        for each in listed:
            name, state = each["InstanceId"], each["State"]["Name"]
            reservation = each.get("CapacityReservationId")
            was_reserved = name in self._reserved or tags.RESERVATION in tags.tags_of(each)
            if state in ("stopping", "stopped"):
                yield Notice("StateChange", name, f"the instance is {state}")
            elif event := self._status.scheduled.get(name):
                yield Notice(
                    "ScheduledMaintenance", name, f"AWS has scheduled maintenance: {event}"
                )
            elif reservation in ending:
                yield Notice("ReservationInterruption", name, f"{reservation} is about to end")
            elif was_reserved and not reservation and state == "running":
                yield Notice("ReservationEnded", name, "its capacity reservation has ended")


def _ids(described: list[Json]) -> set[str]:
    return {each["InstanceId"] for each in described}
