"""The final check that a drained node is safe to terminate.

It lists pods from the API server, because Tenon's view may lag behind a late binding.
"""

import asyncio
from time import monotonic, time

import msgspec
import structlog
from msgspec import Struct

from tenon_kube.client import Client
from tenon_kube.errors import KubeError
from tenon_kube.manifests import reader_of
from tenon_kube.resources import PODS, VOLUME_ATTACHMENTS
from tenon_kube.watching import Watched
from tenon_manifests.objects.pods import Pod
from tenon_model import labels
from tenon_model.taint import NO_SCHEDULE, Taint, Toleration
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Node, Object
from tenon_state.view import View

_STUCK_SECONDS = 60.0  # How long a pod is waited for after its grace period has ended.
_DETACH_SECONDS = 300.0
_POLL_SECONDS = 0.5
_DISRUPTED = Taint(labels.DISRUPTED_TAINT, NO_SCHEDULE)
_log = structlog.get_logger()


class _AttachmentSpec(Struct, frozen=True, rename="camel"):
    node_name: str = ""


class _Attachment(Object, frozen=True):
    spec: _AttachmentSpec = _AttachmentSpec()


class DrainCheck:
    """Waits for a node's pods to stop and for their volumes to detach."""

    def __init__(self, client: Client, view: View, inventory: Inventory) -> None:
        self._client = client
        self._view = view
        self._inventory = inventory
        self._read_pod = reader_of("Pod")
        self._emptied_at: dict[str, float] = {}
        read = msgspec.json.Decoder(_Attachment).decode
        self.attachments = Watched(client, VOLUME_ATTACHMENTS, read, lambda *_: None)

    async def wait_for(self, name: str) -> None:
        while not await self._is_drained(name):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def _is_drained(self, name: str) -> bool:
        """Whether the pods have stopped, and their volumes have detached or taken too long."""
        self._emptied_at = {
            k: at for k, at in self._emptied_at.items() if k in self._view.plans.nodes
        }
        if (node := self._ready_node(name)) is None:
            return True
        if name not in self._emptied_at and await self._has_pods(node):
            return False
        if monotonic() > self._emptied_at.setdefault(name, monotonic()) + _DETACH_SECONDS:
            return True
        attached = (each.spec.node_name for each in self.attachments.objects.values())
        return not self.attachments.trouble and node.key not in attached

    def _ready_node(self, name: str) -> Node | None:
        """Returns the Node only if it is Ready, since a dead kubelet will never stop its pods."""
        node = self._inventory.node_of(name)
        return node if node and node.is_ready else None

    async def _has_pods(self, node: Node) -> bool:
        if not node.is_disrupted:
            return True  # More may yet be bound to it.
        try:
            on_node = f"spec.nodeName={node.key}"
            seen, _ = await self._client.listed(PODS, self._read_pod, fieldSelector=on_node)
        except KubeError as error:
            _log.warning("cannot list a drained node's pods", node=node.key, error=str(error))
            return True
        now = time()
        return any(_is_awaited(e.manifest, now) for e in seen if isinstance(e.manifest, Pod))


def _is_awaited(pod: Pod, now: float) -> bool:
    if pod.is_terminal:
        return False
    if due := pod.metadata.deletion_timestamp:
        return now < due.timestamp() + _STUCK_SECONDS
    return not (pod.is_node_bound or _would_return(pod))


def _would_return(pod: Pod) -> bool:
    """Whether the pod tolerates the disruption taint, and so could land on the node again."""
    tolerations = (Toleration(e.key, e.operator, e.value, e.effect) for e in pod.spec.tolerations)
    return any(each.covers(_DISRUPTED) for each in tolerations)
