"""The `objects/` routes."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
from aiohttp import web
from msgspec.structs import replace

from tenon_intake.admission.user_data import public_body
from tenon_intake.clusters import Clusters
from tenon_intake.routes.applying import Applier, event_for
from tenon_intake.routes.requests import cluster_in, is_set, selector_in
from tenon_intake.routes.streaming import Watches, items_response
from tenon_manifests.class_statuses import whole_status
from tenon_manifests.errors import quoted, suggestion
from tenon_manifests.kinds import KINDS, Kind, find_kind
from tenon_manifests.reader import Deletion
from tenon_model.answers import WatchEvent
from tenon_model.requirement import selects
from tenon_runtime.http import Refusal, json_response
from tenon_state.objects import Deleted, Stored
from tenon_state.slice import Record
from tenon_state.view import View


class ObjectRoutes:
    """Lists, watches, gets and deletes a cluster's stored objects."""

    def __init__(self, clusters: Clusters, applier: Applier, watches: Watches) -> None:
        self._clusters = clusters
        self._applier = applier
        self._watches = watches

    async def index(self, request: web.Request) -> web.StreamResponse:
        query = _ObjectQuery(request)
        if is_set(request, "watch"):
            return await self._watches.respond(request, "objects", query.watch)
        view = await self._clusters.view(cluster_in(request))
        return await items_response(request, [_shown(each, view) for each in query.among(view)])

    async def get(self, request: web.Request) -> web.Response:
        stored = await self._named(request)
        return json_response(_shown(stored, await self._clusters.view(cluster_in(request))))

    async def delete(self, request: web.Request) -> web.Response:
        stored = await self._named(request)
        [outcome] = await self._applier.submit(
            cluster_in(request), [event_for(Deletion(stored.kind, stored.name))]
        )
        if outcome.unreadable:
            raise Refusal(500, outcome.unreadable)  # The event was Tenon's own.
        if outcome.rejected:
            raise Refusal(422, outcome.rejected[0].message)
        return json_response(public_body(stored))

    async def _named(self, request: web.Request) -> Stored:
        kind = _kind_in(request)
        key = kind.key(request.match_info["name"], request.query.get("namespace", ""))
        objects = (await self._clusters.view(cluster_in(request))).objects
        if stored := objects.get(kind.name, key):
            return stored
        if kind.name == "Pod" and key in objects.pods:
            owner = objects.pods[key].owner
            raise Refusal(
                404, f"Pod {quoted(key)} is a replica of {owner}, and no object of its own"
            )
        raise Refusal(404, f"there is no {kind.name} {quoted(key)}")


def _shown(stored: Stored, view: View) -> object:
    """Returns the object as clients see it. A node class's status is what the cloud resolved."""
    offered = view.offerings.offered.get(stored.name) if stored.node_class else None
    if offered and offered.status and offered.node_class == stored.node_class:
        return msgspec.json.decode(public_body(stored)) | {"status": whole_status(offered.status)}
    return public_body(stored)


def _kind_in(request: web.Request) -> Kind:
    word = request.match_info["kind"]
    if kind := find_kind(word):
        return kind
    near = suggestion(word, [each.plural for each in KINDS.values()])
    raise Refusal(404, f"Tenon stores no kind {quoted(word)}{near}")


class _ObjectQuery:
    """Selects the objects of a list or a watch by kind, namespace and labels."""

    def __init__(self, request: web.Request) -> None:
        self._kind = _kind_in(request)
        self._selector = selector_in(request)
        namespace = request.query.get("namespace") if self._kind.namespaced else None
        self._prefix = f"{namespace}/" if namespace else ""
        self._shown: dict[str, Stored] = {}

    def _takes(self, stored: Stored) -> bool:
        return stored.name.startswith(self._prefix) and selects(self._selector, stored.labels)

    def among(self, view: View) -> list[Stored]:
        return list(filter(self._takes, view.objects.of_kind(self._kind.name)))

    def watch(self, view: View) -> tuple[Iterable[object], Callable[[Record], Iterable[object]]]:
        return (line for each in self.among(view) for line in self._lines(each)), self._lines

    def _lines(self, record: Record) -> Iterator[object]:
        """Yields a record's watch events.

        As in Kubernetes, an object that stops matching is `DELETED`.
        """
        if not isinstance(record, Stored | Deleted) or record.kind != self._kind.name:
            return
        before = self._shown.pop(record.name, None)
        if isinstance(record, Stored) and self._takes(record):
            self._shown[record.name] = replace(record, body=record.body.copy())
            if before is None or before.body != record.body:
                yield WatchEvent("MODIFIED" if before else "ADDED", public_body(record))
        elif before:
            yield WatchEvent("DELETED", public_body(before))
