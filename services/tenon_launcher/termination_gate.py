"""The check that comes before every termination, so that none is decided from a stale view."""

import asyncio
from collections.abc import Mapping
from itertools import compress
from time import time

from tenon_model.plan import Event
from tenon_orchestrator.protocol import NoAnswer, Orchestrator
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord
from tenon_state.slice import Noticed


class TerminationGate:
    """Asks the orchestrator whether an instance may be terminated, and reports a lack of answer."""

    def __init__(self, term: Term[InstanceRecord], orchestrator: Orchestrator) -> None:
        self._term = term
        self._orchestrator = orchestrator
        self._reported: set[str] = set()

    async def allows(self, claim: str, instance_id: str, deadline: float) -> bool:
        """Whether the instance may be terminated now. Its pods are waited for until `deadline`."""
        try:
            is_allowed = await self._orchestrator.may_terminate(claim, instance_id, deadline)
        except NoAnswer as error:
            if claim not in self._reported:
                self._reported.add(claim)
                message = f"its instance keeps running until Tenon can see what is on it: {error}"
                event = Event("NodeClaim", claim, "TerminationPostponed", message)
                await self._term.commit([Noticed(event, time())])
            return False
        self._reported.discard(claim)
        return is_allowed

    async def allowed_among(self, claims: Mapping[str, str]) -> list[str]:
        """Given claims by instance ID, returns the IDs that may be terminated without a drain."""
        answers = (self.allows(claim, instance_id, 0.0) for instance_id, claim in claims.items())
        return list(compress(claims, await asyncio.gather(*answers)))
