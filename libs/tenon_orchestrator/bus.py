"""The orchestrator of a cluster that has no Kubernetes. There, Tenon's own logs are the truth,
so a pod is bound and a node is gone by being recorded as such."""

from collections.abc import Mapping, Sequence

from tenon_model.launch import Instance
from tenon_model.node import Node, NodeClaim
from tenon_state.instances import HealthProblem
from tenon_state.plans import PodEntry


class BusOrchestrator:
    async def claim(self, claim: NodeClaim) -> None:
        return None

    async def joined(self, node: Node, instance: Instance) -> bool:
        return instance.state == "running"

    async def bind(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        return pods

    async def evict(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        return pods

    async def delete(self, pods: Sequence[PodEntry], by: float) -> None:
        return None

    async def health_problems(self) -> Mapping[str, HealthProblem]:
        return {}

    def is_alive(self, node: str) -> bool:
        return False  # Only the cloud knows.

    async def vacate(self, node: str) -> None:
        return None
