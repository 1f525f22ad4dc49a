"""The `/openapi.json` and `/schemas/` routes, which work without NATS."""

from functools import cache, partial

from aiohttp import web

from tenon_intake.schemas.messages import MESSAGES, message_schema
from tenon_intake.schemas.openapi import openapi
from tenon_manifests.errors import quoted
from tenon_runtime.http import Refusal, json_response


def schema_routes(*, with_simulator: bool) -> list[web.RouteDef]:
    document = cache(partial(openapi, with_simulator=with_simulator))

    async def describe(_: web.Request) -> web.Response:
        return json_response(document())

    return [web.get("/openapi.json", describe), web.get("/schemas/{name}.json", _schema)]


async def _schema(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in MESSAGES:
        raise Refusal(404, f"there is no schema {quoted(name)}; there are {', '.join(MESSAGES)}")
    return json_response(message_schema(name))
