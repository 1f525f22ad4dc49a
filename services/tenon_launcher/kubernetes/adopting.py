"""Adopts NodeClaims that the log has no record of.

Those are Karpenter's, or Tenon's own after its NATS data was lost. A claim is adopted only if the
cloud lists its instance as this cluster's, so with the wrong cloud, account or cluster name,
nothing is touched.
"""

import asyncio
from functools import partial
from time import time

import msgspec
from msgspec.structs import replace

from tenon_cloud.protocol import Fleet
from tenon_launcher.cloud_retries import UNLISTED, UNTERMINATED, retry_until_answered
from tenon_launcher.launch_requests import OverlaidCatalog, overlaid_catalogs
from tenon_launcher.termination_gate import TerminationGate
from tenon_manifests.objects.karpenter import NodeClaim
from tenon_manifests.pools import is_managed_elsewhere
from tenon_model import labels
from tenon_model.class_status import class_origin
from tenon_model.launch import Instance
from tenon_model.node import Node
from tenon_model.plan import Event
from tenon_orchestrator.kubernetes.inventory import Inventory
from tenon_orchestrator.kubernetes.objects import Claim
from tenon_runtime.term import Term
from tenon_state.instances import InstanceRecord, Launch
from tenon_state.slice import Noticed

ABSENT_SECONDS = 60.0
_ROUND_SECONDS = 0.5
_RETRY_SECONDS = 300.0


class Adoption:
    """Adopts unknown NodeClaims, and terminates instances whose NodeClaim and Node are gone."""

    def __init__(
        self,
        term: Term[InstanceRecord],
        fleet: Fleet,
        inventory: Inventory,
        gate: TerminationGate,
        cloud: str,
    ) -> None:
        self._term = term
        self._view = term.view
        self._fleet = fleet
        self._inventory = inventory
        self._gate = gate
        self._scheme = f"{cloud}://"
        self._retry_at: dict[str, float] = {}  # When a claim that was not adopted is tried again.
        self._declined: set[str] = set()
        self._absent_since: dict[str, float] = {}

    async def adopt_existing(self) -> None:
        """Returns once every NodeClaim has been either adopted or declined."""
        while not await self._adopt_unknown():  # noqa: ASYNC110
            await asyncio.sleep(_ROUND_SECONDS)

    async def run(self) -> None:
        while True:
            await self._adopt_unknown()
            await self._terminate_abandoned()
            await asyncio.sleep(_ROUND_SECONDS)

    async def _adopt_unknown(self) -> bool:
        """Tries the claims that are due, and returns whether every claim is now decided."""
        view, claims, now = self._view, self._inventory.claims, time()
        if not (
            self._inventory.is_current and view.capabilities.owns_objects and view.is_current(now)
        ):
            return False
        unknown = claims.keys() - view.instances.launches.keys()
        self._retry_at = {name: at for name, at in self._retry_at.items() if name in unknown}
        self._declined &= unknown
        due = [claims[name] for name in sorted(unknown) if now >= self._retry_at.get(name, 0)]
        if due and view.has_catalogs():
            listed = await retry_until_answered(self._term, self._fleet.instances, UNLISTED)
            await self._term.commit(self._records_for(due, listed, now))
        return unknown <= self._declined | view.instances.launches.keys()

    def _records_for(
        self, claims: list[Claim], listed: list[Instance], now: float
    ) -> list[InstanceRecord]:
        by_id = {each.provider_id: each for each in listed}
        by_claim = {each.claim: each for each in listed}
        catalogs = overlaid_catalogs(self._view.setup())
        records: list[InstanceRecord] = []
        for claim in claims:
            stored = self._view.objects.get("NodeClaim", claim.key)
            if stored is None or stored.node is None:
                continue  # Intake has yet to see it.
            of_class = msgspec.json.decode(stored.body, type=NodeClaim).spec.node_class_ref
            provider_id = claim.status.provider_id
            instance = by_id.get(provider_id) if provider_id else by_claim.get(claim.key)
            if labels.POOL not in claim.metadata.labels or is_managed_elsewhere(of_class):
                records += self._decline(claim, "it belongs to no pool of Tenon's", now)
            elif instance:
                catalog = catalogs.get(of_class.name if of_class else "")
                records.append(self._adopted(claim, stored.node, instance, catalog))
            else:
                records += self._without_instance(claim, now)
        return records

    def _adopted(
        self, claim: Claim, node: Node, instance: Instance, catalog: OverlaidCatalog | None
    ) -> Launch:
        """Builds the launch record of an adopted claim.

        Karpenter's hashes cannot be compared with Tenon's, so its nodes are assumed to match the
        current pool and node class.
        """
        view, annotations = self._view, claim.metadata.annotations
        pool = view.objects.pool(node.labels.get(labels.POOL))
        offered = view.offerings.offered.get(pool.node_class if pool else "")
        node = replace(node, provider_id=instance.provider_id, closed=False)
        node, price = catalog.adopted(node, instance) if catalog else (node, None)
        template_hash = annotations.get(labels.POOL_HASH) or (
            pool.template_hash() if pool else None
        )
        origin = replace(instance.origin, class_hash=annotations.get(labels.CLASS_HASH, ""))
        if offered:
            origin = origin.completed_by(class_origin(offered.node_class, offered.status))
        return Launch(
            claim.key,
            "Ready" if claim.has("Initialized") else "Launched",
            time(),
            instance_id=instance.id,
            node=replace(node, template_hash=template_hash),
            price=price,
            origin=origin,
        )

    def _without_instance(self, claim: Claim, now: float) -> list[InstanceRecord]:
        """Declines, postpones or fails a claim whose instance the cloud does not list."""
        provider_id, node = claim.status.provider_id, self._inventory.node_of(claim.key)
        is_alive = node is not None and node.is_ready
        if is_alive or (provider_id and not provider_id.startswith(self._scheme)):
            return self._decline(
                claim, "this cloud does not list its instance as the cluster's", now
            )
        created = claim.metadata.creation_timestamp
        if created and now < (listed_by := created.timestamp() + self._fleet.listing_lag + 1):
            self._retry_at[claim.key] = listed_by
            return []
        failed = Launch(claim.key, "Failed", now, reason="Vanished", message="it has no instance")
        # The instance may be missing from the list only because it is shutting down.
        return [replace(failed, instance_id=provider_id.rpartition("/")[2])]

    def _decline(self, claim: Claim, why: str, now: float) -> list[InstanceRecord]:
        is_first = claim.key not in self._declined
        self._declined.add(claim.key)
        self._retry_at[claim.key] = now + _RETRY_SECONDS
        event = Event("NodeClaim", claim.key, "NotAdopted", f"Tenon leaves it alone: {why}")
        return [Noticed(event, now)] if is_first else []

    async def _terminate_abandoned(self) -> None:
        """Terminates instances whose NodeClaim and Node somebody has forcibly deleted."""
        inventory, launches, now = self._inventory, self._view.instances.launches, time()
        self._absent_since = {
            name: self._absent_since.get(name, now)
            for name in (launches.keys() - inventory.claims.keys() if inventory.is_current else ())
            if (node := launches[name].node) and not inventory.node_with(node.provider_id)
        }
        due = [name for name, since in self._absent_since.items() if now > since + ABSENT_SECONDS]
        if ids := await self._gate.allowed_among({launches[e].instance_id: e for e in due}):
            terminate = partial(self._fleet.terminate, ids)  # The sweep logs it.
            await retry_until_answered(self._term, terminate, UNTERMINATED)
            self._absent_since.clear()
