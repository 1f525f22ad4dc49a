"""Under Kubernetes, pods land where kube-scheduler puts them, and Nodes may differ from claims.

The plans follow. A planned pod whose place has been taken loses it, and is planned again.
"""

from collections import defaultdict
from collections.abc import Container
from time import monotonic, time

import msgspec
from msgspec.structs import replace

from tenon_manifests.objects import karpenter
from tenon_manifests.pools import seconds_of
from tenon_model.messages import NodePhase
from tenon_runtime.term import Term
from tenon_scheduler.solving import Solver
from tenon_scheduler.stamp import Stamp
from tenon_state.instances import Launch
from tenon_state.objects import Admission, Stored
from tenon_state.plans import (
    Lifetime,
    NodeAmended,
    NodeChanged,
    NodeEntry,
    PlanRecord,
    PodEntry,
    PodsChanged,
)
from tenon_state.slice import Record
from tenon_state.view import View

PLACE_TAKEN = "PlaceTaken"
_GRACE_SECONDS = 3.0  # For a binding that is on its way, before its pod's place is checked.
_MOVED_SECONDS = 120.0


def landing_step(
    view: View, pod: str, admission: Admission, entry: PodEntry | None, stamp: Stamp
) -> PodEntry | None:
    """For a pod that the API server has on a node."""
    host = view.plans.nodes.get(admission.node)
    if host is None:
        return None
    if entry is not None and entry.node == admission.node:
        if entry.status == "Evicted" and (admission.terminating or host.phase == "Draining"):
            return None
        was = (entry.status, entry.shape, entry.terminating)
        if was == ("Bound", admission.shape, admission.terminating):
            return None
    return stamp.pod(pod, admission, "Bound", admission.node)


def adoption_step(entry: NodeEntry, launch: Launch, stamp: Stamp) -> NodeChanged | None:
    """A node that was somebody else's, or that Tenon had forgotten, becomes its own."""
    if launch.node is None or launch.ended:
        return None
    phase: NodePhase = "Ready" if launch.phase == "Ready" else "Launched"
    return stamp.phase(
        entry, phase, node=launch.node, claimed_at=stamp.revision, price=launch.price
    )


def _lifetime(claim: Stored) -> Lifetime:
    """A claim keeps the `expireAfter` and the grace period that it was made with."""
    spec = msgspec.json.decode(claim.body, type=karpenter.NodeClaim).spec
    try:
        return Lifetime(*map(seconds_of, (spec.expire_after, spec.termination_grace_period)))
    except ValueError:
        return Lifetime(None, None)


def observation_step(view: View, entry: NodeEntry) -> NodeAmended | None:
    """What the Node says of itself takes the place of what its launch promised."""
    stored = view.objects.get("NodeClaim", entry.node.name)
    seen = stored.node if stored and view.capabilities.reports_nodes else None
    if stored is None or seen is None or not seen.node_name or entry.phase == "Planned":
        return None
    node = replace(
        seen,
        closed=view.must_close(entry),
        initialized=entry.node.initialized,
        attach_limits=entry.node.attach_limits | seen.attach_limits,
        template_hash=entry.node.template_hash,
        drifted=entry.node.drifted,  # Once a claim is Tenon's, its condition is only an echo.
    )
    if node == entry.node and entry.lifetime:
        return None
    return NodeAmended(replace(entry, node=node, lifetime=entry.lifetime or _lifetime(stored)))


class Stragglers:
    """Pods that are still only planned, some time after their nodes became ready."""

    def __init__(self, term: Term[PlanRecord], solver: Solver) -> None:
        self._term = term
        self._solver = solver
        self.due_at: float | None = None
        self._moved_at: dict[str, float] = {}
        self._notice([])
        term.listen(term.view.plans, self._notice)

    def _notice(self, records: list[Record]) -> None:
        view = self._term.view
        if not view.capabilities.binds_pods:
            return
        self.due_at = self.due_at or monotonic() + _GRACE_SECONDS
        for entry in (
            e for record in records if isinstance(record, PodsChanged) for e in record.pods
        ):
            if entry.status == "Evicted" and entry.reason == "Underutilized":
                self._moved_at[entry.shape] = monotonic()

    def lately_moved(self) -> Container[str]:
        """The shapes of pods that consolidation has evicted, and whose successors may yet come."""
        since = monotonic() - _MOVED_SECONDS
        self._moved_at = {shape: at for shape, at in self._moved_at.items() if at > since}
        return self._moved_at

    async def displaced(self) -> list[PodEntry]:
        """The entries of those that no longer fit where they were planned."""
        if self.due_at is None or monotonic() < self.due_at:
            return []
        self.due_at = None
        plans, old = self._term.view.plans, time() - _GRACE_SECONDS
        late: dict[str, list[PodEntry]] = defaultdict(list)
        for entry in plans.pods.values():
            host = plans.nodes.get(entry.node) if entry.status == "Planned" else None
            if host is None or host.phase not in ("Ready", "Draining"):
                continue
            if max(host.time, entry.time) < old:
                late[entry.node].append(entry)
            else:
                self._notice([])
        refused: dict[str, str] = {}
        for name, entries in late.items():
            node = plans.nodes[name].node
            refused |= await self._solver.refusals(node, node, entries)
        stamp = Stamp(self._term.revision, time())
        return [
            stamp.pod(pod, plans.pods[pod], "Evicted", plans.pods[pod].node, PLACE_TAKEN, why)
            for pod, why in refused.items()
        ]
