"""What keeps a node of a snapshot from being given up, before any price is looked at."""

import math
from collections import Counter
from collections.abc import Iterator

from tenon_model import labels
from tenon_model.node import Node
from tenon_model.pod import Obstacle, PodBudget, PodShape, RunningPod
from tenon_model.pool import NodePool
from tenon_model.selectors import SelectorIndex, picks
from tenon_model.snapshot import Snapshot


def guarded(snapshot: Snapshot, now: float | None) -> dict[str, Obstacle]:
    """Without a time, a `do-not-disrupt` that is a duration is taken not to have run out."""
    pools = {pool.name: pool for pool in snapshot.setup.pools}
    found = dict(_pod_guards(snapshot, now))
    for node in snapshot.nodes:
        if labels.POOL in node.labels and (obstacle := _node_guard(node, pools)):
            found[node.name] = obstacle
    return found


def _node_guard(node: Node, pools: dict[str, NodePool]) -> Obstacle | None:
    pool = pools.get(name := node.labels[labels.POOL])
    if pool is None or pool.replicas is not None or pool.deleting:
        return Obstacle("NoPool", f"NodePool {name} is missing, static or being deleted")
    if node.do_not_disrupt:
        return Obstacle("DoNotDisrupt", f"it is annotated {labels.DO_NOT_DISRUPT}")
    if node.closed or not node.initialized:
        return Obstacle("NotReady", "it is starting, not ready, or already going away")
    return None


def _pod_guards(snapshot: Snapshot, now: float | None) -> Iterator[tuple[str, Obstacle]]:
    live = sorted(
        (pod for pod in snapshot.running if not pod.terminating), key=lambda p: p.pod, reverse=True
    )
    covering = _budgets_by_shape(snapshot)
    spent = _spent_budgets(snapshot, live, covering)
    for pod in live:
        budgets = [] if pod.shape.node_bound else covering[pod.shape.id]
        if _is_protected(pod, now):
            yield (
                pod.node,
                Obstacle("DoNotDisrupt", f"pod {pod.pod} is annotated {labels.DO_NOT_DISRUPT}"),
            )
        elif len(budgets) > 1:
            names = " and ".join(each.name for each in budgets)
            message = f"pod {pod.pod} cannot be evicted, being under PodDisruptionBudgets {names}"
            yield pod.node, Obstacle("PodDisruptionBudget", message)
        elif (
            budgets
            and budgets[0].name in spent
            and (pod.ready or not budgets[0].always_evicts_unhealthy)
        ):
            message = f"PodDisruptionBudget {budgets[0].name} allows no eviction of pod {pod.pod}"
            yield pod.node, Obstacle("PodDisruptionBudget", message)


def _is_protected(pod: RunningPod, now: float | None) -> bool:
    seconds = pod.shape.do_not_disrupt_seconds
    if seconds is None or now is None or pod.started_at is None:
        return pod.shape.do_not_disrupt
    return pod.shape.do_not_disrupt and now < pod.started_at + seconds


def _budgets_by_shape(snapshot: Snapshot) -> dict[str, list[PodBudget]]:
    index: SelectorIndex[PodBudget] = SelectorIndex()
    for budget in snapshot.pod_budgets:
        index.add(budget.pods, budget)
    shapes: dict[str, PodShape] = {each.shape.id: each.shape for each in snapshot.running}
    shapes |= {each.shape.id: each.shape for each in snapshot.pending}
    spaces = snapshot.setup.namespaces
    return {
        key: [each for each in index.candidates(shape) if picks(each.pods, shape, spaces)]
        for key, shape in shapes.items()
    }


def _spent_budgets(
    snapshot: Snapshot, live: list[RunningPod], covering: dict[str, list[PodBudget]]
) -> set[str]:
    expected: Counter[str] = Counter()
    healthy: Counter[str] = Counter()
    for pod in live:
        for budget in covering[pod.shape.id]:
            expected[budget.name] += 1
            healthy[budget.name] += pod.ready
    for group in snapshot.pending:
        for budget in covering[group.shape.id]:
            expected[budget.name] += len(group.pods)
    return {
        each.name
        for each in snapshot.pod_budgets
        if evictions_allowed(each, expected[each.name], healthy[each.name]) <= 0
    }


def evictions_allowed(budget: PodBudget, expected: int, healthy: int) -> int:
    """What the budget's status says, or else what its controller would work out."""
    if budget.allowed is not None:
        return budget.allowed
    if budget.max_unavailable is not None:
        return healthy - max(expected - _amount(budget.max_unavailable, expected), 0)
    return healthy - _amount(budget.min_available or 0, expected)


def _amount(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else math.ceil(int(amount.rstrip("%")) * total / 100)
