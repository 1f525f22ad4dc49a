"""What keeps a node from being given up by choice, budgets and prices aside.

Disruption proposes by these rules, the scheduler checks them again, and `explain` quotes them.
"""

from functools import cached_property
from typing import NamedTuple

from tenon_model import labels
from tenon_model.class_status import class_drift
from tenon_model.drift import drift
from tenon_model.messages import timestamp
from tenon_model.pod import PodShape
from tenon_state.disruptions import Reason
from tenon_state.plans import NodeEntry, PodEntry
from tenon_state.pod_budgets import PodBudgets
from tenon_state.view import View

SETTLING_SECONDS = 300.0
"""How long a replacement is left as it is, unless it loses a pod."""

OVERFLOW_SECONDS = 3600.0
"""The same for a node that a move turned out to need. Given up, it would only be bought again."""


class Hold(NamedTuple):
    reason: str
    message: str
    until: float | None = None  # When it ends by itself, if it does.


def protected_until(pod: PodEntry, shape: PodShape) -> float:
    """When the pod's `do-not-disrupt` runs out. A duration counts from when it was bound."""
    if not shape.do_not_disrupt or pod.terminating:
        return 0.0
    seconds = shape.do_not_disrupt_seconds
    return float("inf") if seconds is None else pod.time + seconds


class Guards:
    """Good only while the view stays as it is."""

    def __init__(self, view: View, now: float) -> None:
        self._view = view
        self._now = now

    @cached_property
    def _pod_budgets(self) -> PodBudgets:
        return PodBudgets(self._view)

    def reasons_for(self, entry: NodeEntry) -> list[Reason]:
        """Why the node might be given up by choice. Each reason has its own guards and budgets."""
        thrift: Reason = "Empty" if self._view.is_empty(entry.node.name) else "Underutilized"
        return ["Drifted", thrift] if self.drift(entry) else [thrift]

    def drift(self, entry: NodeEntry) -> str | None:
        view, node = self._view, entry.node
        pool = view.objects.pool(entry.pool)
        if pool is None:
            return None
        offered = view.offerings.offered.get(pool.node_class)
        launch = view.instances.launches.get(node.name)
        if (found := drift(node, pool)) or offered is None or launch is None:
            return found
        return class_drift(launch.origin, node.labels, offered.node_class, offered.status)

    def against_starting(self, entry: NodeEntry, reason: Reason) -> Hold | None:
        """What keeps the node out of a new move."""
        name = entry.node.name
        if not entry.claimed_at:
            return Hold("NotOwned", "Tenon did not launch it")
        if entry.phase != "Ready" or entry.node.closed or entry.move:
            return Hold("NotReady", "it is starting, not ready, or already being given up")
        if hold := self.against_going_on(entry, reason):
            return hold
        pods = self._view.plans.pods_on.get(name, {}).values()
        if name in self._view.plans.slots or any(each.status == "Planned" for each in pods):
            return Hold("ReceivesPods", "pods are on their way to it")
        if self._now < entry.rests_until:
            until = entry.rests_until
            return Hold("RolledBack", f"its last move failed; it rests {until_text(until)}", until)
        return None if reason == "Drifted" else self._timer(entry, reason)

    def against_going_on(self, entry: NodeEntry, reason: Reason) -> Hold | None:
        """What also stops a move that has begun, as long as it has evicted nothing."""
        pool = self._view.objects.pool(entry.pool)
        if pool is None or pool.replicas is not None or pool.deleting:
            return Hold("NoPool", f"NodePool {entry.pool} is missing, static or being deleted")
        if self._view.objects.paused:
            return Hold("Paused", "voluntary disruption is paused; `tenon resume` ends that")
        if entry.node.do_not_disrupt:
            return Hold("DoNotDisrupt", f"it is annotated {labels.DO_NOT_DISRUPT}")
        if reason != "Drifted" and pool.consolidate_after is None:
            return Hold("ConsolidationDisabled", "its pool has consolidateAfter: Never")
        if reason == "Underutilized" and pool.consolidation_policy == "WhenEmpty":
            return Hold("NotEmpty", "its pool consolidates only empty nodes")
        # As in Karpenter, a grace period lets drift go ahead: the drain then waits for such pods.
        can_outwait = reason == "Drifted" and self._view.lifetime(entry).grace_period is not None
        for pod, shape in self._view.residents(entry.node.name):
            if hold := self._pinning(pod, shape) or (
                None if can_outwait else self.against_evicting(pod, shape)
            ):
                return hold
        return None

    def against_evicting(self, pod: PodEntry, shape: PodShape) -> Hold | None:
        if self._now < (until := protected_until(pod, shape)):
            message = f"pod {pod.pod} is annotated {labels.DO_NOT_DISRUPT}"
            if shape.do_not_disrupt_seconds is None:
                return Hold("DoNotDisrupt", message)
            return Hold("DoNotDisrupt", f"{message} {until_text(until)}", until)
        if not pod.terminating and (objection := self._pod_budgets.objection(pod.pod, shape)):
            return Hold("PodDisruptionBudget", objection)
        return None

    def _pinning(self, pod: PodEntry, shape: PodShape) -> Hold | None:
        """With no API server, nothing makes another pod in place of one that names its node."""
        objects = self._view.objects
        if self._view.capabilities.recreates_pods or shape.node_bound or pod.terminating:
            return None
        if (admission := objects.pods.get(pod.pod)) and admission.node:
            return Hold("PodHasNoPlace", f"pod {pod.pod} names it in spec.nodeName")
        return None

    def consolidatable_at(self, entry: NodeEntry) -> float:
        """When its pool's `consolidateAfter` runs out, which may be never."""
        pool = self._view.objects.pool(entry.pool)
        if pool is None or pool.consolidate_after is None:
            return float("inf")
        last_pod_event = self._view.plans.last_pod_event.get(entry.node.name, 0.0)
        return max(entry.time, last_pod_event) + pool.consolidate_after

    def _timer(self, entry: NodeEntry, reason: Reason) -> Hold | None:
        view, name = self._view, entry.node.name
        if self._now < (until := self.consolidatable_at(entry)):
            message = f"its pods changed lately, and consolidateAfter holds it {until_text(until)}"
            return Hold("ConsolidateAfter", message, until)
        purpose = entry.bought_for
        if reason != "Underutilized" or not (purpose and (purpose.nodes or purpose.is_overflow)):
            return None
        until = entry.time + (OVERFLOW_SECONDS if purpose.is_overflow else SETTLING_SECONDS)
        if self._now < until and view.movable(name).total() >= purpose.pods:
            message = f"a recent move bought it, and is not undone {until_text(until)}"
            return Hold("RecentMove", message, until)
        return None


def until_text(moment: float) -> str:
    return f"until {timestamp(moment)}"
