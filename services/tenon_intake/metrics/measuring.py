"""Starts all of a cluster's metrics, which end with the term."""

from typing import Any

from tenon_intake.metrics.counters import Counts
from tenon_intake.metrics.gauges import measure_levels
from tenon_intake.metrics.karpenter import KarpenterNames
from tenon_intake.metrics.pod_waits import measure_waits
from tenon_runtime.term import Term


def measure(term: Term[Any], *, with_karpenter_names: bool) -> None:
    measure_levels(term)
    measure_waits(term)
    Counts(term)
    if with_karpenter_names:
        KarpenterNames(term)
