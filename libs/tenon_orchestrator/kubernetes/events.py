"""Writes Kubernetes Events, for `kubectl describe`."""

import asyncio
import secrets
from collections import deque
from time import time
from typing import NamedTuple

import structlog

from tenon_kube.client import FIELD_MANAGER, Client, Json
from tenon_kube.errors import KubeError
from tenon_kube.resources import EVENTS, resource_of
from tenon_orchestrator.kubernetes.objects import timestamp_text

_MOST_WAITING = 1000
_PAUSE_SECONDS = 0.02
_LONGEST_MESSAGE = 1024
_log = structlog.get_logger()


class KubeEvent(NamedTuple):
    """A Kubernetes Event that has yet to be written. `kind`, `key` and `uid` name its object."""

    kind: str
    key: str
    uid: str  # `kubectl describe` finds an object's events by it.
    reason: str
    message: str
    is_warning: bool = False


class EventRecorder:
    """Queues events and writes them at a limited rate. A full queue drops its oldest."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # Routine pod events have their own queue, so that a large plan cannot push out the others.
        self._of_pods: deque[KubeEvent] = deque(maxlen=_MOST_WAITING)
        self._of_others: deque[KubeEvent] = deque(maxlen=_MOST_WAITING)
        self._any = asyncio.Event()

    def add(self, event: KubeEvent) -> None:
        is_routine = event.kind == "Pod" and not event.is_warning
        (self._of_pods if is_routine else self._of_others).append(event)
        self._any.set()

    async def run(self) -> None:
        while await self._any.wait():
            if not (waiting := self._of_others or self._of_pods):
                self._any.clear()
                continue
            body = _manifest(waiting.popleft(), timestamp_text(time()))
            try:
                await self._client.create(EVENTS.path(f"{body['metadata']['namespace']}/"), body)
            except KubeError as error:
                _log.debug("an event was not written", error=str(error))
            await asyncio.sleep(_PAUSE_SECONDS)


def _manifest(event: KubeEvent, when: str) -> Json:
    namespace, _, name = event.key.rpartition("/")
    about = {"apiVersion": resource_of(event.kind).api_version, "kind": event.kind}
    return {
        "metadata": {
            "name": f"{name[:200].rstrip('.-')}.{secrets.token_hex(8)}",
            "namespace": namespace or "default",
        },
        "involvedObject": about | {"namespace": namespace, "name": name, "uid": event.uid},
        "type": "Warning" if event.is_warning else "Normal",
        "reason": event.reason,
        "message": event.message[:_LONGEST_MESSAGE],
        "source": {"component": FIELD_MANAGER},
        "reportingComponent": FIELD_MANAGER,
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
