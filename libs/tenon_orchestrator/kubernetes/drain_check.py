"""The final check that an instance is safe to terminate.

It reads the Node and its pods from the API server, because Tenon's view may lag behind a late
binding, or have stood still since the network failed.
"""

from time import monotonic, time

import msgspec
import structlog
from msgspec import Struct

from tenon_kube.client import Client
from tenon_kube.errors import ApiError
from tenon_kube.manifests import reader_of
from tenon_kube.resources import PODS, VOLUME_ATTACHMENTS
from tenon_kube.watching import Watched
from tenon_manifests.objects.pods import Pod
from tenon_model import labels
from tenon_model.taint import NO_SCHEDULE, Taint, Toleration
from tenon_orchestrator.kubernetes.health import health_problem_of
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.live_nodes import LiveNodes
from tenon_orchestrator.kubernetes.objects import Node, Object

# How long load balancers get to drop a node, and a binding that is on its way gets to arrive.
WITHDRAWAL_SECONDS = 5.0
_STUCK_SECONDS = 60.0  # How long a pod is waited for after its grace period has ended.
_DETACH_SECONDS = 300.0
_DISRUPTED = Taint(labels.DISRUPTED_TAINT, NO_SCHEDULE)
_log = structlog.get_logger()


class _AttachmentSpec(Struct, frozen=True, rename="camel"):
    node_name: str = ""


class _Attachment(Object, frozen=True):
    spec: _AttachmentSpec = _AttachmentSpec()


class DrainCheck:
    """Checks that a node has left its load balancers, has no pods, and has no volumes attached."""

    def __init__(self, client: Client, inventory: Inventory) -> None:
        self._client = client
        self._inventory = inventory
        self._live_nodes = LiveNodes(client)
        self._read_pod = reader_of("Pod")
        # Both are by the Node's name.
        self._withdrawn_at: dict[str, float] = {}
        self._emptied_at: dict[str, float] = {}
        read = msgspec.json.Decoder(_Attachment).decode
        self.attachments = Watched(client, VOLUME_ATTACHMENTS, read, lambda *_: None)
        inventory.listeners.append(self._note_withdrawal)

    def _note_withdrawal(self, claim: str) -> None:
        if (node := self._inventory.node_of(claim)) and node.is_withdrawn:
            self._withdrawn_at.setdefault(node.key, monotonic())
        elif node:
            self._withdrawn_at.pop(node.key, None)

    async def passes(self, claim: str, instance_id: str, deadline: float) -> bool:
        """Whether the instance may be terminated now. Raises `KubeError`.

        From `deadline` on, pods are deleted and not waited for, and neither are volumes.
        """
        inventory = self._inventory
        for by_node in (self._withdrawn_at, self._emptied_at):
            for gone in [each for each in by_node if each not in inventory.nodes]:
                del by_node[gone]
        cached = inventory.node_of(claim) or inventory.node_on(instance_id)
        if cached and self._is_working(claim, cached) and self._must_wait(cached, deadline):
            return False  # The cache is enough to say no, which spares the API server.
        if (node := await self._live_nodes.node_on(instance_id, cached)) is None:
            return True
        is_working = self._is_working(claim, node)
        if is_working and (not node.is_withdrawn or self._must_wait(node, deadline)):
            return False
        pods = await self._awaited_pods(node)
        unasked = [each for each in pods if not each.is_deleting]
        if time() >= deadline:
            await self._delete(unasked)
            return True
        if not is_working:  # A dead kubelet will never stop its pods, nor unmount their volumes.
            return not unasked
        if not pods:
            self._emptied_at.setdefault(node.key, monotonic())
        return not (pods or self._must_wait(node, deadline))

    def _is_working(self, claim: str, node: Node) -> bool:
        """Whether the Node runs pods, or is on its way to doing so."""
        if node.is_initialized or not node.is_ready:
            return node.is_ready
        return claim in self._inventory.claims and health_problem_of(node, time()) is None

    def _must_wait(self, node: Node, deadline: float) -> bool:
        """Whether a withdrawn node's load balancers or volumes still need time."""
        if not node.is_withdrawn:
            return False
        now = monotonic()
        if now < self._withdrawn_at.setdefault(node.key, now) + WITHDRAWAL_SECONDS:
            return True
        emptied_at = self._emptied_at.get(node.key)
        if emptied_at is None or now > emptied_at + _DETACH_SECONDS or time() >= deadline:
            return False
        attached = (each.spec.node_name for each in self.attachments.objects.values())
        return bool(self.attachments.trouble) or node.key in attached

    async def _awaited_pods(self, node: Node) -> list[Pod]:
        on_node = f"spec.nodeName={node.key}"
        seen, _ = await self._client.listed(PODS, self._read_pod, fieldSelector=on_node)
        pods, now = (each.manifest for each in seen), time()
        return [each for each in pods if isinstance(each, Pod) and _is_awaited(each, now)]

    async def _delete(self, pods: list[Pod]) -> None:
        for pod in pods:
            try:
                await self._client.delete(PODS.path(pod.key), pod.metadata.uid, grace_seconds=1)
            except ApiError as error:  # A refusal, such as a webhook's, does not move the deadline.
                _log.warning("cannot delete", pod=pod.key, error=str(error))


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
