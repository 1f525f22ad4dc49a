"""What a consolidation must save to be worth its evictions."""

from typing import NamedTuple, Self

from tenon_model.pod import RunningPod

_LEAST_SHARE = 0.05
"""The share of its nodes' price that a move must save. The old nodes and the new are both paid for
during a move, which takes a few minutes, and such a saving repays that within about an hour."""

_STEADY_POD_PRICES, _UNSETTLED_POD_PRICES = 0.1, 3.0
"""What each eviction must save, as a multiple of what an average pod of its pool ought to cost.
Just after the load has changed a saving may not last, so only nearly empty nodes are worth a move.
The longer the load stays as it is, the less is asked."""

_WITH_A_VOLUME, _ONLY_REPLICA, _OF_A_JOB, _NO_CONTROLLER = 3.0, 3.0, 4.0, 8.0
_MOST_MOVES_A_REPLICA = 3.0


class WorkloadFacts(NamedTuple):
    """What is known of a pod's controller."""

    replicas: int
    lately_evicted: int = 0  # By consolidation, in the last hour.


class Hurdle(NamedTuple):
    """What disrupting one node for price has to earn. The default is a preview's best case."""

    share: float = 0.0  # Of its price.
    pod_prices: float = 0.0  # For each ordinary eviction.
    eviction_cost: float = 1.0  # The mean over its pods: see `eviction_cost`.

    @classmethod
    def live(cls, eviction_cost: float, unsettledness: float) -> Self:
        pod_prices = max(_UNSETTLED_POD_PRICES * unsettledness, _STEADY_POD_PRICES)
        return cls(_LEAST_SHARE, pod_prices, eviction_cost)

    def least_saving(self, price: float, pods: int, pod_price: float, per_eviction: float) -> float:
        """In dollars an hour. `per_eviction` is `--min-savings-per-eviction`."""
        worth = self.pod_prices * pod_price * self.eviction_cost
        return max(self.share * price, worth * pods, per_eviction * pods) if pods else 0.0


def eviction_cost(pod: RunningPod, workload: WorkloadFacts) -> float:
    """How much evicting the pod hurts, where 1 is a stateless replica among others.

    It grows for a workload that consolidation has moved lately, so that others have their turn.
    """
    if not pod.owner:
        return _NO_CONTROLLER
    cost = max(
        1.0,
        _OF_A_JOB * pod.owner.startswith("Job/"),
        _WITH_A_VOLUME * bool(pod.shape.attachments or pod.shape.rules.volume_choices),
        _ONLY_REPLICA * (workload.replicas <= 1),
    )
    return cost * max(1.0, workload.lately_evicted / max(workload.replicas, 1))


def has_moved_enough(workload: WorkloadFacts) -> bool:
    """Whether consolidation must leave the workload alone until its moves are an hour old."""
    return workload.lately_evicted >= _MOST_MOVES_A_REPLICA * max(workload.replicas, 1)
