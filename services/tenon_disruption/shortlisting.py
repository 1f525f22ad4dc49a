"""Gives `tenon_policy.shortlist` its facts about a running cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping

from tenon_policy.savings import WorkloadFacts
from tenon_policy.shortlist import Eligible, Shortlist, shortlist
from tenon_state.plans import NodeEntry
from tenon_state.view import View


def shortlist_of(
    view: View, entries: Iterable[NodeEntry], unsettledness: Mapping[str, float], now: float
) -> Shortlist:
    """Returns what each of these nodes must earn, given how unsettled each pool's load is."""
    replicas = Counter(each.owner for each in view.objects.pods.values() if not each.terminating)
    evicted: Counter[str] = Counter()
    for move in view.disruptions.recent_consolidations(now):
        evicted.update(move.workloads)
    nodes = (
        Eligible(
            entry.node.name, entry.price or 0.0, pods, unsettledness.get(entry.pool or "", 0.0)
        )
        for entry in entries
        if (pods := list(view.movable_pods(entry.node.name)))
    )
    return shortlist(
        nodes, lambda owner: WorkloadFacts(replicas[owner], evicted[owner]), view.job_retries()
    )
