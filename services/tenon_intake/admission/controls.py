"""Logs the `drain`, `pause` and `resume` requests that any replica forwards to the leader."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import time

import msgspec
from nats.aio.msg import Msg

from tenon_bus import subjects
from tenon_bus.connection import BUS_ERRORS
from tenon_runtime.term import Term
from tenon_state.objects import DrainRequested, DrainsForgotten, ObjectRecord, PauseSet

_LAG_SECONDS = 60.0  # Another replica may have heard of a node that this one has not, yet.

Control = PauseSet | DrainRequested


@asynccontextmanager
async def taking_controls(term: Term[ObjectRecord]) -> AsyncIterator[None]:
    async def log(request: Msg) -> None:
        view = term.view
        records: list[ObjectRecord] = [msgspec.json.decode(request.data, type=Control)]
        asked = (name for name, at in view.objects.drains.items() if at < time() - _LAG_SECONDS)
        if over := [name for name in asked if name not in view.plans.nodes]:
            records.append(DrainsForgotten(over))
        await term.commit(records)
        await request.respond(b"")

    subscription = await term.bus.client.subscribe(subjects.controls(term.cluster), cb=log)
    try:
        yield
    finally:
        with suppress(*BUS_ERRORS):
            await subscription.unsubscribe()
