"""A real term as the leader of one log, on a real NATS, for a `with` block."""

from contextlib import AsyncExitStack, asynccontextmanager

from tenon_bus.log_writer import LogWriter
from tenon_runtime.live_views import LiveView
from tenon_runtime.term import Term
from tests.support.bus import running

LOGS = ("objects", "offerings", "plans", "instances", "disruptions")


@asynccontextmanager
async def leading(bus, log, cluster="c"):
    following = LiveView(bus, cluster, LOGS)
    async with AsyncExitStack() as cleanup, running(following.run()):
        await following.loaded()
        writer = LogWriter(following.readers[log])
        await writer.take_over()
        async with running(writer.run()):
            yield Term("test", following, writer, cleanup)


async def until(term, condition):
    alarm = term.alarm(*term.view.slices())
    while not condition():
        await alarm.wait()
