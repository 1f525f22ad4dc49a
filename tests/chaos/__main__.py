"""A long chaos run. It exits with 1 if a promise was broken, and then keeps every log.

    python -m tests.chaos [--faults 200] [--seed 0] [--clusters 3] [--events-a-second 40]
    python -m tests.chaos --kubernetes [--faults 20] [--seed 0] [--longest-outage 40]

The seed fixes the faults and their order. The moment at which each strikes is the machine's.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from time import monotonic, strftime

from tests.chaos import kubernetes
from tests.chaos.havoc import deal
from tests.chaos.run import Script, run
from tests.support.kubernetes.cluster import Cluster

TAKE_OVER_SECONDS = 15.0
_BREACHES_SHOWN = 40


def _say(line):
    print(strftime("%X"), line, flush=True)


def _on_the_bus(asked, folder):
    faults = deal(asked.faults or 200, Random(asked.seed))
    script = Script(asked.seed, faults, asked.clusters, asked.events_a_second)
    return faults, run(script, folder, _say)


def _under_kubernetes(asked, folder):
    faults = deal(asked.faults or 20, Random(asked.seed), kubernetes.DECK)
    with Cluster(folder) as kube:
        kube.install()
        return faults, kubernetes.run(kube, folder, asked.seed, faults, asked.longest_outage, _say)


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("--faults", type=int, help="200, or 20 with --kubernetes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=3)
    parser.add_argument("--events-a-second", type=int, default=40, help="for each cluster")
    parser.add_argument("--kubernetes", action="store_true", help="on a real control plane")
    parser.add_argument("--longest-outage", type=float, default=40, help="of its API server")
    asked = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="tenon-chaos-")), monotonic()
    print(f"The logs are in {folder}", flush=True)
    faults, verdict = (_under_kubernetes if asked.kubernetes else _on_the_bus)(asked, folder)

    print(f"\n{monotonic() - began:.0f} s on {os.cpu_count()} cores, load {os.getloadavg()[2]:.1f}")
    for name, count in [*sorted(Counter(faults).items()), *sorted(verdict.counts.items())]:
        print(f"{count:>9,}  {name}")
    breaches = verdict.breaches
    for blow, seconds in sorted(verdict.take_overs.items()):
        median, longest = statistics.median(seconds), max(seconds)
        print(f"take-over after a {blow}: median {median:.1f} s, longest {longest:.1f} s")
        breaches += [f"a take-over took {e:.1f} s" for e in seconds if e > TAKE_OVER_SECONDS]
    print(f"{len(breaches)} breaches", *breaches[:_BREACHES_SHOWN], sep="\n")
    if not breaches:
        shutil.rmtree(folder)
    return 1 if breaches else 0


if __name__ == "__main__":
    sys.exit(main())
