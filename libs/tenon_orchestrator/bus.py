"""The orchestrator of a cluster that has no Kubernetes."""

from collections.abc import Mapping, Sequence

from tenon_model.launch import Instance
from tenon_model.node import Node, NodeClaim
from tenon_orchestrator.protocol import InstanceUser
from tenon_state.instances import HealthProblem
from tenon_state.plans import PodEntry


class BusOrchestrator:
    """Accepts every request and does nothing.

    Without Kubernetes, Tenon's logs are the only state, so recording a binding or an eviction is
    all that there is to do.
    """

    async def claim(self, claim: NodeClaim) -> None:
        return None

    async def joined(self, node: Node, instance: Instance) -> bool:
        return instance.state == "running"

    async def bind(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        return pods

    async def evict(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        return pods

    async def delete(self, pods: Sequence[PodEntry], by: float) -> Sequence[PodEntry]:
        return pods

    async def health_problems(self) -> Mapping[str, HealthProblem]:
        return {}

    def is_alive(self, node: str) -> bool:
        return False  # Only the cloud knows.

    async def users_of(
        self, instances: Sequence[Instance], *, confirm: bool
    ) -> Mapping[str, InstanceUser]:
        return {}

    async def may_terminate(self, node: str, instance_id: str, deadline: float) -> bool:
        return True
