"""Requests, and a fleet to send them to."""

import secrets
from contextlib import asynccontextmanager

from tenon_model.launch import Choice, LaunchRequest
from tenon_state.offerings import Offerings

A, B = "us-east-1a", "us-east-1b"
SMALL = Choice("m5.large", "on-demand", (A, B))
LARGE = Choice("m5.xlarge", "on-demand", (A,))
SPOT = Choice("m5.large", "spot", (A, B))


def request(*choices, **fields):
    token = secrets.token_hex(16)
    return LaunchRequest(token, f"web-{token[:6]}", "web", "default", choices or (SMALL,), **fields)


@asynccontextmanager
async def fleet_of(cloud, node_class, cluster="c"):
    offerings = Offerings()
    offerings.apply(await cloud.offer(cluster, node_class, None, ()))
    async with cloud.fleet(cluster, offerings) as fleet:
        yield fleet


async def launch(fleet, *choices, **fields):
    return await fleet.launch(await fleet.prepare(request(*choices, **fields)))
