"""Counts of pods in each topology domain, which is all that an inter-pod rule looks at."""

from collections.abc import Sequence

from tenon_model.pod import PodSet, PodShape
from tenon_model.selectors import SelectorIndex, picks
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates, TopologyDomains
from tenon_solver.cluster.pod_index import ByRow

NEW_NODE = "\0"
"""The hostname of a node that is not in the plan yet, and the prefix of each new node's."""


class CountedPods:
    """Some pods that rules count by domain, such as "the pods with app=web, by zone".

    Every rule that counts the same pods over the same domains shares one of these. It has only the
    counts from before the plan; each draft keeps its own in a `DomainCounts`.
    """

    __slots__ = ("daemon_offers", "daemons", "exclusive", "per_host", "running", "topology")

    def __init__(
        self, topology: TopologyDomains, running: ByRow, *, exclusive: bool = False
    ) -> None:
        self.topology, self.per_host = topology, topology.per_host
        self.running = topology.totals(running)
        self.exclusive = exclusive  # No pod that reads these counts may be beside a counted pod.
        self.daemon_offers: BitSet = 0  # The offers that would run a counted DaemonSet pod.
        self.daemons = 0  # The most such pods on one node.


class DomainCounts(dict[CountedPods, dict[str, int]]):
    """For each `CountedPods`, the running and planned pods in every domain that has any."""

    def __missing__(self, counted: CountedPods) -> dict[str, int]:
        by_domain = self[counted] = dict(counted.running)
        return by_domain

    def add(self, counted: CountedPods, domain: str | None, count: int = 1) -> None:
        if domain is not None:
            by_domain = self[counted]
            if total := by_domain.get(domain, 0) + count:
                by_domain[domain] = total
            else:
                by_domain.pop(domain, None)


class SelectedPods:
    """Makes one `CountedPods` for each distinct selector, and finds those that select a pod."""

    def __init__(self, candidates: Candidates) -> None:
        self._pod_index = candidates.cluster.pod_index
        self._namespaces = candidates.cluster.setup.namespaces
        self._known: dict[tuple[Sequence[PodSet], TopologyDomains, bool], CountedPods] = {}
        self._index: SelectorIndex[tuple[Sequence[PodSet], CountedPods]] = SelectorIndex()

    def counted(
        self, sets: tuple[PodSet, ...], topology: TopologyDomains, *, terminating: bool
    ) -> CountedPods:
        """Returns the pods that are in all the sets, with or without the terminating ones."""
        key = sets, topology, terminating
        if key not in self._known:
            running = self._pod_index.matching(sets, self._namespaces, terminating=terminating)
            counted = self._known[key] = CountedPods(topology, running)
            self._index.add(sets[0], (sets, counted))
        return self._known[key]

    def selecting(self, shape: PodShape) -> tuple[CountedPods, ...]:
        spaces, found = self._namespaces, []
        for sets, counted in self._index.candidates(shape):
            if picks(sets[0], shape, spaces) and all(picks(x, shape, spaces) for x in sets[1:]):
                found.append(counted)
        return tuple(found)
