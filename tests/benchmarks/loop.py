"""The closed-loop bill, on a simulated Kubernetes control plane and a virtual clock.

    python -m tests.benchmarks.loop [--seed N ...] [--bind MODE] [--pods N] [--steady MINUTES]
        [--topology-labels] [--slowness FACTOR] [--timeline] [--set NAME=VALUE ...]

It deploys the `services` workload, scales it up and down and rolls it for eight minutes, and then
waits for the fleet to settle. Dollars are those of the eight minutes, and the other figures include
the wait. With `--steady`, the run goes on until that long after the last change of load, and
`late_moves` counts the moves that began more than ten minutes after that change.
"""

import argparse
import gc
import json
import logging
import os
import sys
from contextlib import suppress
from statistics import fmean

import structlog

from tests.support import clock
from tests.support.closed_loop import PODS, line, simulate


def _setting(text):
    name, _, value = text.partition("=")
    with suppress(ValueError):
        value = json.loads(value)
    return name.replace("-", "_"), value


def main():
    if "PYTHONHASHSEED" not in os.environ:  # Without it, a seed's run may differ.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    gc.set_threshold(50_000, 20, 100)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, nargs="+", action="extend")
    parser.add_argument("--bind", choices=("planned", "scheduler"), default="planned")
    parser.add_argument("--pods", type=int, default=PODS, help="in the first phase")
    parser.add_argument("--steady", type=float, default=0, metavar="MINUTES")
    parser.add_argument("--topology-labels", action="store_true", help="as from Kubernetes 1.35")
    parser.add_argument("--slowness", type=float, default=1, help="above 1 for a busy machine")
    parser.add_argument("--timeline", action="store_true", help="print all that happened")
    parser.add_argument(
        "--set", type=_setting, nargs="+", action="extend", default=[], metavar="NAME=VALUE"
    )
    asked = parser.parse_args()
    options = {name: getattr(asked, name) for name in ("bind", "topology_labels", "slowness")}
    options |= dict(asked.set)
    rows = []
    for seed in asked.seed or [0]:
        run = clock.run(simulate(seed, asked.pods, asked.steady, **options))
        for seconds, text in run.timeline if asked.timeline else ():
            print(f"{seconds:7.1f} {text}")
        print(f"seed {seed}: {line(run.figures)}", flush=True)
        rows.append(run.figures)
    if len(rows) > 1:
        print(f"mean: {line({name: fmean(each[name] for each in rows) for name in rows[0]})}")


if __name__ == "__main__":
    main()
