"""The AWS implementation of the `Cloud` protocol."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from tenon_cloud.aws import instances
from tenon_cloud.aws.api import Api, AwsError, chunks
from tenon_cloud.aws.class_catalog import learn_memory, resolved_catalog
from tenon_cloud.aws.control_plane import GivenCluster
from tenon_cloud.aws.fleet import AwsFleet
from tenon_cloud.aws.live_offerings import LiveOfferings, NoOfferings
from tenon_cloud.aws.resolving import resolve
from tenon_cloud.aws.tags import Owner
from tenon_model.catalog import DEFAULT_OPTIONS, Catalog, CatalogOptions
from tenon_model.class_status import ClassStatus, Condition
from tenon_model.node import Node
from tenon_model.node_class import NodeClass
from tenon_state.offerings import Offered, Offerings


class AwsCloud:
    """Resolves node classes against an AWS account, prices them, and opens fleets."""

    refresh_seconds: float | None = 60.0

    def __init__(
        self,
        region: str,
        cluster_name: str,
        queue: str | None = None,
        *,
        read_only: bool = False,
        given: GivenCluster | None = None,
        options: CatalogOptions = DEFAULT_OPTIONS,
    ) -> None:
        self._api = Api(region, read_only=read_only)
        self._live = LiveOfferings(self._api, options)
        self._options = options
        self._cluster_name = cluster_name
        self._queue = queue
        self._given = given or GivenCluster()

    async def close(self) -> None:
        await self._api.close()

    async def offer(
        self, cluster: str, node_class: NodeClass, last: Offered | None, nodes: Sequence[Node]
    ) -> Offered:
        """Returns the class's catalog and status. Failures go in the status, and never raise."""
        owner, earlier = Owner(self._cluster_name, cluster), last.status if last else None
        is_good = last and earlier and earlier.ready and _same_spec(last.node_class, node_class)
        status = await resolve(
            self._api, owner, node_class, earlier if is_good else None, self._given
        )
        if earlier and earlier.images == status.images:
            status = replace(status, memory=earlier.memory)
        if not status.ready:
            return Offered(node_class, Catalog(self._api.region, (), ()), status)
        problems = await self._live.refresh()
        if last and is_good and not (self._live.has_types or last.catalog.prices_dated):
            kept = [f"{each}: using the last good catalog" for each in problems]
            return Offered(node_class, last.catalog, _warned(status, kept))
        try:
            return await self._priced(owner, node_class, status, last, nodes)
        except NoOfferings as error:
            unpriced = Condition("CatalogReady", False, "NoCatalog", str(error))
            status = replace(status, conditions=(*status.conditions, unpriced))
            return Offered(node_class, Catalog(self._api.region, (), ()), status)

    async def _priced(
        self,
        owner: Owner,
        node_class: NodeClass,
        status: ClassStatus,
        last: Offered | None,
        nodes: Sequence[Node],
    ) -> Offered:
        # A catalog without a status came from the simulated cloud.
        earlier = last.catalog if last and last.status else None
        region_offerings, warnings = await asyncio.to_thread(self._live.current, earlier)
        try:
            in_use = await self._reserved_in_use(owner, status)
        except AwsError as error:
            in_use = Counter()
            warnings.append(f"{error}: reservations may seem fuller than they are")
        status = replace(
            status, memory=learn_memory(region_offerings, node_class, nodes, status.memory)
        )
        catalog = await asyncio.to_thread(
            resolved_catalog, region_offerings, node_class, status, in_use, self._options
        )
        return Offered(node_class, catalog, _warned(status, warnings))

    async def _reserved_in_use(self, owner: Owner, status: ClassStatus) -> Counter[str]:
        in_use: Counter[str] = Counter()
        for ids in chunks([each.id for each in status.reservations], 100):
            wanted = {"instance-state-name": ("pending", "running"), "capacity-reservation-id": ids}
            in_use.update(
                each.get("CapacityReservationId", "")
                for each in await instances.describe(self._api, owner, wanted)
                if instances.belongs_to(owner, each)
            )
        return in_use

    @asynccontextmanager
    async def fleet(self, cluster: str, offerings: Offerings) -> AsyncIterator[AwsFleet]:
        yield AwsFleet(self._api, Owner(self._cluster_name, cluster), offerings, self._queue)


def _same_spec(one: NodeClass, other: NodeClass) -> bool:
    """Compares two node classes, ignoring the fields that come from the object's status."""
    return (
        replace(one, zones=other.zones, reservations=other.reservations, ready=other.ready) == other
    )


def _warned(status: ClassStatus, warnings: Sequence[str]) -> ClassStatus:
    return replace(status, warnings=(*status.warnings, *warnings))
