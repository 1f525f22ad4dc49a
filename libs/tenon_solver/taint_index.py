"""Finds the nodes whose taints a pod tolerates, without trying every set of taints."""

from collections.abc import Iterable, Iterator

from tenon_model.taint import Taint, Toleration, untolerated
from tenon_solver.bits import BitSet

Taints = tuple[Taint, ...]


class TaintIndex:
    """Numbered nodes or pools, by their taints.

    Each set of taints is filed under one taint that a pod must tolerate, so a cluster with a taint
    for each team answers as quickly as one with a single team.
    """

    def __init__(self, tainted: Iterable[tuple[Taints, BitSet]] = ()) -> None:
        self.by_taints: dict[Taints, BitSet] = {}
        self._filed: dict[str | None, dict[str, set[Taints]]] = {}  # By key, and then by value.
        for taints, bits in tainted:
            self.flip(taints, bits)

    def flip(self, taints: Taints, bits: BitSet) -> None:
        """Enters these numbers under their taints, or takes them out if they are there."""
        required = untolerated(taints, ())
        key, value = (required.key, required.value) if required else (None, "")
        by_value = self._filed.setdefault(key, {})
        if left := self.by_taints.pop(taints, 0) ^ bits:
            self.by_taints[taints] = left
            by_value.setdefault(value, set()).add(taints)
            return
        by_value.get(value, set()).discard(taints)
        if not by_value.get(value):
            by_value.pop(value, None)
        if not by_value:
            del self._filed[key]

    def tolerated(self, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> BitSet:
        """Returns the numbers whose taints are tolerated. `soft` asks about `PreferNoSchedule`."""
        return sum(
            self.by_taints[taints]
            for taints in set().union(*self._perhaps_tolerated(tolerations))
            if not untolerated(taints, tolerations, soft=soft)
        )

    def _perhaps_tolerated(self, tolerations: tuple[Toleration, ...]) -> Iterator[Iterable[Taints]]:
        yield from self._filed.get(None, {}).values()
        for each in tolerations:
            by_value = self._filed.get(each.key, {})
            if not each.key:
                yield self.by_taints
            elif each.operator == "Exists":
                yield from by_value.values()
            else:
                yield by_value.get(each.value, ())
