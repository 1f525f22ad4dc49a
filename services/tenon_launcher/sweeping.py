"""The sweep: a periodic comparison of the cloud's instances with the log.

Like Karpenter's garbage collection, it terminates leaked instances and notices vanished ones. It
also records changes in node health, and in what is known of running instances.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from time import time
from typing import NamedTuple

from msgspec.structs import replace

from tenon_cloud.protocol import Fleet, TerminationRefused, Unavailable
from tenon_launcher.cloud_retries import UNLISTED, retry_until_answered
from tenon_launcher.instance_lifecycle import InstanceLifecycle, termination_refused
from tenon_launcher.orphans import Orphans
from tenon_model.class_status import class_origin
from tenon_model.launch import Instance
from tenon_model.plan import Event
from tenon_orchestrator.protocol import Orchestrator
from tenon_runtime.term import Term
from tenon_state.instances import (
    HealthChanged,
    HealthProblem,
    InstanceRecord,
    Launch,
    LaunchesForgotten,
)
from tenon_state.pricing import Pricing
from tenon_state.slice import Noticed
from tenon_state.view import View

# How long a finished launch is kept, so that a leaked instance of it is recognised.
REMEMBER_SECONDS = 600.0
_IMPAIRED = HealthProblem("the cloud reports that its instance is impaired", 0.0)


class Differences(NamedTuple):
    """Where the cloud's list of instances and the log disagree."""

    strays: list[Instance]  # Running, though logged as terminated or failed.
    orphans: list[Instance]  # Running, and unknown to the log.
    vanished: list[Launch]  # Logged as running, but not listed.
    forgettable: list[str]  # Claims that finished long enough ago to be dropped from the log.


def with_claims(view: View, listed: Sequence[Instance]) -> list[Instance]:
    """Gives each instance the claim that the log has for it.

    Karpenter tags an instance with its claim only once the node registers, so an adopted one may
    have no such tag.
    """
    claims = {each.instance_id: each.claim for each in view.instances.launches.values()}
    return [replace(each, claim=claims.get(each.id, each.claim)) for each in listed]


def compare(view: View, listed: Sequence[Instance], complete_until: float) -> Differences:
    """Compares the log with `listed`, which has every live instance launched before
    `complete_until`.
    """
    launches, found = view.instances.launches, Differences([], [], [], [])
    for instance in listed:
        launch = launches.get(instance.claim)
        if launch is not None and launch.ended:
            found.strays.append(instance)
        elif launch is None or launch.instance_id not in ("", instance.id):
            found.orphans.append(instance)
    ids, claims = {each.id for each in listed}, {each.claim for each in listed}
    for launch in launches.values():
        if launch.ended:
            is_old = launch.time < complete_until - REMEMBER_SECONDS
            if is_old and launch.claim not in claims and launch.claim not in view.plans.nodes:
                found.forgettable.append(launch.claim)
        elif launch.instance_id and launch.instance_id not in ids and launch.time < complete_until:
            entry = view.plans.nodes.get(launch.claim)
            is_drained = entry and entry.phase == "Draining" and view.is_empty(launch.claim)
            if not (is_drained or launch.is_abandoned):
                found.vanished.append(launch)
    return found


def health_changes(
    view: View, listed: Sequence[Instance], reported: Mapping[str, HealthProblem], now: float
) -> Iterator[InstanceRecord]:
    """Yields a record for each node whose reported health differs from the log's."""
    known, launches = view.instances.health_problems, view.instances.launches
    # An impaired instance's Node is usually not Ready too, which alone would be tolerated longer.
    impaired = (launch.claim for launch, instance in _ready(view, listed) if instance.impaired)
    unhealthy = dict(reported) | dict.fromkeys(impaired, _IMPAIRED)
    yield from (HealthChanged(claim, None) for claim in known if claim not in unhealthy)
    for claim, health in unhealthy.items():
        if claim in launches and launches[claim].phase == "Ready" and known.get(claim) != health:
            yield HealthChanged(claim, health)
            yield Noticed(Event("NodeClaim", claim, "Unhealthy", health.problem), now)


def amended_launches(view: View, listed: Sequence[Instance], pricing: Pricing) -> Iterator[Launch]:
    """Yields each launch that can now be priced, or whose security groups have been changed."""
    for logged, instance in _ready(view, listed):
        launch = logged if logged.price is not None else _completed(view, logged, pricing)
        groups = instance.origin.security_groups
        if groups and set(groups) != set(launch.origin.security_groups):
            launch = replace(launch, origin=replace(launch.origin, security_groups=groups))
        if launch is not logged:
            yield launch


def _completed(view: View, launch: Launch, pricing: Pricing) -> Launch:
    """Fills in the price and hashes of a node that was adopted while its class was not ready."""
    entry = view.plans.nodes.get(launch.claim)
    pool = view.objects.pool(entry.pool) if entry else None
    offered = view.offerings.offered.get(pool.node_class) if pool else None
    if not (entry and offered) or (price := pricing.of(entry)) is None:
        return launch
    origin = launch.origin.completed_by(class_origin(offered.node_class, offered.status))
    return replace(launch, price=price, origin=origin)


def _ready(view: View, listed: Sequence[Instance]) -> Iterator[tuple[Launch, Instance]]:
    """Pairs each ready launch with its own instance, though another may have its claim's tag."""
    for instance in listed:
        launch = view.instances.launches.get(instance.claim)
        if launch and launch.phase == "Ready" and launch.instance_id == instance.id:
            yield launch, instance


class Sweeper:
    """Sweeps at the fleet's interval. With `orphan_grace_seconds`, it terminates orphans too."""

    def __init__(
        self,
        term: Term[InstanceRecord],
        fleet: Fleet,
        orchestrator: Orchestrator,
        lifecycle: InstanceLifecycle,
        *,
        repairs: bool = True,
        orphan_grace_seconds: float | None = None,
    ) -> None:
        self._term = term
        self._fleet = fleet
        self._orchestrator = orchestrator
        self._lifecycle = lifecycle
        self._repairs = repairs
        self._orphans = Orphans(term, orchestrator, orphan_grace_seconds)
        self._pricing = Pricing(term.view)
        self._refused: set[str] = set()  # Instances that the cloud would not terminate.

    async def run(self) -> None:
        while True:
            await self.sweep()
            await asyncio.sleep(self._fleet.sweep_seconds)

    async def sweep(self) -> None:
        term, view, asked_at = self._term, self._term.view, time()
        listed = with_claims(
            view, await retry_until_answered(term, self._fleet.instances, UNLISTED)
        )
        found = compare(view, listed, asked_at - self._fleet.listing_lag)
        await self._record_vanished(found.vanished)
        health = (listed, await self._orchestrator.health_problems()) if self._repairs else ([], {})
        records = [*health_changes(view, *health, asked_at)]
        records += amended_launches(view, listed, self._pricing)
        if found.forgettable:
            records.append(LaunchesForgotten(found.forgettable))
        await term.commit(records)
        strays = await self._lifecycle.gate.allowed_among({e.id: e.claim for e in found.strays})
        orphans = await self._orphans.review(found.orphans, len(listed))
        ended = await self._terminate([*strays, *(each.id for each in orphans)])
        await term.commit(self._orphans.collected(each) for each in orphans if each.id in ended)

    async def _record_vanished(self, unlisted: list[Launch]) -> None:
        lifecycle = self._lifecycle
        vanished = [each for each in unlisted if each.claim not in lifecycle.terminating]
        # The listing may be stale, or be of the wrong account or cluster name.
        if self._fleet.listing_lag:
            vanished = [each for each in vanished if not self._orchestrator.is_alive(each.claim)]
        await lifecycle.record_vanished(vanished)

    async def _terminate(self, ids: list[str]) -> set[str]:
        """Returns the instances that it terminated.

        It tries once per sweep, so that an instance that cannot be terminated blocks no other work.
        """
        causes: Mapping[str, str] = {}
        try:
            if ids:
                await self._fleet.terminate(ids)
        except TerminationRefused as refusal:
            causes = refusal.causes
        except Unavailable as error:
            causes = dict.fromkeys(ids, str(error))
        new = {name: cause for name, cause in causes.items() if name not in self._refused}
        self._refused = set(causes)
        await self._term.commit(termination_refused("Instance", n, n, c) for n, c in new.items())
        return set(ids) - causes.keys()
