"""Splits pods into groups that can be bound concurrently.

The order of two bindings matters only if one pod's affinity or topology spread may select the
other.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tenon_model.pod import PodShape
from tenon_model.selectors import SelectorIndex
from tenon_state.plans import PodEntry


def independent_groups(
    pods: Sequence[PodEntry], shapes: Mapping[str, PodShape]
) -> list[list[PodEntry]]:
    """Returns groups with no such rule between them. Each keeps its pods in the order given."""
    present = {each.shape: shapes[each.shape] for each in pods if each.shape in shapes}
    counting: SelectorIndex[str] = SelectorIndex()
    for key, shape in present.items():
        for counted in shape.rules.counted_pods:
            counting.add(counted, key)
    parents: dict[str, str] = {}  # Union-find over the shapes whose order matters.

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
