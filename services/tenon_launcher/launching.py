"""Launches one claim's instance.

The whole launch request is logged before the cloud is called. After a crash, the next leader
repeats the same request, and the cloud answers with the instance that it already launched.
"""

import secrets
from functools import partial
from time import time
from typing import NamedTuple

from msgspec.structs import replace

from tenon_cloud.protocol import Fleet, Launched, LaunchRefused, NoCapacity, TokenSpent
from tenon_launcher.cloud_retries import Stall, retry_until_answered
from tenon_launcher.launch_requests import CurrentCatalogs, OverlaidCatalog
from tenon_model.catalog import Catalog
from tenon_model.launch import Exclusion, Instance, LaunchRequest
from tenon_model.node import NodeClaim
from tenon_orchestrator.protocol import ClaimRefused, Orchestrator
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord, Launch

_EMPTY_CATALOG = OverlaidCatalog(Catalog("", (), ()), ())


class Outcome(NamedTuple):
    """What came of a launch. The caller logs it."""

    launch: Launch  # `Launched` or `Failed`.
    sold_out: tuple[Exclusion, ...]
    refusals: str = ""  # Why a fallback was launched, if an operator should know.
    spares_pool: bool = False  # It failed, but only some offerings are at fault.


class ClaimLauncher:
    """Builds a claim's request, logs it, and repeats it until the cloud launches or refuses it."""

    def __init__(
        self, term: Term[InstanceRecord], fleet: Fleet, orchestrator: Orchestrator
    ) -> None:
        self._term = term
        self._view = term.view
        self._fleet = fleet
        self._orchestrator = orchestrator
        self._catalogs = CurrentCatalogs(term.view)

    async def launch(self, claim: NodeClaim) -> Outcome:
        stall = Stall("its instance cannot be launched", claim.name)
        try:
            request = await self._logged_request(claim, stall)
            await self._create_claim(claim)
            launched = await retry_until_answered(self._term, partial(self._send, request), stall)
        except LaunchRefused as refusal:
            failed = Launch(
                claim.name, "Failed", time(), reason=refusal.reason, message=str(refusal)
            )
            return Outcome(failed, refusal.sold_out, spares_pool=refusal.is_narrow)
        launch = self._launched(claim, request, launched.instance)
        return Outcome(launch, launched.sold_out, launched.refusals)

    async def _send(self, request: LaunchRequest) -> Launched:
        """Sends the request with the token that was logged last, and replaces a spent token."""
        request = self._view.instances.launches[request.claim].request or request
        try:
            return await self._fleet.launch(request)
        except TokenSpent:
            await self._log(replace(request, token=_new_token()))
            raise

    async def _create_claim(self, claim: NodeClaim) -> None:
        try:
            await self._orchestrator.claim(claim)
        except ClaimRefused as refusal:
            raise LaunchRefused(str(refusal)) from refusal

    async def _logged_request(self, claim: NodeClaim, stall: Stall) -> LaunchRequest:
        """Returns the claim's request from the log, building and logging it first if need be."""
        view = self._view
        if (launch := view.instances.launches.get(claim.name)) and launch.request:
            return launch.request
        pool = view.objects.pool(claim.node_pool)
        catalog = self._catalogs.by_class().get(pool.node_class) if pool else None
        if pool is None or catalog is None:
            raise LaunchRefused(f"the pool {claim.node_pool} or its node class is gone")
        request = catalog.request(claim, pool, view.instances.sold_out(time()), _new_token())
        if not request.choices:
            raise NoCapacity(())
        prepare = partial(self._fleet.prepare, request)
        await self._log(request := await retry_until_answered(self._term, prepare, stall))
        return request

    async def _log(self, request: LaunchRequest) -> None:
        await self._term.commit([Launch(request.claim, "Requested", time(), request)])

    def _launched(self, claim: NodeClaim, request: LaunchRequest, instance: Instance) -> Launch:
        launch = Launch(claim.name, "Launched", time(), instance_id=instance.id)
        catalog = self._catalogs.by_class().get(request.node_class, _EMPTY_CATALOG)
        try:
            node, price = catalog.launched(claim, instance)
        except LookupError as error:
            return replace(launch, reason="UnknownOffering", message=str(error))
        others = any(each.instance_type != instance.instance_type for each in request.choices)
        return replace(
            launch, node=node, price=price, origin=instance.origin, had_other_types=others
        )


def _new_token() -> str:
    return secrets.token_hex(16)
