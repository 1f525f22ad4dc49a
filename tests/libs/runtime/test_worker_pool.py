"""How clusters share processes, on the virtual clock. A process here is an object and a delay."""

import asyncio
from asyncio import sleep
from unittest import mock

import pytest

from tenon_model.pool import NodePool
from tenon_runtime.cluster_worker import ClusterWorker
from tenon_runtime.worker import IDLE_SECONDS, WorkerDied
from tenon_runtime.worker_pool import WorkerPool
from tests.support.clock import virtual
from tests.support.views import node_entry, place, view_of


class PodCount:
    def __init__(self):
        self._pods = 0

    def update(self, changes):
        self._pods += sum(gained for _, _, gained, _ in changes.pods)

    def count(self, seconds):
        return self._pods


@pytest.fixture
def running():
    """The objects of the processes that have started and not stopped."""
    running = []

    class Process:
        def __init__(self, create):
            self._target = create()

        async def run(self, call):
            if self._target not in running:
                running.append(self._target)
                await sleep(0.7)
            if call.method == "exit":
                raise WorkerDied
            await sleep(call.arguments[0] if call.method == "count" else 0.001)
            return call.on(self._target)

        async def stop(self):
            running.remove(self._target)

    with mock.patch("tenon_runtime.worker.WorkerProcess", Process):
        yield running


class Cluster:
    def __init__(self, pool, pods):
        self.view = view_of(NodePool("default"), node_entry("n"))
        self.worker = ClusterWorker(pool, self.view, PodCount)
        for _ in range(pods):
            self.add_a_pod()

    def add_a_pod(self):
        place(self.view, f"default/p{len(self.view.plans.pods)}", "n")
        self.worker.mirror.notice([])

    def count(self, seconds=0.001):
        self.worker.sync()
        return asyncio.create_task(self.worker.call(lambda copy: copy.count(seconds)))


def copies_in(running):
    return [len(each.by_key) for each in running]


@virtual
async def test_quick_calls_of_many_clusters_share_one_process(running):
    pool = WorkerPool()
    clusters = [Cluster(pool, pods) for pods in range(20)]
    assert await asyncio.gather(*(each.count() for each in clusters)) == list(range(20))
    assert copies_in(running) == [20]


@virtual
async def test_a_slow_call_holds_up_neither_another_cluster_nor_its_own(running):
    pool = WorkerPool()
    busy, other = Cluster(pool, 1), Cluster(pool, 5)
    await other.count()
    slow = busy.count(1000)
    await sleep(0.1)
    busy.add_a_pod()
    other.add_a_pod()
    assert (await other.count(), await busy.count(), slow.done()) == (6, 2, False)
    assert await slow == 1
    assert await busy.count() == 2


@virtual
async def test_idle_copies_go_but_for_a_large_cluster_and_the_last_one_used(running):
    pool = WorkerPool()
    large, *small = (Cluster(pool, pods) for pods in (2000, 1, 2, 3))
    await large.count()
    await asyncio.gather(small[0].count(5), small[1].count(5))
    assert len(running) == 2
    await small[2].count()
    await sleep(2 * IDLE_SECONDS)
    assert copies_in(running) == [2]
    assert [len(pool.copies_of(each.worker)) for each in (large, *small)] == [1, 0, 0, 1]
    small[0].add_a_pod()
    assert await small[0].count() == 2


@virtual
async def test_only_the_caller_hears_that_a_shared_process_has_died(running):
    pool = WorkerPool()
    fatal, other = Cluster(pool, 1), Cluster(pool, 5)
    await other.count()
    with pytest.raises(WorkerDied):
        await fatal.worker.call(lambda copy: copy.exit())
    assert await other.count() == 5


@pytest.mark.parametrize(("seconds", "left"), [(0.3, [2]), (1000, [])])
@virtual
async def test_a_cancelled_call_kills_the_shared_process_only_if_it_goes_on(running, seconds, left):
    pool = WorkerPool()
    await Cluster(pool, 5).count()
    call = Cluster(pool, 1).count(seconds)
    await sleep(0.1)
    call.cancel()
    await sleep(10)
    assert copies_in(running) == left


@virtual
async def test_no_copy_is_kept_of_a_large_cluster_that_closed_while_its_call_waited(running):
    pool = WorkerPool()
    large, other = Cluster(pool, 2000), Cluster(pool, 1)
    call = large.count()
    large.worker.close()
    await call
    await other.count()
    await sleep(2 * IDLE_SECONDS)
    assert copies_in(running) == [1]
