"""Chooses the nodes that the next consolidation may take, and what each has to earn."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from tenon_model.pod import Obstacle, RunningPod
from tenon_policy.savings import Hurdle, WorkloadFacts, eviction_cost, has_moved_enough


class Eligible(NamedTuple):
    """A node that no guard or timer keeps from consolidation."""

    name: str
    price: float
    pods: Sequence[RunningPod]  # Those that would have to move. There is at least one.
    unsettledness: float = 0.0  # Of its pool's load: see `load.unsettledness`.


class Shortlist(NamedTuple):
    """The nodes that the solver may choose among, and why it may not choose the others."""

    hurdles: dict[str, Hurdle]
    kept: dict[str, Obstacle]


def shortlist(
    nodes: Iterable[Eligible],
    workload: Callable[[str], WorkloadFacts],
    job_retries: Mapping[str, int],
) -> Shortlist:
    """Any choice among the listed nodes leaves every Job within its retries.

    Where a Job cannot lose all its pods, the nodes that cost most for each pod are listed first.
    """
    found, retries = Shortlist({}, {}), dict(job_retries)
    for node in sorted(nodes, key=lambda each: (-each.price / len(each.pods), each.name)):
        owners = Counter(pod.owner for pod in node.pods if pod.owner)
        facts = {owner: workload(owner) for owner in ("", *owners)}
        if moved := next((e for e in sorted(owners) if has_moved_enough(facts[e])), None):
            message = f"the pods of {moved} have been moved enough for one hour"
            found.kept[node.name] = Obstacle("MovedEnough", message)
        elif job := next(
            (e for e in sorted(owners) if owners[e] > retries.get(e, owners[e])), None
        ):
            message = f"{job} has too few retries left to lose its pods here and on other nodes"
            found.kept[node.name] = Obstacle("JobWouldFail", message)
        else:
            retries |= {job: retries[job] - owners[job] for job in owners.keys() & retries.keys()}
            cost = fmean(eviction_cost(pod, facts[pod.owner]) for pod in node.pods)
            found.hurdles[node.name] = Hurdle.live(cost, node.unsettledness)
    return found
