"""Runs the periodic work that a fleet asks for, such as reading its cloud's status checks."""

import asyncio
from functools import partial

from tenon_cloud.protocol import Chore, Fleet
from tenon_launcher.cloud_retries import Stall, retry_until_answered
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord
from tenon_state.view import View


async def do_chores(term: Term[InstanceRecord], fleet: Fleet) -> None:
    async with asyncio.TaskGroup() as group:
        for chore in fleet.chores(partial(_node_names, term.view)):
            group.create_task(_repeat(term, chore))


async def _repeat(term: Term[InstanceRecord], chore: Chore) -> None:
    while True:
        await retry_until_answered(term, chore.run, Stall(chore.consequence))
        await asyncio.sleep(chore.seconds)


def _node_names(view: View) -> dict[str, str]:
    return {
        launch.instance_id: entry.node.node_name
        for claim, launch in view.instances.launches.items()
        if (entry := view.plans.nodes.get(claim)) and entry.node.node_name
    }
