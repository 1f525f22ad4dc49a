"""The closed-loop bill on a real control plane, with Kubernetes' own rate limits.

    python -m tests.benchmarks.live [--seed N] [--bind MODE] [--pods N]

It plays the scenario of `loop.py`, in about twelve minutes. Run it alone: a busy machine makes pods
wait longer, and changes the batches.
"""

import argparse
import asyncio
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from subprocess import PIPE

from tests.support.catalog import CATALOG
from tests.support.closed_loop import PODS, line, play, scenario
from tests.support.harness import Tenon
from tests.support.kubernetes import cluster
from tests.support.kubernetes.control_plane import program
from tests.support.simulated_kubernetes.objects import name_of
from tests.support.simulated_kubernetes.observer import Observer
from tests.support.simulated_kubernetes.world import BOOT_SECONDS

_PATHS = {"pods": cluster.PODS, "nodeclaims": cluster.CLAIMS, "nodes": cluster.NODES}


class Mirror:
    """Shows a real API server's changes to an `Observer`, as the simulated server does."""

    def __init__(self, kube):
        self._kubectl = [program("kubectl"), "--kubeconfig", kube.kubeconfig]
        self.objects = defaultdict(dict)
        self.watchers = defaultdict(list)

    async def follow(self, resource):
        command = [*self._kubectl, "get", "--raw", f"{_PATHS[resource]}?watch=1&resourceVersion=0"]
        watch = await asyncio.create_subprocess_exec(*command, stdout=PIPE, limit=2**20)
        known = self.objects[resource]
        try:
            async for event in watch.stdout:
                kind, obj = map(json.loads(event).get, ("type", "object"))
                assert kind != "ERROR", obj
                before, after = known.pop(name_of(obj), None), None
                if kind != "DELETED":
                    after = known[name_of(obj)] = obj
                for changed in self.watchers[resource]:
                    changed(before, after)
        finally:
            watch.kill()
            await watch.wait()
        raise RuntimeError(f"the watch of {resource} ended, so the figures would be wrong")


async def measure(kube, seed, pods):
    def apply(*objects):
        """kubectl runs in a thread, as the observer must go on counting."""
        group.create_task(asyncio.to_thread(kube.apply, *objects))

    mirror = Mirror(kube)
    observer = Observer(mirror, CATALOG)
    async with asyncio.TaskGroup() as group:
        watches = [group.create_task(mirror.follow(each)) for each in _PATHS]
        figures, _ = await play(apply, observer, *scenario(seed, pods))
        for each in watches:
            each.cancel()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bind", choices=("planned", "scheduler"), default="planned")
    parser.add_argument("--pods", type=int, default=PODS, help="in the first phase")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, cluster.Cluster(folder, is_stock=True) as kube:
        flags = {
            "kubeconfig": kube.install().kubeconfigs[asked.bind],
            "catalog": CATALOG,
            "mode": "active",
            "cloud": "sim",
            "bind": asked.bind,
            "sim-boot-time": f"{BOOT_SECONDS}s",
        }
        with Tenon(Path(folder, "tenon"), *(f"--{name}={value}" for name, value in flags.items())):
            print(f"seed {asked.seed}: {line(asyncio.run(measure(kube, asked.seed, asked.pods)))}")


if __name__ == "__main__":
    main()
