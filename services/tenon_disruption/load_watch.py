"""Follows how each pool's load changes, for `tenon_policy.load`."""

from collections import Counter, defaultdict, deque

from tenon_model.pod import Obstacle
from tenon_policy import load
from tenon_state.view import View

_Census = dict[str, Counter[str]]
"""By workload: its pods in each pool."""


class LoadWatch:
    """Compares each census of the pods with the last.

    It is kept in memory only. A new leader has no earlier census, so it takes the whole load for a
    rise, and waits.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._census: _Census = {}
        self._sizes: Counter[str] = Counter()  # Pods by pool.
        self._changes: dict[str, deque[load.LoadChange]] = {}
        self._waiting_since: dict[str, float] = {}

    @property
    def is_at_rest(self) -> bool:
        """Whether time alone will change none of its answers."""
        return not self._changes

    def observe(self, now: float) -> None:
        # With no controllers, a change of load arrives whole, and there is no more to wait for.
        census = self._take_census() if self._view.capabilities.recreates_pods else {}
        for workload in census.keys() | self._census.keys():
            before, after = self._census.get(workload, Counter()), census.get(workload, Counter())
            if gained := after.total() - before.total():
                pools = before + after
                for pool, pods in pools.items():
                    change = load.LoadChange(now, workload, gained * pods / pools.total())
                    self._changes.setdefault(pool, deque()).append(change)
        self._census, self._sizes = census, Counter()
        for pools in census.values():
            self._sizes.update(pools)
        for changes in self._changes.values():
            while changes and changes[0].time <= now - load.SETTLING_SECONDS:
                changes.popleft()
        self._changes = {pool: changes for pool, changes in self._changes.items() if changes}
        self._waiting_since = {
            pool: self._waiting_since.get(pool, now)
            for pool in self._changes
            if self._obstacle(pool, now)
        }

    def against_consolidating(self, pool: str, now: float) -> Obstacle | None:
        has_waited_enough = now > self._waiting_since.get(pool, now) + load.LONGEST_WAIT_SECONDS
        return None if has_waited_enough else self._obstacle(pool, now)

    def unsettledness(self, pool: str, now: float) -> float:
        return load.unsettledness(self._changes.get(pool, ()), self._sizes[pool], now)

    def _obstacle(self, pool: str, now: float) -> Obstacle | None:
        return load.against_consolidating(self._changes.get(pool, ()), self._sizes[pool], now)

    def _take_census(self) -> _Census:
        """A pod that a move is evicting counts by its slot, so that the move changes nothing."""
        plans, admitted = self._view.plans, self._view.objects.pods
        census: _Census = defaultdict(Counter)
        for name, node in plans.nodes.items():
            if node.pool and not node.move:
                for entry, shape in self._view.residents(name):
                    if not (shape.node_bound or entry.terminating) and entry.pod in admitted:
                        census[admitted[entry.pod].owner or shape.id][node.pool] += 1
                for slot in plans.slots.get(name, ()):
                    census[slot.key][node.pool] += slot.count
        return census
