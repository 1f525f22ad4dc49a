"""Prometheus metrics whose series last for one term, and the body of a scrape.

A replica serves a cluster's series only while it leads the cluster and can reach NATS, so a sum
over replicas counts each cluster once. A gauge is computed only when it is scraped.
"""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from prometheus_client import REGISTRY, disable_created_metrics, generate_latest
from prometheus_client.core import Metric
from prometheus_client.utils import floatToGoString

from tenon_bus.connection import BUS_ERRORS
from tenon_runtime.term import Term

Series = Mapping[tuple[str, ...], float]
"""A number for each combination of label values."""

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 45, 60, 90, 120, 300, 600, 900)
"""The buckets of every duration: from one pod's solve to a slow machine's boot."""

before_scrape: list[Callable[[], Awaitable[None]]] = []
"""Run before each scrape, to fetch from NATS what some metric needs."""

_ASKING_SECONDS = 2.0

disable_created_metrics()  # type: ignore[no-untyped-call]


async def scrape() -> bytes:
    await asyncio.gather(*map(_briefly, before_scrape))
    return generate_latest()


async def _briefly(ask: Callable[[], Awaitable[None]]) -> None:
    with suppress(*BUS_ERRORS):
        await asyncio.wait_for(ask(), _ASKING_SECONDS)


class TermGauge:
    """A gauge that is read from each term. A `tenon_*` name also gets the label `cluster`."""

    _kind = "gauge"

    def __init__(self, name: str, summary: str, labels: Sequence[str] = ()) -> None:
        self._name = name
        self._summary = summary
        self._labels = labels
        self._readers: dict[Term[Any], Callable[[], Any]] = {}
        REGISTRY.register(self)

    def follow(self, term: Term[Any], read: Callable[[], Series | float | None]) -> None:
        """Calls `read` at each scrape until the term ends. A result of None exports nothing."""
        self._attach(term, read)

    def _attach(self, term: Term[Any], read: Callable[[], Any]) -> None:
        self._readers[term] = read
        term.at_end(lambda: self._readers.pop(term, None))

    def collect(self) -> Iterator[Metric]:
        family = Metric(self._name.removesuffix("_total"), self._summary, self._kind)
        # A term that is slow to end must not repeat the series of the one that follows it.
        latest = {term.cluster: term for term in self._readers if term.bus.client.is_connected}
        for cluster, term in latest.items():
            own = {"cluster": cluster} if self._name.startswith("tenon_") else {}
            found = self._readers[term]()
            for values, value in (found if isinstance(found, Mapping) else {(): found}).items():
                if value is not None:
                    self._add(family, own | dict(zip(self._labels, values, strict=True)), value)
        if family.samples:
            yield family

    def _add(self, family: Metric, labels: dict[str, str], value: Any) -> None:
        family.add_sample(self._name, labels, float(value))


class TermCounter(TermGauge):
    """A counter that starts from zero with each term."""

    _kind = "counter"

    def tally(self, term: Term[Any]) -> defaultdict[tuple[str, ...], float]:
        counts: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self.follow(term, lambda: counts)
        return counts


class Buckets:
    """One term's observations for a `TermHistogram`."""

    def __init__(self) -> None:
        self.counts = [0] * (len(SECONDS) + 1)
        self.seconds = 0.0

    def observe(self, seconds: float, times: int = 1) -> None:
        self.counts[bisect_left(SECONDS, seconds)] += times
        self.seconds += seconds * times


class TermHistogram(TermGauge):
    """A histogram of seconds for each term, which takes many equal observations in one call."""

    _kind = "histogram"

    def buckets(self, term: Term[Any]) -> Buckets:
        buckets = Buckets()
        self._attach(term, lambda: buckets)
        return buckets

    def _add(self, family: Metric, labels: dict[str, str], value: Buckets) -> None:
        for bound, count in zip((*SECONDS, "inf"), accumulate(value.counts), strict=True):
            at_most = {"le": floatToGoString(bound)}  # type: ignore[no-untyped-call]
            family.add_sample(f"{self._name}_bucket", labels | at_most, count)
        family.add_sample(f"{self._name}_count", labels, sum(value.counts))
        family.add_sample(f"{self._name}_sum", labels, value.seconds)
