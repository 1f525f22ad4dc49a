"""What the launcher needs of whatever runs pods on its nodes."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tenon_model.launch import Instance
from tenon_model.node import Node, NodeClaim
from tenon_state.instances import HealthProblem
from tenon_state.plans import PodEntry


class ClaimRefused(Exception):
    """The orchestrator will not have the node, so it must not be launched."""


class Orchestrator(Protocol):
    """After a crash any call may be repeated, and must then do no harm."""

    async def claim(self, claim: NodeClaim) -> None:
        """Announces a node that is about to be launched. May raise `ClaimRefused`."""
        ...

    async def joined(self, node: Node, instance: Instance) -> bool:
        """Helps a launched node along, and says whether it can take pods yet."""
        ...

    async def bind(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        """Puts each pod on its planned node, in this order. Returns those that are there now."""
        ...

    async def evict(self, pods: Sequence[PodEntry]) -> Sequence[PodEntry]:
        """Asks each pod to leave, and returns those that will. The rest are asked again later."""
        ...

    async def delete(self, pods: Sequence[PodEntry], by: float) -> None:
        """Ends the pods whatever their budgets say, with no more grace than lasts until `by`."""
        ...

    async def health_problems(self) -> Mapping[str, HealthProblem]:
        """What is wrong with each claim's node, of those that have joined and are unhealthy."""
        ...

    def is_alive(self, node: str) -> bool:
        """Whether the node's own reports show that its instance still runs."""
        ...

    async def vacate(self, node: str) -> None:
        """Returns once nothing on a drained node would be hurt by the end of its instance."""
        ...
