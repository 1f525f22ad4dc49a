"""Prints a seeded benchmark workload as a JSON `List` of Kubernetes objects.

python -m tests.benchmarks.workloads NAME [--seed N] [--pods N] [--trace FILE]
"""

import argparse
import json
from pathlib import Path

from tests.support.workloads import NAMES, generate


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a benchmark workload as a JSON List.")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pods", type=int, help="pending pods (default: the workload's own size)")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="required for `trace`")
    args = parser.parse_args()
    try:
        items = generate(args.name, args.seed, args.pods, args.trace)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, separators=(",", ":")))


if __name__ == "__main__":
    main()
