"""Adopts NodeClaims that the log has no record of.

Those are Karpenter's, or Tenon's own after its NATS data was lost.
"""

import asyncio
from functools import partial
from time import time

import msgspec
from msgspec.structs import replace

from tenon_cloud.protocol import Fleet
from tenon_launcher.cloud_retries import UNLISTED, UNTERMINATED, retry_until_answered
from tenon_launcher.kubernetes import adoption_rules as rules
from tenon_launcher.launch_requests import OverlaidCatalog, overlaid_catalogs
from tenon_launcher.termination_gate import TerminationGate
from tenon_manifests.objects.karpenter import NodeClaim
from tenon_model import labels
from tenon_model.launch import Instance
from tenon_model.node import Node
from tenon_model.plan import Event
from tenon_orchestrator.kubernetes.inventory import Inventory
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
        self._cloud = cloud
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
        due = {name for name in unknown if now >= self._retry_at.get(name, 0)}
        if due and view.has_catalogs():
            await self._term.commit(await self._records_for(due, now))
        return unknown <= self._declined | view.instances.launches.keys()

    async def _records_for(self, due: set[str], now: float) -> list[InstanceRecord]:
        listed = await retry_until_answered(self._term, self._fleet.instances, UNLISTED)
        launches = self._view.instances.launches
        unknown = sorted(self._inventory.claims.keys() - launches.keys())
        stored = {name: each for name in unknown if (each := self._stored(name))}
        # Intake may be behind on a claim. Its instance must not pass for another's meanwhile.
        behind = (e for e in self._inventory.claims.values() if e.key not in stored)
        taken = {each.status.provider_id for each in behind}
        taken |= {each.node.provider_id for each in launches.values() if each.node}
        claims = [claim for claim, _ in stored.values()]
        found = rules.instances_of(claims, listed, taken)
        deleted = [_instance_id(e) for e in claims if e.is_deleting and e.key not in found]
        unterminated = partial(self._fleet.unterminated, deleted)
        ending = await retry_until_answered(self._term, unterminated, UNLISTED)
        catalogs = overlaid_catalogs(self._view.setup())
        records: list[InstanceRecord] = []
        for claim, node in (each for name, each in stored.items() if name in due):
            if not rules.is_of_a_pool(claim):
                records += self._decline(claim, "it belongs to no pool of Tenon's", now)
            elif instance := found.get(claim.key):
                records.append(self._adopted(claim, node, instance, catalogs))
            elif _instance_id(claim) in ending:  # Karpenter has terminated it.
                ended = Launch(claim.key, "Terminated", now, instance_id=_instance_id(claim))
                records.append(ended)
            else:
                records += self._without_instance(claim, now)
        return records

    def _stored(self, name: str) -> tuple[NodeClaim, Node] | None:
        """Returns the claim and its node from intake's log, unless intake has yet to see them."""
        stored = self._view.objects.get("NodeClaim", name)
        if stored is None or stored.node is None:
            return None
        claim = msgspec.json.decode(stored.body, type=NodeClaim)
        is_current = claim.status.provider_id == self._inventory.claims[name].status.provider_id
        return (claim, stored.node) if is_current else None

    def _adopted(
        self, claim: NodeClaim, node: Node, instance: Instance, catalogs: dict[str, OverlaidCatalog]
    ) -> Launch:
        pool = self._view.objects.pool(node.labels.get(labels.POOL))
        offered = self._view.offerings.offered.get(pool.node_class if pool else "")
        catalog = catalogs.get(ref.name) if (ref := claim.spec.node_class_ref) else None
        return rules.adopted(claim, node, instance, pool, offered, catalog, time())

    def _without_instance(self, claim: NodeClaim, now: float) -> list[InstanceRecord]:
        """Declines, postpones or fails a claim whose instance the cloud does not list."""
        node = self._inventory.node_of(claim.key)
        if rules.is_unlisted(claim, self._cloud, has_ready_node=bool(node and node.is_ready)):
            return self._decline(
                claim, "this cloud does not list its instance as the cluster's", now
            )
        created = claim.metadata.creation_timestamp
        if created and now < created.timestamp() + self._fleet.listing_lag + 1:
            self._retry_at[claim.key] = now + self._fleet.poll_seconds
            return []
        failed = Launch(claim.key, "Failed", now, reason="Vanished", message="it has no instance")
        # The instance may be missing from the list only because it is shutting down.
        return [replace(failed, instance_id=_instance_id(claim))]

    def _decline(self, claim: NodeClaim, why: str, now: float) -> list[InstanceRecord]:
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


def _instance_id(claim: NodeClaim) -> str:
    return claim.status.provider_id.rpartition("/")[2]
