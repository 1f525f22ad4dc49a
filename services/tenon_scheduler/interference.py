"""Finds the planned pods whose rules another pod can break from a different node."""

from collections.abc import Iterable, Iterator, Mapping

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.pod import PodSet, PodShape
from tenon_model.selectors import SelectorIndex, picks


class Interference:
    """Indexes the shapes of a plan by the pods that their required rules look at."""

    def __init__(self, shapes: Iterable[PodShape], namespaces: Mapping[str, Labels]) -> None:
        self._shapes = list(shapes)
        self._namespaces = namespaces
        self._watchers: SelectorIndex[tuple[PodSet, str]] = SelectorIndex()
        self._host_spreads: SelectorIndex[tuple[PodSet, str]] = SelectorIndex()
        self._known: dict[str, set[str]] = {}
        for shape in self._shapes:
            for pods in _watched_beyond_its_node(shape):
                self._watchers.add(pods, (pods, shape.id))
            for pods in (each.pods for each in shape.rules.spreads if each.key == labels.HOSTNAME):
                self._host_spreads.add(pods, (pods, shape.id))

    def of(self, other: PodShape) -> set[str]:
        """The IDs of the shapes whose places depend on where pods like `other` are."""
        if other.id not in self._known:
            watchers, namespaces = self._watchers.candidates(other), self._namespaces
            found = {shape for pods, shape in watchers if picks(pods, other, namespaces)}
            for pods in _repelled_beyond_its_node(other):
                found.update(each.id for each in self._shapes if picks(pods, each, namespaces))
            self._known[other.id] = found
        return self._known[other.id]

    def spread_over_hosts(self, other: PodShape) -> set[str]:
        """The IDs of the shapes whose hostname spreads count pods like `other`."""
        spreads = self._host_spreads.candidates(other)
        return {shape for pods, shape in spreads if picks(pods, other, self._namespaces)}


def _watched_beyond_its_node(shape: PodShape) -> Iterator[PodSet]:
    # Even by hostname: the first of a group may go anywhere only while no other is running.
    yield from (each.pods for each in shape.rules.affinity)
    yield from (each.pods for each in shape.rules.spreads if each.key != labels.HOSTNAME)
    yield from _repelled_beyond_its_node(shape)


def _repelled_beyond_its_node(shape: PodShape) -> Iterator[PodSet]:
    return (each.pods for each in shape.rules.anti_affinity if each.key != labels.HOSTNAME)
