"""The API server's paths, for clients that speak HTTP. Responses have the shape of aiohttp's."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import unquote

import msgspec

from tests.support.simulated_kubernetes.api_server import merged
from tests.support.simulated_kubernetes.clients import Lagging, travel


@asynccontextmanager
async def request(server, method, path, query, data, media):
    """Yields a successful response, or raises `Refused`."""
    resource, namespace, name, subresource = _parse(path)
    wanted = _field_selector(query, namespace)
    await travel(server)
    if query.get("watch"):
        async with _watch(server, resource, int(query["resourceVersion"]), wanted) as chunks:
            yield SimpleNamespace(content=SimpleNamespace(iter_any=chunks))
        return
    key, body = f"{namespace}/{name}".lstrip("/"), msgspec.json.decode(data or b"{}")
    match method, subresource:
        case "GET", _ if name:
            answer = server.get(resource, key)
        case "GET", _:
            items = list(filter(wanted, server.objects[resource].values()))
            answer = {"metadata": {"resourceVersion": str(server.version)}, "items": items}
        case "POST", "binding":
            answer = server.bind(key, body)
        case "POST", "eviction":
            answer = server.evict(key, body)
        case "POST", "" if resource == "events":  # Nothing reads them.
            answer = body
        case "POST", "":
            scope = {"metadata": {"namespace": namespace or None}}
            answer = server.create(resource, merged(body, scope))
        case "PATCH", "" | "status":
            answer = server.patch(resource, key, body, subresource, strategic="strategic" in media)
        case "DELETE", "":
            answer = server.delete(resource, key, body)
        case _:
            raise NotImplementedError(f"{method} {path} is not simulated")

    async def read():
        return msgspec.json.encode(answer)

    yield SimpleNamespace(read=read)


def _parse(path):
    steps = [unquote(each) for each in path.split("/")[4 if path.startswith("/apis/") else 3 :]]
    namespace = ""
    if steps[0] == "namespaces" and len(steps) > 2:
        _, namespace, *steps = steps
    resource, name, subresource = [*steps, "", ""][:3]
    return resource, namespace, name, subresource


def _field_selector(query, namespace):
    if "labelSelector" in query:
        raise NotImplementedError("label selectors in queries are not simulated")
    terms = [(("metadata", "namespace"), namespace, True)] if namespace else []
    for term in filter(None, query.get("fieldSelector", "").split(",")):
        field, _, value = term.partition("=")
        terms.append((field.rstrip("!").split("."), value, not field.endswith("!")))

    def wanted(obj):
        for (part, field), value, is_equal in terms:
            if obj is None or (obj[part].get(field, "") == value) != is_equal:
                return False
        return obj is not None

    return wanted


@asynccontextmanager
async def _watch(server, resource, version, wanted):
    lines = asyncio.Queue()
    send = Lagging(server, lines.put_nowait)

    def changed(before, after):
        was_in, is_in = wanted(before), wanted(after)
        if was_in or is_in:
            change = "DELETED" if not is_in else "MODIFIED" if was_in else "ADDED"
            send(msgspec.json.encode({"type": change, "object": after or before}) + b"\n")

    async def chunks():
        while True:
            yield await lines.get()

    for change in server.changes_since(resource, version):
        changed(*change)
    server.watchers[resource].append(changed)
    try:
        yield chunks
    finally:
        server.watchers[resource].remove(changed)
