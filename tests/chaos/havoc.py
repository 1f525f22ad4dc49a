"""The faults of a chaos run, and how long each leaves a cluster with no leader."""

import asyncio
import re
import signal
from collections import defaultdict
from contextlib import suppress
from itertools import cycle
from time import monotonic

import aiohttp

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS
from tenon_runtime.settings import SERVICES
from tests.chaos import market

PATIENCE_SECONDS = 120

SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "stop": signal.SIGTERM}
DECK = (
    *(f"{blow} {service}" for blow in ("kill", "kill", "freeze", "stop") for service in SERVICES),
    *("freeze scheduler", "freeze launcher"),
    *["kill nats"] * 6,
    *(f"cloud {each}" for each in ("timeout", "throttle", "timeout", "throttle", "timeout")),
    *(f"cloud {each}" for each in ("never-joins", "no-capacity", "interrupt", "vanish")),
)


def deal(faults, random, deck=DECK):
    """So many faults, from one shuffled deck after another."""
    dealt = []
    while len(dealt) < faults:
        dealt += random.sample(deck, len(deck))
    return dealt[:faults]


class Havoc:
    def __init__(self, nats, replicas, bus, tenants, evidence):
        self.take_overs = defaultdict(list)  # In seconds, by blow.
        self._nats = nats
        self._replicas = replicas
        self._bus = bus
        self._tenants = tenants
        self._evidence = evidence
        self._turns = defaultdict(asyncio.Lock)  # A service has one sound replica at all times.
        self._nats_back_at = 0.0

    async def inflict(self, fault, random):
        """Returns once what was harmed runs again."""
        blow, target = fault.split()
        async with self._turns[target], asyncio.timeout(PATIENCE_SECONDS):
            if blow == "cloud":
                await self._trouble_the_cloud(target, random)
            elif target == "nats":
                await self._kill_nats(random)
            else:
                await self._strike_a_leader(blow, target, random)

    async def _stir(self, random):
        for tenant in self._tenants:
            tenant.hurry(0.4)
        await asyncio.sleep(random.uniform(0.1, 0.4))

    async def _kill_nats(self, random):
        await self._stir(random)
        await asyncio.to_thread(self._nats.kill)
        await asyncio.sleep(random.uniform(0, 1))
        await asyncio.to_thread(self._nats.start)
        self._nats_back_at = monotonic()

    async def _strike_a_leader(self, blow, service, random):
        for victim in cycle(random.sample(self._replicas[service], 2)):
            if re.search(
                r"\ntenon_clusters_led [1-9]", await asyncio.to_thread(victim.get, "/metrics")
            ):
                break
        await self._stir(random)
        struck_at = monotonic()
        victim.process.send_signal(SIGNALS[blow])
        if blow != "freeze":
            status = await asyncio.to_thread(victim.process.wait)
            assert status == (0 if blow == "stop" else -signal.SIGKILL), victim.log[-3000:]
        await asyncio.gather(*(self.led(service, each.cluster) for each in self._tenants))
        # Nobody can take over while NATS is down.
        self.take_overs[blow].append(monotonic() - max(struck_at, self._nats_back_at))
        if blow == "freeze":
            await self._stir(random)
            victim.process.send_signal(signal.SIGCONT)
        else:
            await asyncio.to_thread(victim.start)

    async def led(self, service, cluster):
        """Returns once a leader is at work, by the probe that `/readyz` uses."""
        client, answered = self._bus.client, asyncio.Event()

        async def hear(answer):
            if not answer.headers:  # Or else it is NATS, saying that nobody listens.
                answered.set()

        answers = await client.subscribe(client.new_inbox(), cb=hear)
        while not answered.is_set():
            with suppress(*BUS_ERRORS):
                await client.publish(subjects.leader(service, cluster), reply=answers.subject)
            await asyncio.sleep(0.1)
        with suppress(*BUS_ERRORS):
            await answers.unsubscribe()

    async def _trouble_the_cloud(self, kind, random):
        cluster = random.choice(self._tenants).cluster
        fault = {"fault": kind, "seconds": random.uniform(3, 7)}
        if kind == "never-joins":
            fault = {"fault": kind, "count": 2}
        elif kind == "no-capacity":
            fault |= {"instanceType": random.choice(list(market.MACHINES))}
            fault |= {"zone": random.choice(market.ZONES)}
        elif kind == "vanish":
            fault = {"fault": kind}
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(3)) as session:
            for intake in cycle(self._replicas["intake"]):
                if kind in ("interrupt", "vanish"):
                    nodes = sorted(e.claim for e in self._evidence[cluster].running.values())
                    fault["node"] = random.choice(nodes or ["none"])
                url = f"{intake.url}/v1/clusters/{cluster}/sim/faults"
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with session.post(url, json=fault) as response:
                        if response.ok:
                            return
                await asyncio.sleep(0.1)
