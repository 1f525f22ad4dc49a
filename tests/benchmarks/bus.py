"""Measures the running system, beside the floor: the same messages through bare NATS.

    python -m tests.benchmarks.bus [--burst 150000] [--running 30000] [--only burst|steady]

Each scenario has a `tenon up` of its own on the simulated cloud. Memory and CPU need Linux.
"""

import argparse
import asyncio
import json
import os
import statistics
import tempfile
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import nats

from tests.benchmarks import bare_nats
from tests.support.harness import NatsServer, Tenon, planned_price
from tests.support.objects import pod
from tests.support.workloads import generate

WORKLOADS = "tenon.v1.default.workloads"
PATIENCE = 600


class Figure(NamedTuple):
    measure: str
    value: float | None
    unit: str
    target: str
    floor: float | None = None


class Tally:
    """Counts placements by status, as cheaply as a client can."""

    def __init__(self):
        self.pods = {b"Planned": set(), b"Bound": set()}
        self.message_bytes = 0
        self._goals = {}

    async def hear(self, message):
        _, _, _, name, _, _, _, status, _ = message.data.split(b'"', 8)
        if (pods := self.pods.get(status)) is not None:
            pods.add(name)
            self.message_bytes = len(message.data)
            if goal := self._goals.pop((status, len(pods)), None):
                goal.set_result(monotonic())

    def reaching(self, status, count):
        """A future for the moment at which that many pods have had that status."""
        goal = self._goals[status, count] = asyncio.Future()
        return asyncio.wait_for(goal, PATIENCE)


async def listen(tenon):
    client, tally = await nats.connect(tenon.nats_url), Tally()
    await client.subscribe(
        "tenon.v1.default.placements.*",
        cb=tally.hear,
        pending_msgs_limit=10**7,
        pending_bytes_limit=2**30,
    )
    await client.flush()
    return client, tally


def encoded(objects):
    return [json.dumps(each).encode() for each in objects]


def family(pid):
    """A process and its workers."""
    listed = (each.read_text().split() for each in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(int(child) for children in listed for child in children)]


def peak_mebibytes(pid):
    if not Path("/proc/self").exists():
        return None
    reports = (Path(f"/proc/{each}/status").read_text() for each in family(pid))
    return sum(int(each.split("VmHWM:")[1].split()[0]) for each in reports) / 1024


def cpu_seconds(tenon):
    if not Path("/proc/self").exists():
        return float("nan")
    pids = [tenon.process.pid, *(each for pid in tenon.children().values() for each in family(pid))]
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    # User and system time, then the same for children that have ended, such as an idle worker.
    return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")


async def burst(folder, bare_url, sizes):
    """The `services` workload, an event for each object, with default batching."""
    objects = generate("services", 0, sizes.burst)
    events = encoded(objects)
    with Tenon(folder, "--empty", "--sim-boot-time", "0s") as tenon:
        client, tally = await listen(tenon)
        goals = [tally.reaching(status, sizes.burst) for status in (b"Planned", b"Bound")]
        began = monotonic()
        await bare_nats.publish_all(client, WORKLOADS, events)
        planned, bound = [await goal - began for goal in goals]
        await client.close()
        price = sum(each["pricePerHour"] for each in tenon.items("nodes"))
        memory = {name: peak_mebibytes(pid) for name, pid in tenon.children().items()}
        tenon.stop()
        began = monotonic()
        tenon.start()
        restart = monotonic() - began
    floors = [
        await bare_nats.in_and_out(bare_url, events, n * sizes.burst, tally.message_bytes)
        for n in (1, 2)
    ]
    pods = f"{sizes.burst:,} pods"
    return [
        Figure(f"{pods}, first publish to last Planned", planned, "s", "20", floors[0]),
        Figure(f"{pods}, first publish to last Bound", bound, "s", "60", floors[1]),
        Figure(
            f"{pods}, price over `tenon plan`", 100 * (price / planned_price(objects) - 1), "%", "3"
        ),
        *(
            Figure(f"{pods}, peak memory of {name}", each, "MiB", "1024")
            for name, each in memory.items()
        ),
        Figure(f"{pods}, restart to ready", restart, "s", "10"),
    ]


async def steady(folder, bare_url, sizes):
    """A cluster that already runs the `services` workload: at rest, a pod at a time, a flood."""
    singles = encoded(pod(f"single-{n}", f"{100 + n % 20 * 50}m") for n in range(sizes.samples))
    flood = encoded(
        pod(f"flood-{n}", f"{10 + n % 50}m", labels={"app": f"a{n % 100}"})
        for n in range(sizes.flood)
    )
    with Tenon(folder, "--empty", "--sim-boot-time", "0s", "--batch-idle", "20ms") as tenon:
        client, tally = await listen(tenon)
        running = tally.reaching(b"Bound", sizes.running)
        await bare_nats.publish_all(
            client, WORKLOADS, encoded(generate("services", 0, sizes.running))
        )
        await running

        waits = []
        for count, event in enumerate(singles, sizes.running + 1):
            planned, began = tally.reaching(b"Planned", count), monotonic()
            await client.jetstream().publish(WORKLOADS, event)
            waits.append(1000 * (await planned - began))

        await asyncio.sleep(sizes.idle_seconds / 5)
        idle = await cpu_percent(tenon, sizes.idle_seconds)
        at_rest = await cpu_percent(tenon, 6 * sizes.idle_seconds)

        settled, began = (
            tally.reaching(b"Bound", sizes.running + len(singles) + len(flood)),
            monotonic(),
        )
        await bare_nats.publish_all(client, WORKLOADS, flood)
        await bare_nats.drained(client, "TENON_WORKLOADS")
        rate = len(flood) / (monotonic() - began)
        await settled
        await client.close()
    floor = [1000 * each for each in await bare_nats.round_trips(bare_url, singles)]
    floor_rate = len(flood) / await bare_nats.in_and_out(bare_url, flood, 0, 0)
    one = f"one pod beside {sizes.running:,}, publish to Planned"
    return [
        Figure(f"{one}, median", statistics.median(waits), "ms", "100", statistics.median(floor)),
        Figure(f"{one}, 99th percentile", percentile_99(waits), "ms", "300", percentile_99(floor)),
        Figure(f"CPU of all processes, idle with {sizes.running:,} pods", idle, "%", "5"),
        Figure("the same, over the next six times as long", at_rest, "%", "5"),
        Figure(
            f"{len(flood):,} single-Pod events taken in", rate, "/s", "at least 5000", floor_rate
        ),
    ]


async def cpu_percent(tenon, seconds):
    """How much of a core all the processes use over the coming seconds."""
    before = cpu_seconds(tenon)
    await asyncio.sleep(seconds)
    return 100 * (cpu_seconds(tenon) - before) / seconds


def percentile_99(values):
    return statistics.quantiles(values, n=100, method="inclusive")[-1]


def show(figure):
    value, floor = (f"{x:.2f}" if x is not None else "-" for x in (figure.value, figure.floor))
    print(
        f"{figure.measure:<62}{value:>10} {figure.unit:<4}{floor:>10}  {figure.target}", flush=True
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--burst", type=int, default=150_000, help="pods in the burst")
    parser.add_argument("--running", type=int, default=30_000, help="pods in the steady cluster")
    parser.add_argument("--samples", type=int, default=300, help="pods sent one at a time")
    parser.add_argument("--flood", type=int, default=50_000, help="single-Pod events")
    parser.add_argument("--idle-seconds", type=float, default=10)
    parser.add_argument("--only", choices=["burst", "steady"])
    sizes = parser.parse_args(arguments)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f} at the start")
    print(f"{'Measure':<62}{'Tenon':>10} {'':<4}{'Bare NATS':>10}  Target")
    figures = []
    with tempfile.TemporaryDirectory() as folder, NatsServer(Path(folder, "bare")) as bare:
        for scenario in (burst, steady):
            if sizes.only in (None, scenario.__name__):
                for figure in asyncio.run(
                    scenario(Path(folder, scenario.__name__), bare.url, sizes)
                ):
                    figures.append(figure)
                    show(figure)
    return figures


if __name__ == "__main__":
    main()
