"""Makes the entries of one commit, which all share a revision and a time.

A commit holds at most one entry for a pod and one for a node, so that for either of them a higher
revision is always the newer entry.
"""

from typing import Any, NamedTuple

from msgspec.structs import replace

from tenon_model.messages import NodePhase, PodStatus
from tenon_state.objects import Admission
from tenon_state.plans import NodeChanged, NodeEntry, PodEntry


class Stamp(NamedTuple):
    """The revision and the time of the commit that is being prepared."""

    revision: int
    time: float

    def pod(
        self,
        pod: str,
        of: Admission | PodEntry,
        status: PodStatus,
        node: str = "",
        reason: str = "",
        message: str = "",
    ) -> PodEntry:
        planned_at = of.planned_at if isinstance(of, PodEntry) else self.revision
        return PodEntry(
            pod, of.uid, of.shape, status, node, *self, reason, message, of.terminating, planned_at
        )

    def phase(self, entry: NodeEntry, phase: NodePhase, **changes: Any) -> NodeChanged:
        return NodeChanged(
            replace(entry, phase=phase, revision=self.revision, time=self.time, **changes)
        )
