"""What the `services` workload comes to on a real control plane, against `tenon plan`.

python -m tests.kubernetes.bill --bind planned
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.kubernetes.cluster import Cluster, plan_of
from tests.support.harness import eventually
from tests.support.workloads import generate


def services(pods, seed=0, consolidate_after="Never"):
    pool, *others = generate("services", seed, pods)
    pool["spec"]["disruption"]["consolidateAfter"] = consolidate_after
    return [pool, *others]


def apply_at_once(kube, tenon, objects, pods):
    """With the pool last, one batch has every pod, however slowly this machine makes them."""

    def are_all_known():
        time.sleep(0.5)  # Asking without pause would starve the cluster.
        return len(tenon.items("placements")) == pods

    pool, *workloads = objects
    kube.apply(*workloads)
    eventually(are_all_known, 240)
    kube.apply(pool)


def bill(tenon):
    return sum(each["pricePerHour"] for each in tenon.items("nodes"))


def settle(tenon, quiet_seconds):
    """Waits until the nodes have stayed the same, with every pod bound, for that long."""
    last, since = None, time.monotonic()

    def is_quiet():
        nonlocal last, since
        nodes = {each["node"]: each["phase"] for each in tenon.items("nodes")}
        is_placed = {each["status"] for each in tenon.items("placements")} == {"Bound"}
        if nodes != last or set(nodes.values()) != {"Ready"} or not is_placed:
            last, since = nodes, time.monotonic()
        time.sleep(1)
        return time.monotonic() > since + quiet_seconds

    eventually(is_quiet, 900)


def measure(kube, folder, bind, pods, seed, at_once):
    objects = services(pods, seed, consolidate_after="5s")
    planned = plan_of(objects)["summary"]["pricePerHour"]
    with kube.tenon(folder, bind, "--batch-idle", "500ms", "--sim-boot-time", "1s") as tenon:
        earlier = len(kube.audited())
        if at_once:
            apply_at_once(kube, tenon, objects, pods)
        else:
            kube.apply(*objects)
        settle(tenon, quiet_seconds=20)
        kube.running(pods)
        last, nodes, writes = bill(tenon), len(tenon.items("nodes")), kube.writes(earlier)
    print(
        f"--bind {bind}, seed {seed}: plan ${planned:.3f}; "
        f"settled ${last:.3f} ({last / planned - 1:+.1%}) on {nodes} nodes, after "
        f"{writes['create nodeclaims']} launches and {writes['create pods/eviction']} evictions",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bind", nargs="+", default=["planned", "scheduler"])
    parser.add_argument("--pods", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stock", action="store_true", help="keep Kubernetes' own rate limits")
    parser.add_argument("--at-once", action="store_true", help="make one batch of all the pods")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, is_stock=asked.stock) as kube:
        kube.install()
        for bind in asked.bind:
            measure(kube, Path(folder, bind), bind, asked.pods, asked.seed, asked.at_once)
            kube.clear()


if __name__ == "__main__":
    main()
