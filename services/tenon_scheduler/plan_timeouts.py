"""Withdraws the plan of a pod that stays unbound long after its node has become ready.

Such a pod fits by Tenon's rules, so something that Tenon cannot see refuses it. Its node would
otherwise be kept for it for ever. Planning it again at once would only repeat the plan, so the pod
stays Unschedulable for a time that doubles with each timeout.
"""

from collections import Counter
from time import time

from tenon_model.pacing import Backoff
from tenon_model.plan import Event
from tenon_runtime.term import Term
from tenon_scheduler.stamp import Stamp
from tenon_state.plans import PLAN_TIMED_OUT, PlanRecord, PodEntry, PodsChanged
from tenon_state.slice import Noticed

TIMEOUT_SECONDS = 360.0  # Longer than a binding waits for the pods that come before it.
_CHECK_SECONDS = 10.0
_BACKOFF = Backoff(300.0, 3600.0)


class PlanTimeouts:
    """Times plans out under Kubernetes, and says when their pods may be planned again."""

    def __init__(self, term: Term[PlanRecord]) -> None:
        self._term = term
        self._view = term.view
        self._checked_at = self._watching_since = time()
        # By pod UID. A new leader starts each back-off from the shortest.
        self._backoffs: dict[str, float] = {}

    def backs_off(self, pod: str) -> bool:
        """Whether the pod must not be planned yet. A change to the pod ends its back-off."""
        entry = self._view.plans.unschedulable.get(pod)
        if entry is None or entry.reason != PLAN_TIMED_OUT:
            return False
        admission = self._view.objects.pods.get(pod)
        is_same = admission and (admission.uid, admission.shape) == (entry.uid, entry.shape)
        seconds = self._backoffs.get(entry.uid, _BACKOFF.shortest)
        return bool(is_same) and time() < entry.time + seconds

    async def step(self) -> list[str]:
        """Commits the timeouts that are due, and returns the pods whose back-off is over.

        It needs no timer, because intake's heartbeat wakes the scheduler every few seconds.
        """
        plans, now = self._view.plans, time()
        if not self._view.capabilities.binds_pods or now < self._checked_at + _CHECK_SECONDS:
            return []
        if now > self._checked_at + 3 * _CHECK_SECONDS:
            self._watching_since = now  # The scheduler was not acting, so nothing was bound either.
        self._checked_at = now
        if self._backoffs:
            live = {each.uid for each in plans.pods.values() if each.status != "Bound"}
            self._backoffs = {uid: each for uid, each in self._backoffs.items() if uid in live}
        if late := [e for e in plans.pods.values() if e.status == "Planned" and self._is_late(e)]:
            await self._withdraw(late)
        timed_out = (pod for pod, e in plans.unschedulable.items() if e.reason == PLAN_TIMED_OUT)
        return [pod for pod in timed_out if not self.backs_off(pod)]

    def _is_late(self, entry: PodEntry) -> bool:
        host = self._view.plans.nodes.get(entry.node)
        if host is None or host.phase != "Ready":
            return False
        return time() > max(host.time, entry.time, self._watching_since) + TIMEOUT_SECONDS

    async def _withdraw(self, late: list[PodEntry]) -> None:
        term, minutes = self._term, f"{TIMEOUT_SECONDS / 60:g} minutes"
        why = f"it fits its planned node, but was not bound there within {minutes}"
        stamp = Stamp(term.revision, time())
        evicted = [stamp.pod(e.pod, e, "Evicted", e.node, PLAN_TIMED_OUT, why) for e in late]
        advice = f"were not bound within {minutes}; their own events may say why"
        events = [
            Event("NodeClaim", node, PLAN_TIMED_OUT, f"{count} of its planned pods {advice}")
            for node, count in Counter(each.node for each in late).items()
        ]
        await term.commit([PodsChanged(evicted), *(Noticed(each, stamp.time) for each in events)])
        stamp, waiting = Stamp(term.revision, time()), []
        for each in late:
            seconds = self._backoffs[each.uid] = _BACKOFF.after(self._backoffs.get(each.uid, 0.0))
            message = f"{why}; Tenon plans it again in {seconds / 60:g} minutes"
            waiting.append(stamp.pod(each.pod, each, "Unschedulable", "", PLAN_TIMED_OUT, message))
        await term.commit([PodsChanged(waiting)])
