"""Reports the cluster's instances that no claim accounts for, and picks those to terminate."""

from collections.abc import Sequence
from time import time

from tenon_launcher.launch_requests import CurrentCatalogs
from tenon_model.launch import Instance
from tenon_model.plan import Event
from tenon_orchestrator.protocol import NoAnswer, Orchestrator
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord
from tenon_state.slice import Noticed

# More than this many, if they are also most of the instances, suggest that the API server and the
# cloud's listing are of different clusters.
_ALWAYS_PLAUSIBLE = 3

_HAS_A_NODE = "It has a Node, so it is left running"
_NOT_COLLECTED = "It is left running"
_TOO_MANY = (
    "It is left running, as most of the cluster's instances have no Node: check that "
    "--cluster-name and the API server are of the same cluster"
)


class Orphans:
    """Follows the orphans from one sweep to the next.

    With `grace_seconds`, one that has had no claim and no Node for that long is due to be
    terminated. The wait starts again whenever Tenon's view of the cluster is in doubt.
    """

    def __init__(
        self, term: Term[InstanceRecord], orchestrator: Orchestrator, grace_seconds: float | None
    ) -> None:
        self._term = term
        self._orchestrator = orchestrator
        self._grace_seconds = grace_seconds
        self._catalogs = CurrentCatalogs(term.view)
        self._unused_since: dict[str, float] = {}
        self._reported: dict[str, str] = {}  # What was last said to become of each.

    async def review(self, unknown: Sequence[Instance], listed: int) -> list[Instance]:
        """Takes those of the `listed` instances that the log lacks, and returns the ones due."""
        view, now = self._term.view, time()
        since, self._unused_since = self._unused_since, {}
        if not (view.may_act(now) and view.has_catalogs()):
            return []
        try:
            users = await self._orchestrator.users_of(unknown, confirm=False)
            unused = [each for each in unknown if each.id not in users]
            grace, fate = self._policy(len(unused), listed)
            with_nodes = (each for each in unknown if users.get(each.id) == "Node")
            fates = [(e, _HAS_A_NODE) for e in with_nodes] + [(e, fate) for e in unused]
            await self._report(fates, now)
            if grace is None:
                return []
            since = {each.id: since.get(each.id, now) for each in unused}
            due = [each for each in unused if now >= since[each.id] + grace]
            users = await self._orchestrator.users_of(due, confirm=True)
        except NoAnswer:
            return []
        self._unused_since = {name: at for name, at in since.items() if name not in users}
        return [each for each in due if each.id not in users]

    def collected(self, instance: Instance) -> Noticed:
        """Returns the event that says that an orphan has been terminated."""
        message = f"Tenon terminated this {self._described(instance)}, as it had no claim or Node"
        return Noticed(Event("Instance", instance.id, "OrphanCollected", message), time())

    def _policy(self, unused: int, listed: int) -> tuple[float | None, str]:
        """Returns the grace period, or None if nothing may be terminated, and says so in words."""
        if (grace := self._grace_seconds) is None:
            return None, _NOT_COLLECTED
        if unused > max(_ALWAYS_PLAUSIBLE, listed - unused):
            return None, _TOO_MANY
        return grace, f"It is terminated unless it has a claim or a Node within {grace:g} s"

    async def _report(self, fates: list[tuple[Instance, str]], now: float) -> None:
        records = []
        for instance, fate in fates:
            if self._reported.get(instance.id) != fate:
                tagged = f" It is tagged for {instance.claim}." if instance.claim else ""
                message = f"no claim accounts for this {self._described(instance)}.{tagged} {fate}"
                records.append(Noticed(Event("Instance", instance.id, "Orphaned", message), now))
        self._reported = {instance.id: fate for instance, fate in fates}
        await self._term.commit(records)

    def _described(self, instance: Instance) -> str:
        price = self._catalogs.price_of(instance)
        cost = "an unknown price" if price is None else f"about ${price:.4f} an hour"
        return f"{instance.capacity_type} {instance.instance_type} in {instance.zone}, at {cost}"
