"""Measures how Tenon shares a machine: among idle clusters, and around a slow solve.

    python -m tests.benchmarks.sharing [--clusters 50] [--batch 60000] [--only idle|busy]

Each scenario has a `tenon up` of its own on the simulated cloud. It needs Linux.
"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path
from time import monotonic

import nats

from tests.benchmarks import bare_nats
from tests.benchmarks.bus import PATIENCE, WORKLOADS, Figure, cpu_percent, encoded, family, show
from tests.support.harness import Tenon
from tests.support.objects import deployment, pod, pool
from tests.support.workloads import generate

_SOLVING_SECONDS = 1.5  # After the last event of a batch is taken in, its solve is under way.


def processes(tenon):
    return [tenon.process.pid, *(each for pid in tenon.children().values() for each in family(pid))]


def resident_mebibytes(pids):
    reports = (Path(f"/proc/{each}/status").read_text() for each in pids)
    return sum(int(each.split("VmRSS:")[1].split()[0]) for each in reports) / 1024


async def first(client, subject, *words):
    """Subscribes, and returns a future for the moment of the first message with all the words."""
    heard = asyncio.Future()

    async def hear(message):
        if not heard.done() and all(each.encode() in message.data for each in words):
            heard.set_result(monotonic())

    await client.subscribe(subject, cb=hear, pending_msgs_limit=10**7, pending_bytes_limit=2**30)
    await client.flush()
    return asyncio.wait_for(heard, PATIENCE)


async def seconds_to_plan(client, cluster, name):
    planned = await first(client, f"tenon.v1.{cluster}.placements.{name}", "Planned")
    began, event = monotonic(), json.dumps(pod(name, namespace=name)).encode()
    await client.jetstream().publish(f"tenon.v1.{cluster}.workloads", event)
    return await planned - began


async def idle(folder, sizes):
    """Clusters of 20 pods, each with a pool of every type, left alone for a while."""
    names = ["default", *(f"c{n}" for n in range(1, sizes.clusters))]
    with Tenon(folder, "--sim-boot-time", "0s", "--batch-idle", "20ms") as tenon:
        for name in names:
            tenon.apply(pool(after="30s"), deployment("web", 20, "500m"), cluster=name)
        for name in names:
            tenon.bound(20, name)
        await asyncio.sleep(sizes.rest_seconds)
        cpu = await cpu_percent(tenon, sizes.idle_seconds)
        memory = resident_mebibytes(pids := processes(tenon))
        client = await nats.connect(tenon.nats_url)
        wait = await seconds_to_plan(client, names[0], "new")
        await client.close()
    what = f"{len(names)} idle clusters"
    return [
        Figure(f"{what}, processes", len(pids), "", "-"),
        Figure(f"{what}, memory of all processes", memory, "MiB", "1024"),
        Figure(f"{what}, CPU of all processes", cpu, "%", "10"),
        Figure(f"{what}, a new pod in one, publish to Planned", 1000 * wait, "ms", "-"),
    ]


async def busy(folder, sizes):
    """An interruption, and a new pod here and in another cluster, while `unique` is solved.

    The figures count only if the rest of the solve is the longest of them.
    """
    objects = generate("unique", 0, sizes.batch)
    setup = [each for each in objects if each["kind"] in ("NodePool", "EC2NodeClass", "DaemonSet")]
    with Tenon(folder, "--sim-boot-time", "0s", "--batch-max", "10m") as tenon:
        for name in ("default", "other"):
            tenon.apply(*setup, pod("old", namespace="old"), cluster=name)
        node = tenon.bound(1)["old/old"]["node"]
        client = await nats.connect(tenon.nats_url)
        committed = await first(client, "tenon.v1.default.disruptions", "Committed")
        moved = await first(client, "tenon.v1.default.placements.old", "Planned")
        solved = await first(client, "tenon.v1.default.placements.*", "/pod-", "Planned")
        await bare_nats.publish_all(client, WORKLOADS, encoded(objects))
        await bare_nats.drained(client, "TENON_WORKLOADS")
        await asyncio.sleep(_SOLVING_SECONDS)
        began, fault = monotonic(), {"fault": "interrupt", "node": node}
        await asyncio.to_thread(tenon.request, "POST", "/v1/clusters/default/sim/faults", fault)
        waits = await asyncio.gather(
            seconds_to_plan(client, "default", "new"), seconds_to_plan(client, "other", "new")
        )
        commit, replan, rest = [await each - began for each in (committed, moved, solved)]
        await client.close()
    what = f"During a solve of {sizes.batch:,} pods"
    return [
        Figure(f"{what}, an interruption to Committed", commit, "s", "2"),
        Figure(f"{what}, the same to its pod's new place", replan, "s", "-"),
        Figure(f"{what}, a new pod to Planned", waits[0], "s", "-"),
        Figure(f"{what}, the same in another cluster", waits[1], "s", "-"),
        Figure(f"{what}, the rest of that solve", rest, "s", "-"),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--clusters", type=int, default=50, help="idle clusters")
    parser.add_argument("--rest-seconds", type=float, default=75, help="before they are measured")
    parser.add_argument("--idle-seconds", type=float, default=60, help="how long they are measured")
    parser.add_argument("--batch", type=int, default=60_000, help="pods in the slow solve")
    parser.add_argument("--only", choices=["idle", "busy"])
    sizes = parser.parse_args(arguments)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f} at the start")
    print(f"{'Measure':<62}{'Tenon':>10} {'':<14}  Target")
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for scenario in (idle, busy):
            if sizes.only in (None, scenario.__name__):
                for figure in asyncio.run(scenario(Path(folder, scenario.__name__), sizes)):
                    figures.append(figure)
                    show(figure)
    return figures


if __name__ == "__main__":
    main()
