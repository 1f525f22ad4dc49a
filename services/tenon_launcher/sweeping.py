"""The sweep: a periodic comparison of the cloud's instances with the log.

Like Karpenter's garbage collection, it terminates leaked instances and notices vanished ones. It
also records changes in node health.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from time import time
from typing import NamedTuple

import structlog

from tenon_cloud.protocol import Fleet, Unavailable
from tenon_launcher.cloud_retries import retry_until_answered
from tenon_launcher.instance_lifecycle import InstanceLifecycle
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
from tenon_state.slice import Noticed
from tenon_state.view import View

# How long a finished launch is kept, so that a leaked instance of it is recognised.
REMEMBER_SECONDS = 600.0
_IMPAIRED = HealthProblem("the cloud reports that its instance is impaired", 0.0)
_log = structlog.get_logger()


class Differences(NamedTuple):
    """Where the cloud's list of instances and the log disagree."""

    strays: list[Instance]  # Running, though logged as terminated or failed.
    orphans: list[Instance]  # Running, and unknown to the log. Reported, but left alone.
    vanished: list[Launch]  # Logged as running, but not listed.
    forgettable: list[str]  # Claims that finished long enough ago to be dropped from the log.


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
    unhealthy = {each.claim: _IMPAIRED for each in listed if each.impaired} | dict(reported)
    yield from (HealthChanged(claim, None) for claim in known if claim not in unhealthy)
    for claim, health in unhealthy.items():
        if claim in launches and launches[claim].phase == "Ready" and known.get(claim) != health:
            yield HealthChanged(claim, health)
            yield Noticed(Event("NodeClaim", claim, "Unhealthy", health.problem), now)


async def sweep(
    term: Term[InstanceRecord],
    fleet: Fleet,
    orchestrator: Orchestrator,
    lifecycle: InstanceLifecycle,
    *,
    repairs: bool = True,
) -> None:
    reported: set[str] = set()
    while True:
        asked_at = time()
        listed = await retry_until_answered(fleet.instances)
        found = compare(term.view, listed, asked_at - fleet.listing_lag)
        vanished = [each for each in found.vanished if each.claim not in lifecycle.terminating]
        # The listing may be stale, or be of the wrong account or cluster name.
        if fleet.listing_lag:
            vanished = [each for each in vanished if not orchestrator.is_alive(each.claim)]
        await lifecycle.record_terminated(vanished, "Vanished", "its instance no longer exists")
        records: list[InstanceRecord] = [
            Noticed(_orphaned(each), asked_at) for each in found.orphans if each.id not in reported
        ]
        reported = {each.id for each in found.orphans}
        health = (listed, await orchestrator.health_problems()) if repairs else ([], {})
        records += health_changes(term.view, *health, asked_at)
        if found.forgettable:
            records.append(LaunchesForgotten(found.forgettable))
        await term.commit(records)
        if strays := await lifecycle.gate.allowed_among({e.id: e.claim for e in found.strays}):
            await _terminate_strays(fleet, strays)
        await asyncio.sleep(fleet.sweep_seconds)


async def _terminate_strays(fleet: Fleet, ids: list[str]) -> None:
    """Tries once per sweep, so that an instance that cannot be terminated blocks no other work."""
    try:
        await fleet.terminate(ids)
    except Unavailable as error:
        _log.warning("cannot terminate a stray", error=str(error))


def _orphaned(instance: Instance) -> Event:
    message = f"there is no record of it for its claim {instance.claim}, so it is left running"
    return Event("Instance", instance.id, "Orphaned", message)
