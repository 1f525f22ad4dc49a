"""Which nodes a topology spread looks at."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from tenon_model.pod import NodeChoice, PodRules, Spread
from tenon_model.requirement import Requirement
from tenon_model.taint import Toleration
from tenon_solver.bits import BitSet
from tenon_solver.label_index import LabelIndex


class SpreadScope(NamedTuple):
    """A topology key, and what a node must have for a spread to count its domain."""

    key: str
    keys: tuple[str, ...]
    choices: tuple[NodeChoice, ...]
    tolerations: tuple[Toleration, ...] | None  # None if the spread ignores taints.

    @classmethod
    def of(cls, spread: Spread, spec: PodRules, *, required: bool) -> Self:
        # A required spread sees only the nodes that have the keys of all the pod's others.
        return cls(
            spread.key,
            tuple([each.key for each in spec.spreads]) if required else (),
            spec.node_choices if spread.honors_node_affinity else (),
            spec.tolerations if spread.honors_taints else None,
        )

    def within(self, index: LabelIndex) -> BitSet:
        """Returns the nodes that have `keys` and pass the spread's node policies."""
        scope = index.choosing(self.choices)
        scope &= index.meeting(Requirement.of(key, "Exists") for key in self.keys)
        return scope if self.tolerations is None else scope & index.tolerated(self.tolerations)


def spread_scopes(spec: PodRules) -> Iterator[SpreadScope]:
    """Yields the scope of each of a pod's spreads, required or not."""
    for spread in spec.spreads:
        yield SpreadScope.of(spread, spec, required=True)
    for each in spec.preferences:
        if each.spread:
            yield SpreadScope.of(each.spread, spec, required=False)
