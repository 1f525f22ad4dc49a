"""One cluster's user, who publishes without a break and remembers what NATS acknowledged.

Deployments rise past the limits and fall back, so that nodes are bought and consolidated, while a
stream of short jobs keeps every log busy. Each event also carries a numbered ticket: an object that
must be refused. Its `Rejected` event is public proof of when, and how often, the event took effect.
"""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from itertools import count, cycle
from time import monotonic
from typing import NamedTuple

from tenon_bus.connection import BUS_ERRORS
from tests.chaos import market
from tests.support import objects

_JOBS_ALIVE = 150
_JOB_MILLICORES = 20
_TIDE_SECONDS = 6.0
_TIDES = ({"limited"}, {"limited", "open"}, {"open"}, set())  # The pools that are in high demand.
_SENT_TWICE = 0.05


class App(NamedTuple):
    pool: str
    millicores: int
    most: int


APPS = {
    "api": App("limited", 1500, 24),
    "cache": App("limited", 700, 30),
    "proxy": App("limited", 250, 60),
    "render": App("open", 3000, 20),
    "search": App("open", 1100, 40),
    "worker": App("open", 400, 80),
}


def millicores_of(pod):
    app = pod.partition("/")[2].rpartition("-")[0]
    return APPS[app].millicores if app in APPS else _JOB_MILLICORES


class Tenant:
    def __init__(self, bus, cluster, random):
        self.cluster = cluster
        self.acknowledged = 0  # Every ticket below this number has been.
        self.sendings = Counter()  # By ticket. One that timed out may have been stored too.
        self._bus = bus
        self._random = random
        self._replicas = {}
        self._jobs = range(0)
        self._high = set()
        self._hurries_until = 0.0

    @property
    def pods(self):
        """Those that exist once every acknowledged event has had its effect, in order."""
        replicas = (f"{app}-{n}" for app, wanted in self._replicas.items() for n in range(wanted))
        return {f"default/{name}" for name in (*replicas, *(f"job-{n}" for n in self._jobs))}

    def hurry(self, seconds):
        """Publishes as fast as NATS answers, so that a fault finds everybody at work."""
        self._hurries_until = monotonic() + seconds

    async def run(self, events_a_second, stop):
        """Ends at low tide, when there is room for every pod."""
        await self.send(*market.pools())
        tides, turns_at = cycle(_TIDES), 0.0
        for turn in count():
            if stop.is_set():
                break
            scaled = []
            if monotonic() >= turns_at:
                self._high, turns_at = next(tides), monotonic() + _TIDE_SECONDS
                scaled = list(APPS)
            elif turn % events_a_second == 0:
                scaled = [self._random.choice(list(APPS))]
            await self.send(*self._next_job(), *map(self._rescaled, scaled))
            if monotonic() >= self._hurries_until:
                await asyncio.sleep(1 / events_a_second)
        self._high = set()
        await self.send(*map(self._rescaled, APPS))

    def _next_job(self):
        number = self._jobs.stop
        self._jobs = range(max(0, number + 1 - _JOBS_ALIVE), number + 1)
        yield objects.pod(f"job-{number}", f"{_JOB_MILLICORES}m", **market.within("jobs"))
        if number >= _JOBS_ALIVE:
            yield objects.deleted(objects.pod(f"job-{number - _JOBS_ALIVE}"))

    def _rescaled(self, name):
        shares = (0.85, 1.0) if APPS[name].pool in self._high else (0.1, 0.25)
        return self.scaled(name, round(APPS[name].most * self._random.uniform(*shares)))

    def scaled(self, name, replicas):
        """The Deployment, which must be sent."""
        app, self._replicas[name] = APPS[name], replicas
        return objects.deployment(name, replicas, f"{app.millicores}m", **market.within(app.pool))

    async def send(self, *changes):
        ticket = self.acknowledged
        items = [*changes, objects.pod(f"ticket-{ticket}", cpu="plenty")]
        body = json.dumps({"kind": "List", "items": items}).encode()
        for _ in range(2 if self._random.random() < _SENT_TWICE else 1):
            await self._publish(ticket, body)
        self.acknowledged += 1

    async def _publish(self, ticket, body):
        while True:
            if self._bus.client.is_connected:
                self.sendings[ticket] += 1
                with suppress(*BUS_ERRORS):
                    await self._bus.streams.publish(f"tenon.v1.{self.cluster}.workloads", body, 2)
                    return
            await asyncio.sleep(0.1)
