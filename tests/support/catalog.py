"""The catalog of EC2 instance types that the benchmark workloads run on."""

import json
from functools import cache

from tests.support.tools import ROOT

CATALOG = ROOT / "tests" / "benchmarks" / "ec2-us-east-1.json"


@cache
def on_demand_catalog():
    return json.loads(CATALOG.read_bytes())
