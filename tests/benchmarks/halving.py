"""Halves the `services` workload on a running Tenon, and follows the price until it rests.

    python -m tests.benchmarks.halving [--pods N] [--seed N] [--consolidate-after 1s]

The pool is the workload's own, with the default budget of 10%.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from typing import NamedTuple

from tests.support.harness import TENON, Tenon
from tests.support.listener import Listener
from tests.support.workloads import generate

QUIET_SECONDS = 30.0  # The longest that disruption rests between two searches.


class Halving(NamedTuple):
    before: float
    after: float
    fresh: float
    pods: int
    evictions: int
    moves: int
    seconds: float


def _halved(objects):
    return [
        each | {"spec": each["spec"] | {"replicas": -(-each["spec"]["replicas"] // 2)}}
        if each["kind"] == "Deployment"
        else each
        for each in objects
    ]


def _fresh_plan(objects):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    command = [*TENON, "plan", "-f", "-", "-o", "json"]
    done = subprocess.run(command, input=listed, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["summary"]


def _price(tenon, cluster):
    return sum(each["pricePerHour"] for each in tenon.items("nodes", cluster))


async def halve(tenon, cluster, pods, seed=0, consolidate_after="1s", good_enough=0.0):
    """It ends when the moves do, or when the price is `good_enough` times a fresh plan's."""
    objects = generate("services", seed, pods)
    objects[0]["spec"]["disruption"]["consolidateAfter"] = consolidate_after
    fresh = _fresh_plan(halved := _halved(objects))
    tenon.apply(*objects, cluster=cluster)
    tenon.bound(pods, cluster)
    before = _price(tenon, cluster)
    async with Listener(tenon.nats_url, cluster) as bus:
        began = last = time.monotonic()
        tenon.apply(*halved, cluster=cluster)
        steps, heard = bus.heard["disruptions"], 0
        await bus.until(lambda: steps)
        while time.monotonic() < last + QUIET_SECONDS + 10:
            if (after := _price(tenon, cluster)) < good_enough * fresh["pricePerHour"]:
                break
            await asyncio.sleep(0.2)
            if heard < len(steps):
                heard, last = len(steps), time.monotonic()
    tenon.bound(fresh["pods"], cluster)
    evictions = sum(each["status"] == "Evicted" for each in bus.heard["placements"])
    moves = sum(each["phase"] == "Completed" for each in steps)
    prices = (before, after, fresh["pricePerHour"])
    return Halving(*prices, fresh["pods"], evictions, moves, last - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--consolidate-after", default="1s")
    arguments = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder, Tenon(folder, "--empty") as tenon:
        result = asyncio.run(halve(tenon, "default", **arguments))
    print(f"before       ${result.before:.2f} an hour")
    print(f"after        ${result.after:.2f} an hour, with all {result.pods} pods bound")
    print(f"fresh plan   ${result.fresh:.2f} an hour ({result.after / result.fresh - 1:+.1%})")
    print(
        f"it took      {result.moves} moves, {result.evictions} evictions, {result.seconds:.0f} s"
    )


if __name__ == "__main__":
    main()
