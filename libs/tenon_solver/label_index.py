"""The questions about labels and taints that both offers and existing nodes can answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from operator import and_, or_

from tenon_model.pod import NodeChoice, PodShape
from tenon_model.requirement import Requirement
from tenon_model.taint import Toleration
from tenon_solver.bits import BitSet


class LabelIndex(ABC):
    """Numbered nodes, real or possible, that can be selected by their labels and taints."""

    every: BitSet

    @abstractmethod
    def where(self, requirement: Requirement) -> BitSet:
        """Returns the nodes whose labels meet the requirement."""

    @abstractmethod
    def tolerated(self, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> BitSet:
        """Returns the nodes whose taints are tolerated. `soft` asks about `PreferNoSchedule`."""

    def meeting(self, term: Iterable[Requirement]) -> BitSet:
        """Returns the nodes that meet every requirement of a node selector term."""
        return reduce(and_, map(self.where, term), self.every)

    def choosing(self, choices: Iterable[NodeChoice]) -> BitSet:
        """Returns the nodes that meet at least one term of each choice."""
        return reduce(and_, (reduce(or_, map(self.meeting, c), 0) for c in choices), self.every)

    def admitting(
        self, choices: Iterable[NodeChoice], tolerations: tuple[Toleration, ...]
    ) -> BitSet:
        """Returns the nodes that meet the choices and whose taints are tolerated."""
        tolerated = self.tolerated(tolerations)
        return tolerated and tolerated & self.choosing(choices)

    def running(self, daemon: PodShape) -> BitSet:
        """Returns the nodes on which a DaemonSet would run a pod."""
        return self.admitting(daemon.rules.node_choices, daemon.rules.tolerations)
