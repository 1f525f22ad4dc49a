"""A plain NATS client, with no Tenon code in it, that publishes events and keeps what it hears."""

import asyncio
import json
from contextlib import suppress

import nats

from tests.support.harness import PATIENCE


class Listener:
    def __init__(self, url, cluster="default", *, replay=False):
        self._url = url
        self._replay = replay
        self._prefix = f"tenon.v1.{cluster}."
        self._news = asyncio.Event()
        self.heard = {"placements": [], "nodes": [], "disruptions": [], "events": []}

    async def __aenter__(self):
        self.client = await nats.connect(
            self._url, reconnect_time_wait=0.1, max_reconnect_attempts=-1
        )
        self.streams = self.client.jetstream()
        for subject in ("placements.*", "nodes", "disruptions", "events"):
            if self._replay:
                await self.streams.subscribe(
                    self._prefix + subject, cb=self._hear, ordered_consumer=True
                )
            else:
                await self.client.subscribe(self._prefix + subject, cb=self._hear)
        await self.client.flush()
        return self

    async def __aexit__(self, *_):
        await self.client.close()

    async def _hear(self, message):
        self.heard[message.subject.split(".")[3]].append(json.loads(message.data))
        self._news.set()

    async def publish(self, *events):
        for event in events:
            body = event if isinstance(event, bytes) else json.dumps(event).encode()
            await self.streams.publish(self._prefix + "workloads", body)

    async def reconnected(self):
        """Returns once NATS answers, and knows of this client's subscriptions."""
        async with asyncio.timeout(PATIENCE):
            while True:
                with suppress(TimeoutError, nats.errors.Error):
                    return await self.client.jetstream(timeout=0.5).account_info()

    async def until(self, condition):
        try:
            async with asyncio.timeout(PATIENCE):
                while not (value := condition()):
                    self._news.clear()
                    await self._news.wait()
                    await asyncio.sleep(
                        0.01
                    )  # Lets a burst in before the condition is tried again.
        except TimeoutError:
            latest = {subject: messages[-5:] for subject, messages in self.heard.items()}
            raise AssertionError(f"never came true; last heard: {latest}") from None
        return value

    def latest(self, subject, key):
        return {
            each[key]: each for each in sorted(self.heard[subject], key=lambda m: m["revision"])
        }

    def history(self, subject, key, name, field):
        """What was said of one pod or node, in the order heard, less messages that came twice."""
        said = {each["revision"]: each[field] for each in self.heard[subject] if each[key] == name}
        assert list(said) == sorted(said)
        return list(said.values())

    def statuses(self, pod):
        return self.history("placements", "pod", f"default/{pod}", "status")

    def phases(self, node):
        return self.history("nodes", "node", node, "phase")

    async def pods(self, status, count):
        """Waits until that is the last word on exactly that many pods, and returns those words."""

        def found():
            words = {
                k: v for k, v in self.latest("placements", "pod").items() if v["status"] == status
            }
            return len(words) == count and words

        return await self.until(found)
