"""Lets a Node and its NodeClaim go only once the cloud has finished terminating their instance.

An instance that is shutting down may still run pods. If its Node were gone, Kubernetes would delete
those pods' objects, and a StatefulSet could start a second pod with the same name and volume.
"""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from tenon_cloud.protocol import Fleet
from tenon_launcher.cloud_retries import UNLISTED, retry_until_answered
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord, Launch
from tenon_state.slice import Record


async def finalize_terminated(
    term: Term[InstanceRecord], fleet: Fleet, finalize: Callable[[str], None]
) -> None:
    """Calls `finalize` with each terminated or failed claim, once its instance is gone."""
    waiting: dict[str, str] = {}  # Instance IDs, by claim.
    has_any = asyncio.Event()

    def notice(records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Launch) and record.ended:
                waiting[record.claim] = record.instance_id
                has_any.set()

    notice(term.view.instances.launches.values())
    term.listen(term.view.instances, notice)
    while await has_any.wait():
        asked = dict(waiting)
        ask = partial(fleet.unterminated, list(asked.values()))
        left = await retry_until_answered(term, ask, UNLISTED)
        for claim in (claim for claim, instance_id in asked.items() if instance_id not in left):
            del waiting[claim]
            finalize(claim)
        if not waiting:
            has_any.clear()
        elif left:
            await asyncio.sleep(fleet.poll_seconds)
