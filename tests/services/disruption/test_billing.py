"""When a bill is logged, on the virtual clock, with a worker whose lower bound a test scripts."""

import asyncio
from contextlib import asynccontextmanager
from unittest import mock

import pytest

from tenon_disruption.billing import Biller
from tenon_disruption.service import DisruptionService
from tenon_runtime.worker import WorkerDied
from tenon_state.plans import NodeChanged
from tests.simulation.logs import Logs
from tests.support import clock
from tests.support.bus import running
from tests.support.views import node_entry


@asynccontextmanager
async def billing(logs, bound):
    """`bound` is what the worker returns, or raises."""
    outcome = bound if isinstance(bound, Exception) else lambda _: (bound, 0.0)
    worker = mock.Mock(call=mock.AsyncMock(side_effect=outcome))
    with mock.patch("tenon_disruption.billing.Worker", return_value=worker):
        biller = Biller()
    async with logs.term(DisruptionService) as term, running(biller.keep_bills(term)) as task:
        await asyncio.sleep(60)
        yield
        assert not task.done(), task.exception()


async def add_nodes(logs, **prices):
    for name, price in prices.items():
        logs.write("plans", [NodeChanged(node_entry(name, price=price))])
        await asyncio.sleep(0.1)
    await asyncio.sleep(60)


def bills(logs):
    return [(each.price, each.bound) for each in logs.view.disruptions.bills]


@clock.virtual
async def test_changes_that_come_together_make_one_bill_and_a_new_leader_repeats_none():
    logs = Logs(seed=0)
    async with billing(logs, bound=0.5):
        assert bills(logs) == []
        await add_nodes(logs, a=1.0, b=2.0)
        await add_nodes(logs, c=4.0)
    async with billing(logs, bound=0.5):
        assert bills(logs) == [(3.0, 0.5), (7.0, 0.5)]


@pytest.mark.parametrize(("bound", "logged"), [(1.5, 1.0), (WorkerDied("bounder"), None)])
@clock.virtual
async def test_the_price_is_logged_with_no_bound_that_is_above_it_or_unproven(bound, logged):
    logs = Logs(seed=0)
    async with billing(logs, bound):
        await add_nodes(logs, a=1.0)
    assert bills(logs) == [(1.0, logged)]
