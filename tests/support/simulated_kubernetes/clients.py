"""What lies between the API server and its clients: latency, rate limits, caches and queues."""

import asyncio
import math
from collections import deque

from tests.support.simulated_kubernetes.objects import key_of

# Medians and log-normal spreads, so that a few requests and events are much later than the rest.
_REQUEST_SECONDS = (0.006, 0.6)
_WATCH_SECONDS = (0.004, 0.9)


def _draw(server, median, spread):
    return server.slowness * median * math.exp(server.random.gauss(0, spread))


async def travel(server):
    """Waits for as long as one request takes."""
    await asyncio.sleep(_draw(server, *_REQUEST_SECONDS))


class Lagging:
    """Passes calls on in order, each a little late. Every watch lags on its own."""

    def __init__(self, server, receiver):
        self._server, self._receiver = server, receiver
        self._loop = asyncio.get_running_loop()
        self._on_the_way = deque()

    def __call__(self, *event):
        self._on_the_way.append((self._loop.time() + _draw(self._server, *_WATCH_SECONDS), event))
        if len(self._on_the_way) == 1:
            self._loop.call_at(self._on_the_way[0][0], self._deliver)

    def _deliver(self):
        self._receiver(*self._on_the_way.popleft()[1])
        while self._on_the_way and self._on_the_way[0][0] <= self._loop.time():
            self._receiver(*self._on_the_way.popleft()[1])
        if self._on_the_way:
            self._loop.call_at(self._on_the_way[0][0], self._deliver)


class Informer:
    """A lagging copy of one resource. It must be made while the resource has no objects."""

    def __init__(self, server, resource):
        self.objects = {}
        self.handlers = []  # Each is called with an object before and after a change.
        server.watchers[resource].append(Lagging(server, self._receive))

    def _receive(self, before, after):
        if after:
            self.objects[key_of(after)] = after
        else:
            del self.objects[key_of(before)]
        for handler in self.handlers:
            handler(before, after)


class RateLimited:
    """A client with client-go's token bucket, which serves its callers in order."""

    def __init__(self, server, qps, burst):
        self._server, self._qps, self._burst = server, qps, burst
        self._tokens, self._counted_at = burst, 0.0

    async def turn(self):
        """Returns when the caller's next request reaches the API server."""
        now = asyncio.get_running_loop().time()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._qps) - 1
        self._counted_at = now
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._qps)
        await travel(self._server)


class WorkQueue:
    """A controller's queue: a key waits in it once, and only one worker has it at a time."""

    def __init__(self, sync, workers):
        self._sync, self._workers = sync, workers
        self._keys = asyncio.Queue()
        self._dirty, self._busy = set(), set()

    def add(self, key):
        if key is not None and key not in self._dirty:
            self._dirty.add(key)
            if key not in self._busy:
                self._keys.put_nowait(key)

    async def run(self):
        await asyncio.gather(*(self._work() for _ in range(self._workers)))

    async def _work(self):
        while True:
            key = await self._keys.get()
            self._dirty.remove(key)
            self._busy.add(key)
            await self._sync(key)
            self._busy.remove(key)
            if key in self._dirty:
                self._keys.put_nowait(key)
