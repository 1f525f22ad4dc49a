"""JSON Schema for each message of the bus."""

from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType

from tenon_model import answers
from tenon_model.messages import DisruptionMessage, EventMessage, NodeMessage, PlacementMessage

Json = dict[str, Any]


class ObjectMeta(Struct, kw_only=True):
    """The part of Kubernetes' metadata that names an object."""

    name: str | UnsetType = UNSET
    namespace: str | UnsetType = UNSET
    labels: dict[str, str] | UnsetType | None = UNSET


class KubernetesObject(Struct, rename="camel", kw_only=True):
    """An object in Kubernetes' own shape, which Kubernetes and Karpenter define."""

    api_version: str | UnsetType = UNSET
    kind: str
    metadata: ObjectMeta | UnsetType = UNSET


class KubernetesList(Struct, rename="camel", kw_only=True):
    """Objects that take effect together, as `kubectl get -o json` prints them."""

    api_version: str | UnsetType = UNSET
    kind: str
    metadata: dict[str, Any] | UnsetType = UNSET
    items: list[dict[str, Any]]


class WatchEvent(answers.WatchEvent[KubernetesObject], frozen=True):
    """An object has been added, changed or deleted."""


class AnyOf(NamedTuple):
    """A union that msgspec cannot spell, because no one field tells its members apart."""

    members: tuple[Any, ...]


WORKLOAD_EVENT = AnyOf((KubernetesObject, KubernetesList, list[KubernetesObject], WatchEvent))

MESSAGES: dict[str, Any] = {
    "workload-event": WORKLOAD_EVENT,
    "watch-event": WatchEvent,
    "placement": PlacementMessage,
    "node": NodeMessage,
    "disruption": DisruptionMessage,
    "event": EventMessage,
}

_PARTLY_DESCRIBED = (KubernetesObject.__name__, ObjectMeta.__name__)


class Definitions:
    """Generates the schemas of types, and collects the named schemas that they refer to."""

    def __init__(self, place: str) -> None:
        self.named: Json = {}
        self._template = f"{place}/{{name}}"

    def of(self, type_: Any) -> Json:
        if isinstance(type_, AnyOf):
            return {"anyOf": [self.of(each) for each in type_.members]}
        [schema], named = msgspec.json.schema_components([type_], ref_template=self._template)
        for name, definition in named.items():
            if name in _PARTLY_DESCRIBED:
                definition["additionalProperties"] = True
            if self.named.setdefault(name, definition) != definition:
                raise TypeError(f"two public types are called {name}")
        return schema


def message_schema(name: str) -> Json:
    definitions = Definitions("#/$defs")
    schema = definitions.of(MESSAGES[name])
    if "$ref" in schema:
        schema = definitions.named.pop(schema["$ref"].rpartition("/")[2])
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return head | schema | ({"$defs": definitions.named} if definitions.named else {})
