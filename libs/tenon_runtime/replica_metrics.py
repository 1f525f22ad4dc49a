"""The metrics of a replica itself: its leadership, its lag and its solver's speed."""

import asyncio
from importlib.metadata import version
from typing import Any

from prometheus_client import Gauge, Histogram, Info

from tenon_bus.log_reader import LogReader
from tenon_runtime.metrics import SECONDS, TermGauge, before_scrape
from tenon_runtime.service import Service
from tenon_runtime.term import Term

_BUILD = Info("tenon_build", "The service that this process runs, and its version.")
_CONNECTED = Gauge("tenon_nats_connected", "Whether this replica can reach NATS.")
_LEADER = TermGauge("tenon_leader", "1 for each cluster that this replica leads.", ["service"])
_LAG = Gauge(
    "tenon_log_lag_messages",
    "Messages of a log that this replica has yet to read.",
    ["cluster", "service", "log"],
)

_SOLVES = Histogram(
    "tenon_solve_seconds", "From a batch's close to its commit.", ["cluster"], buckets=SECONDS
)
_SEARCHES = Histogram(
    "tenon_move_search_seconds", "One search for a move.", ["cluster"], buckets=SECONDS
)
_EITHER = Histogram(
    "karpenter_scheduler_scheduling_duration_seconds",
    "One solve for pending pods, or one search for a move.",
    ["controller"],
    buckets=SECONDS,
)


def measure_process(service: Service) -> None:
    async def measure_lag(reader: LogReader[Any]) -> None:
        last = (await service.bus.streams.stream_info(reader.stream)).state.last_seq
        lag = max(last - reader.sequence, 0)
        _LAG.labels(reader.cluster, service.name, reader.slice.log).set(lag)

    async def measure_lags() -> None:
        _LAG.clear()
        if service.bus.client.is_connected:
            # One log that is gone must not hide the others.
            await asyncio.gather(*map(measure_lag, service.views.readers()), return_exceptions=True)

    _BUILD.info({"service": service.name, "version": version("tenon-autoscaler")})
    _CONNECTED.set_function(lambda: service.bus.client.is_connected)
    before_scrape.append(measure_lags)


def measure_term(term: Term[Any]) -> None:
    _LEADER.follow(term, lambda: {(term.service,): 1})


def time_solve(cluster: str, seconds: float) -> None:
    _SOLVES.labels(cluster).observe(seconds)
    _EITHER.labels("provisioner").observe(seconds)


def time_search(cluster: str, seconds: float) -> None:
    _SEARCHES.labels(cluster).observe(seconds)
    _EITHER.labels("disruption").observe(seconds)
