"""The catalog service's loop, on the virtual clock, with a cloud that a test scripts."""

import asyncio
from contextlib import asynccontextmanager
from unittest import mock

import pytest
from msgspec import Raw

from tenon_catalog.service import CatalogService, news
from tenon_model.catalog import Catalog
from tenon_model.class_status import ClassStatus, Condition
from tenon_model.node_class import NodeClass
from tenon_model.pool import NodePool
from tenon_runtime.settings import Settings
from tenon_state.objects import Stored
from tenon_state.offerings import Offered
from tenon_state.slice import Noticed
from tests.simulation.logs import Logs
from tests.support import clock
from tests.support.bus import running

HOUR = 3600
EMPTY = Catalog("us-east-1", (), ())
READY = ClassStatus()
NO_SUBNET = ClassStatus(conditions=(Condition("SubnetsReady", False, message="no subnet"),))
NO_IMAGE = ClassStatus(conditions=(Condition("AMIsReady", False, message="no image"),))
STALE = ClassStatus(warnings=("using the last good prices",))


class Scene:
    """The logs that the service works on, and the cloud that it asks."""

    def __init__(self, refresh_seconds=None, status=READY):
        self.refresh_seconds, self.status = refresh_seconds, status
        self.asked, self.written = [], []
        self.logs = Logs(seed=0)
        self.logs.after_folding.append(self._hear)
        self.offered = self.logs.view.offerings.offered

    def _hear(self, log, records):
        if log == "offerings":
            self.written += records

    async def offer(self, cluster, node_class, last, nodes):
        self.asked.append(node_class.name)
        return Offered(node_class, EMPTY, self.status)

    @asynccontextmanager
    async def leading(self):
        with mock.patch("tenon_catalog.service.open_cloud", return_value=self):
            service = CatalogService(Settings(), None, None)
        async with self.logs.term(CatalogService) as term, running(service.lead(term)) as leader:
            await asyncio.sleep(1)
            yield
            assert not leader.done(), leader.exception()

    async def store(self, kind, name, **meaning):
        self.logs.write("objects", [Stored(kind, name, Raw(b"{}"), **meaning)])
        await asyncio.sleep(1)

    async def pool(self, name, node_class):
        await self.store("NodePool", name, pool=NodePool(name, node_class=node_class))


@clock.virtual
async def test_a_class_has_a_catalog_only_while_a_pool_names_it():
    scene = Scene()
    async with scene.leading():
        await scene.store("EC2NodeClass", "unused", node_class=NodeClass("unused"))
        await scene.pool("web", "general")
        await scene.pool("batch", "general")
        await scene.pool("training", "gpu")
        assert scene.offered.keys() == {"general", "gpu"}
        await scene.pool("training", "general")
        assert scene.offered.keys() == {"general"}
        await asyncio.sleep(24 * HOUR)
    assert scene.asked == ["general", "gpu"]


@clock.virtual
async def test_a_changed_class_is_read_again_at_once():
    scene, changed = Scene(refresh_seconds=HOUR), NodeClass("general", ami_family="Bottlerocket")
    async with scene.leading():
        await scene.pool("web", "general")
        await scene.store("EC2NodeClass", "general", node_class=changed)
        assert scene.offered["general"].node_class == changed


@clock.virtual
async def test_a_catalog_is_refreshed_on_time_and_written_only_when_it_differs():
    scene = Scene(refresh_seconds=HOUR)
    async with scene.leading():
        await scene.pool("web", "general")
        await asyncio.sleep(2.5 * HOUR)
        assert (len(scene.asked), len(scene.written)) == (3, 1)
        scene.status = STALE
        await asyncio.sleep(HOUR)
        assert scene.offered["general"].status == STALE


@clock.virtual
async def test_a_class_that_cannot_launch_is_retried_soon_and_reported_once():
    scene = Scene(refresh_seconds=HOUR, status=NO_SUBNET)
    async with scene.leading():
        await scene.pool("web", "general")
        await asyncio.sleep(60)
        scene.status = READY
        await asyncio.sleep(20)
    reasons = [each.event.reason for each in scene.written if isinstance(each, Noticed)]
    assert reasons == ["NodeClassNotReady", "NodeClassReady"]


@clock.virtual
async def test_a_new_leader_reads_every_class_again():
    scene = Scene()
    await scene.pool("web", "general")
    for _ in range(2):
        async with scene.leading():
            pass
    assert (scene.asked, len(scene.written)) == (["general"] * 2, 1)


@pytest.mark.parametrize(
    ("before", "after", "reasons"),
    [
        (None, None, []),
        (None, READY, []),
        (None, NO_SUBNET, ["NodeClassNotReady"]),
        (NO_SUBNET, NO_SUBNET, []),
        (NO_SUBNET, NO_IMAGE, ["NodeClassNotReady"]),
        (NO_SUBNET, STALE, ["NodeClassReady", "CatalogStale"]),
        (STALE, STALE, []),
        (STALE, READY, ["CatalogLive"]),
        (STALE, NO_SUBNET, ["NodeClassNotReady"]),
    ],
)
def test_each_change_of_status_is_one_event(before, after, reasons):
    last, offered = (Offered(NodeClass("general"), EMPTY, each) for each in (before, after))
    assert [each.reason for each in news(last, offered)] == reasons
