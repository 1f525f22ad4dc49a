"""Matches pods to the selectors that pick them, without trying every pair."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.pod import PodSet, PodShape
from tenon_model.requirement import selects

Label = tuple[str, str]
T = TypeVar("T", bound=Hashable)


def picks(pods: PodSet, shape: PodShape, namespaces: Mapping[str, Labels]) -> bool:
    if not selects(pods.selector, shape.labels):
        return False
    if shape.namespace in pods.namespaces:
        return True
    own = namespaces.get(shape.namespace, {}) | {labels.NAMESPACE_NAME: shape.namespace}
    return selects(pods.namespace_selector, own)


def index_labels(pods: PodSet) -> Iterator[list[Label]]:
    """Lists of labels, such that every pod in the set carries one from each list."""
    for each in pods.selector or ():
        if not each.complement and not each.may_be_absent:
            yield [(each.key, value) for value in each.values]


class SelectorIndex(Generic[T]):
    """Things that each watch a set of pods, filed under a label that such pods must carry."""

    def __init__(self) -> None:
        self._by_label: dict[Label | None, dict[T, None]] = defaultdict(dict)

    def add(self, pods: PodSet, watcher: T) -> None:
        # The least used label keeps lists short when all selectors share one, such as a release.
        lists = list(index_labels(pods))
        if len(lists) > 1:
            lists.sort(key=lambda each: sum(len(self._by_label.get(x, ())) for x in each))
        for label in lists[0] if lists else [None]:
            self._by_label[label][watcher] = None

    def discard(self, pods: PodSet, watcher: T) -> None:
        for label in (None, *(label for each in index_labels(pods) for label in each)):
            if label in self._by_label:
                self._by_label[label].pop(watcher, None)
                if not self._by_label[label]:
                    del self._by_label[label]

    def candidates(self, shape: PodShape) -> list[T]:
        """Every watcher whose set holds the pod, and some whose set does not."""
        filed = self._by_label
        return [each for label in (None, *shape.labels.items()) for each in filed.get(label, ())]
