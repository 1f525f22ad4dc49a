"""Splits a plan's order into lanes that can be bound side by side.

Order matters only between two pods of which one's affinity or spread may count the other.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tenon_model.pod import PodShape
from tenon_model.selectors import SelectorIndex
from tenon_state.plans import PodEntry


def independent_groups(
    pods: Sequence[PodEntry], shapes: Mapping[str, PodShape]
) -> list[list[PodEntry]]:
    """Each lane keeps the order that the pods are given in."""
    present = {each.shape: shapes[each.shape] for each in pods if each.shape in shapes}
    counting: SelectorIndex[str] = SelectorIndex()
    for key, shape in present.items():
        for counted in shape.rules.counted_pods:
            counting.add(counted, key)
    parents: dict[str, str] = {}  # A forest over the shapes that have a part in some order.

    def root_of(key: str) -> str:
        while parents.setdefault(key, key) != key:
            key = parents[key]
        return key

    for key, shape in present.items():
        for counter in counting.candidates(shape):
            parents[root_of(counter)] = root_of(key)
    groups: dict[str, list[PodEntry]] = defaultdict(list)
    for entry in pods:
        groups[root_of(entry.shape) if entry.shape in parents else entry.pod].append(entry)
    return list(groups.values())
