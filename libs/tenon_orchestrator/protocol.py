"""The interface between the launcher and the system that runs pods on its nodes."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from tenon_model.launch import Instance
from tenon_model.node import Node, NodeClaim
from tenon_state.instances import HealthProblem
from tenon_state.plans import PodEntry

InstanceUser = Literal["NodeClaim", "Node"]


class ClaimRefused(Exception):
    """The orchestrator rejected the claim, so its instance must not be launched."""


class NoAnswer(Exception):
    """The orchestrator cannot be reached, so the present state of a node is unknown."""


class Orchestrator(Protocol):
    """Registers nodes, and binds and evicts pods.

    Every method must be idempotent, because any call may be repeated after a crash.
    """

    async def claim(self, claim: NodeClaim) -> None:
        """Announces a node that is about to be launched. May raise `ClaimRefused`."""
        ...

    async def joined(self, node: Node, instance: Instance) -> bool:
        """Returns whether a launched node is ready for pods."""
        ...

    async def bind(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        """Binds each pod to its planned node, in this order, and returns those that are bound."""
        ...

    async def evict(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        """Requests each pod's eviction, and returns those accepted. The caller retries the rest."""
        ...

    async def delete(self, pods: Sequence[PodEntry], by: float) -> Sequence[PodEntry]:
        """Deletes the pods regardless of PDBs, and returns those deleted.

        Their grace periods end by the time `by`.
        """
        ...

    async def health_problems(self) -> Mapping[str, HealthProblem]:
        """Returns the problem of each unhealthy node, by its claim's name."""
        ...

    def is_alive(self, node: str) -> bool:
        """Whether the node's own reports show that its instance still runs."""
        ...

    async def users_of(
        self, instances: Sequence[Instance], *, confirm: bool
    ) -> Mapping[str, InstanceUser]:
        """Says, by ID, which of the instances have a NodeClaim, and which have only a Node.

        With `confirm`, the answer does not come from a cache. It may raise `NoAnswer`.
        """
        ...

    async def may_terminate(self, node: str, instance_id: str, deadline: float) -> bool:
        """Whether the instance can be terminated without harm to pods, volumes or traffic.

        The answer never comes from a cache alone, so it may raise `NoAnswer`. From `deadline` on,
        pods that are still on the node are deleted.
        """
        ...
