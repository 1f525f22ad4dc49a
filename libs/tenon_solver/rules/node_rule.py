"""The form of a rule that looks at one node alone."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from tenon_model.pod import PodRules
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates

T = TypeVar("T", bound=Hashable)


class Filter(NamedTuple):
    """The candidates that pass one check, and how to explain it to a pod that it refuses."""

    passing: BitSet
    reason: str
    objection: Callable[[BitSet], str]  # Takes one refused node, or refused offers of one pool.
    closest: Callable[[BitSet], BitSet] | None = None  # Picks the refused candidates to name.
    reason_for_nodes: str | None = None  # Replaces `reason` when an existing node is named.


class NodeRule(NamedTuple, Generic[T]):
    """A rule in two steps: `reads` takes what it needs from a pod, and `filters` applies that.

    Results are cached by what `reads` returns. `filters` is given nothing else of the pod, so it
    cannot depend on a field that the cache ignores.
    """

    reads: Callable[[PodRules], T]
    filters: Callable[[Candidates, T], Iterable[Filter]]
