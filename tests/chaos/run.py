"""One chaos run: two replicas of each service, a tenant for each cluster, faults, and a verdict."""

import asyncio
from collections import Counter
from contextlib import ExitStack, contextmanager
from random import Random
from time import monotonic
from typing import NamedTuple

from tenon_runtime.settings import SERVICES
from tests.chaos import judge, market
from tests.chaos.evidence import gathering
from tests.chaos.havoc import PATIENCE_SECONDS, Havoc
from tests.chaos.tenant import Tenant
from tests.support.bus import connected
from tests.support.harness import NatsServer, Service, eventually

_FLAGS = (
    *("--empty", "--max-price-per-hour", str(market.PRICE_CAP), "--sim-boot-time", "300ms"),
    *("--batch-idle", "50ms", "--batch-max", "300ms"),
)
_FAULTS_AT_ONCE = 3


class Script(NamedTuple):
    seed: int
    faults: list[str]
    clusters: int = 3
    events_a_second: int = 40  # For each cluster, between bursts.
    pause: float = 3.0  # The mean time from one fault to the next.


class Verdict(NamedTuple):
    breaches: list[str]
    take_overs: dict[str, list[float]]
    counts: dict[str, int]


def run(script, folder, say=lambda _: None):
    with _servers(folder) as (nats, replicas):
        verdict = asyncio.run(_play(script, nats, replicas, say))
        for each in (replica for pair in replicas.values() for replica in pair):
            if each.process.poll() is not None or "Traceback" in each.log:
                verdict.breaches.append(f"a service failed by itself; see {each.log_file}")
    return verdict


@contextmanager
def _servers(folder):
    with ExitStack() as stack:
        nats = stack.enter_context(NatsServer(folder / "nats"))
        flags = (*_FLAGS, "--catalog", market.catalog_file(folder))
        replicas = {
            name: [Service(folder, name, nats.url, *flags) for _ in range(2)] for name in SERVICES
        }
        everyone = [each for pair in replicas.values() for each in pair]
        for each in everyone:
            stack.callback(each.start(wait=False).kill)
        eventually(lambda: all(each.is_ready() for each in everyone), PATIENCE_SECONDS)
        yield nats, replicas


async def _play(script, nats, replicas, say):
    clusters = ["default", *(f"tenant-{n}" for n in range(1, script.clusters))]
    async with connected(nats) as bus, gathering(bus, clusters) as evidence:
        tenants = [Tenant(bus, each, Random(f"{script.seed}/{each}")) for each in clusters]
        havoc, stop = Havoc(nats, replicas, bus, tenants, evidence), asyncio.Event()
        async with asyncio.TaskGroup() as load:
            for tenant in tenants:
                load.create_task(tenant.run(script.events_a_second, stop))
            await asyncio.gather(*(havoc.led(s, each) for s in SERVICES for each in clusters))
            await _inflict_all(script, havoc, say)
            untried = await remaining(lambda: judge.untried(list(evidence.values())))
            stop.set()

        def ask(check):
            return [
                f"{e.cluster}: {what}" for e in tenants for what in check(e, evidence[e.cluster])
            ]

        breaches = [f"the load never brought about {each}" for each in untried]
        breaches += await remaining(lambda: ask(judge.loose_ends))
        breaches += ask(judge.breaches)
        return Verdict(breaches, havoc.take_overs, _counts(tenants, evidence.values()))


async def _inflict_all(script, havoc, say):
    room = asyncio.Semaphore(_FAULTS_AT_ONCE)
    async with asyncio.TaskGroup() as group:
        for number, fault in enumerate(script.faults, 1):
            random = Random(f"{script.seed}/{number}")
            await asyncio.sleep(random.uniform(0, 2 * script.pause))
            await room.acquire()
            say(f"{number}: {fault}")
            task = group.create_task(havoc.inflict(fault, random))
            task.add_done_callback(lambda _: room.release())


async def remaining(complaints, seconds=PATIENCE_SECONDS):
    """Waits for there to be none. Returns those that are left when its patience ends."""
    deadline = monotonic() + seconds
    while (left := list(complaints())) and monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    return left


def _counts(tenants, evidence):
    counts = Counter()
    for tenant in tenants:
        counts["events acknowledged"] += tenant.acknowledged
        counts["events sent again"] += tenant.sendings.total() - tenant.acknowledged
    for each in evidence:
        counts["messages about pods and nodes"] += len(each.words)
        counts["instances launched"] += sum(entry.is_start for entry in each.books)
        counts.update(f"moves completed as {reason}" for reason in each.moves.values())
        counts.update({f"words with the reason {k}": n for k, n in (+each.reasons).items()})
    return counts
