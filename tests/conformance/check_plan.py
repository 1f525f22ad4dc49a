"""Runs the independent checker on a plan that `tenon plan -o json` printed.

python -m tests.conformance.check_plan --input FILE --plan FILE [--catalog FILE]
"""

import argparse
import json
import sys
from pathlib import Path

from tests.support.checker import kube
from tests.support.checker.check_plan import check


def main() -> int:
    parser = argparse.ArgumentParser(description="Judge a plan printed by `tenon plan -o json`.")
    parser.add_argument("--input", type=Path, required=True, help="the objects that were planned")
    parser.add_argument("--plan", type=Path, required=True)
    parser.add_argument("--catalog", type=Path, help="leave out to skip the checks that need one")
    args = parser.parse_args()
    catalog = json.loads(args.catalog.read_bytes()) if args.catalog else None
    violations = check(kube.load_objects(args.input), json.loads(args.plan.read_bytes()), catalog)
    print(*violations, f"{len(violations)} violations", sep="\n")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
