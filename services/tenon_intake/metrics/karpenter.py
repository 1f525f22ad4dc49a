"""Serves those of Karpenter's stable metrics that apply to Tenon, so that alerts carry over.

They have no `cluster` label, because Karpenter's have none, so only one cluster serves them. They
are withheld while Karpenter may be in charge, or a sum would count both controllers.
"""

from collections import defaultdict
from time import time
from typing import Any

from tenon_intake.metrics.counters import is_adoption
from tenon_intake.metrics.gauges import capacity_type_label, pool_label
from tenon_model import labels
from tenon_runtime.metrics import TermCounter, TermGauge
from tenon_runtime.term import Term
from tenon_state.disruptions import Move, MoveStepped
from tenon_state.objects import Deleted
from tenon_state.plans import NodeChanged, NodeEntry
from tenon_state.slice import Record

_CLAIMS_CREATED = TermCounter(
    "karpenter_nodeclaims_created_total",
    "NodeClaims that Tenon has created.",
    ["nodepool", "reason", "min_values_relaxed"],
)
_CLAIMS_TERMINATED = TermCounter(
    "karpenter_nodeclaims_terminated_total",
    "Tenon's NodeClaims that were terminated or failed.",
    ["nodepool", "capacity_type", "zone"],
)
_NODES_CREATED = TermCounter(
    "karpenter_nodes_created_total", "Tenon's nodes that have become ready.", ["nodepool", "zone"]
)
_NODES_TERMINATED = TermCounter(
    "karpenter_nodes_terminated_total", "Tenon's nodes that were terminated.", ["nodepool", "zone"]
)
_DECISIONS = TermCounter(
    "karpenter_voluntary_disruption_decisions_total",
    "Voluntary moves that were committed.",
    ["decision", "reason", "consolidation_type"],
)
_NODE_COUNT = TermGauge("karpenter_cluster_state_node_count", "Live nodes, Tenon's or not.")
_SYNCED = TermGauge(
    "karpenter_cluster_state_synced", "Whether Tenon's copy of the cluster is current."
)
_UNSYNCED = TermGauge(
    "karpenter_cluster_state_unsynced_time_seconds", "For how long that copy has not been current."
)

_BY_POOL = (_CLAIMS_CREATED, _CLAIMS_TERMINATED, _NODES_CREATED, _NODES_TERMINATED)


class KarpenterMetrics:
    """One cluster's `karpenter_*` series, which last for one term."""

    def __init__(self, term: Term[Any]) -> None:
        self._term = term
        self._view = view = term.view
        self._current_at = time()
        self._counts: dict[TermCounter, defaultdict[tuple[str, ...], float]] = {
            each: defaultdict(float) for each in (*_BY_POOL, _DECISIONS)
        }
        for metric, counts in self._counts.items():
            self._serve(metric, counts.copy)
        self._serve(_NODE_COUNT, lambda: len(view.plans.nodes))
        self._serve(_SYNCED, lambda: view.is_current(time()))
        self._serve(_UNSYNCED, lambda: 0 if view.is_current(time()) else time() - self._current_at)
        for each in (view.objects, view.plans, view.disruptions):
            term.listen(each, self._notice)

    def _serve(self, metric: TermGauge, read: Any) -> None:
        metric.follow(self._term, lambda: read() if self._is_in_charge() else None)

    def _is_in_charge(self) -> bool:
        mode = self._view.objects.synced.mode
        return mode == "bus" or (mode == "active" and self._view.instances.in_charge)

    def _notice(self, records: list[Record]) -> None:
        self._current_at = max(self._current_at, self._view.objects.synced.time)
        for record in records:
            match record:
                case NodeChanged(entry) if entry.claimed_at and not is_adoption(entry):
                    self._count_node(entry)
                case MoveStepped(move) if move.phase == "Committed" and move.treatment.is_voluntary:
                    self._counts[_DECISIONS][_decision(move)] += 1
                case Deleted(kind="NodePool"):
                    for counts in (self._counts[each] for each in _BY_POOL):
                        for key in [each for each in counts if each[0] == record.name]:
                            del counts[key]

    def _count_node(self, entry: NodeEntry) -> None:
        pool, zone = pool_label(self._view, entry), entry.node.labels.get(labels.ZONE, "")
        if entry.phase == "Planned" and entry.claim:
            reason = (entry.bought_for and entry.bought_for.reason) or "provisioned"
            relaxed = entry.claim.annotations.get(labels.MIN_VALUES_RELAXED, "false")
            self._counts[_CLAIMS_CREATED][pool, reason.lower(), relaxed] += 1
        if entry.phase == "Ready":
            self._counts[_NODES_CREATED][pool, zone] += 1
        if entry.phase == "Terminated":
            self._counts[_NODES_TERMINATED][pool, zone] += 1
        if entry.ended:
            self._counts[_CLAIMS_TERMINATED][pool, capacity_type_label(entry), zone] += 1


def _decision(move: Move) -> tuple[str, str, str]:
    how = {"Empty": "empty", "Underutilized": "multi" if len(move.nodes) > 1 else "single"}
    return (
        "replace" if move.replacements else "delete",
        move.reason.lower(),
        how.get(move.reason, ""),
    )
