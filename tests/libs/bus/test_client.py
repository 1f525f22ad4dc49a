"""What nats-py and NATS would drop without a word: cancellations, answers and messages."""

import asyncio
import json
from itertools import count

import pytest

from tenon_bus import outgoing, subjects
from tenon_bus.connection import MEBIBYTE
from tenon_model.messages import EventMessage
from tests.support.bus import restart


async def test_a_request_that_is_answered_as_it_is_cancelled_ends_its_task(bus):
    asked = await bus.client.subscribe("question")
    asking = asyncio.create_task(bus.client.request("question", timeout=60))
    question = await asked.next_msg(60)
    [answer] = bus.client._resp_map.values()
    answer.set_result(question)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking


async def test_a_task_that_is_cancelled_on_a_full_buffer_ends_and_can_still_clean_up(bus):
    cleaned_up = []

    async def flood():
        try:
            for _ in range(10):
                await bus.client.publish("flood", bytes(MEBIBYTE // 2))
        finally:
            cleaned_up.append(await bus.streams.account_info())

    flooding = asyncio.create_task(flood())
    await asyncio.sleep(0)
    flooding.cancel()
    with pytest.raises(asyncio.CancelledError):
        await flooding
    assert cleaned_up


async def test_a_request_does_not_wait_out_its_time_once_the_connection_is_lost(bus, nats_server):
    asked = await bus.client.subscribe("question")
    asking = asyncio.create_task(bus.client.request("question", timeout=3600))
    await asked.next_msg(60)
    await restart(nats_server)
    with pytest.raises(TimeoutError):
        await asking


async def names_stored_after_publishing(bus, messages):
    events = (EventMessage("Pod", str(n), "Tested", "", "") for n in range(messages))
    await outgoing.publish(bus, "c", events)
    stored = (await bus.streams.stream_info(subjects.DECISIONS_STREAM)).state.messages
    heard = await bus.streams.subscribe("tenon.v1.c.events", ordered_consumer=True)
    return {int(json.loads((await heard.next_msg(30)).data)["name"]) for _ in range(stored)}


async def test_a_decision_that_the_stream_dropped_is_sent_again(bus, monkeypatch):
    publish, sent = bus.client.publish, count()

    async def lose_one(*arguments, **options):
        if next(sent) != 7:
            await publish(*arguments, **options)

    monkeypatch.setattr(bus.client, "publish", lose_one)
    assert await names_stored_after_publishing(bus, 20) == set(range(20))


async def test_decisions_get_through_a_disk_that_is_too_slow_for_many_at_once(bus, monkeypatch):
    publish, queued = bus.client.publish, []

    async def store_five_in_time(subject, body=b"", reply="", **options):
        await publish(subject, body, reply, **options)
        queued.append(subject)
        if reply:
            is_late, queued[:] = len(queued) > 5, []
            if is_late:
                raise TimeoutError

    monkeypatch.setattr(bus.client, "publish", store_five_in_time)
    assert await names_stored_after_publishing(bus, 40) == set(range(40))
