"""Measures an autoscaler by what the API server shows, and asks it nothing."""

import asyncio
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support import clock
from tests.support.simulated_kubernetes.objects import (
    ZONE,
    condition_of,
    dig,
    is_active,
    labels_of,
    name_of,
    node_of,
    owner_of,
    uid_of,
)

QUIET_SECONDS = 75.0

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"


class Happening(NamedTuple):
    time: float
    what: str  # "launched", "terminated", "evicted" or "failed".
    name: str
    detail: str


class Observer:
    """An instance is billed from when its NodeClaim has a provider ID until that claim is gone."""

    def __init__(self, server, catalog):
        self._prices = {
            (kind["name"], offering["zone"]): offering["price"]
            for kind in json.loads(Path(catalog).read_text())["instanceTypes"]
            for offering in kind["offerings"]
        }
        self._server = server
        self._busy_at = self._counted_at = clock.now()
        self._bills = []  # When each earlier hourly price ended, and that price.
        self._totals = Counter()
        self.fleet = {}  # Hourly prices, by claim.
        self.pods = set()  # The UIDs of the active pods, daemons aside.
        self.pending = set()
        self.history = []
        server.watchers["pods"].append(self._pod_changed)
        server.watchers["nodeclaims"].append(self._claim_changed)

    @property
    def price(self):
        return sum(self.fleet.values())

    @property
    def quiet_seconds(self):
        """For how long no pod has waited or been evicted, and no node has come or gone."""
        return 0.0 if self.pending else clock.now() - self._busy_at

    def figures(self):
        """The cluster as it is, and the totals so far."""
        self._count()
        return {
            "price_per_hour": round(self.price, 3),
            "nodes": len(self.fleet),
            "pods": len(self.pods),
            "pending": len(self.pending),
            "dollars": round(self._totals["dollars"], 3),
            "pending_pod_seconds": round(self._totals["pending"]),
            "launches": self._totals["launched"],
            "evictions": self._totals["evicted"],
            "failed_pods": self._totals["failed"],
        }

    def lowest_price(self, seconds):
        """In that many last seconds. While a move is under way, both its sides are paid for."""
        recent = (price for ended, price in self._bills if ended > clock.now() - seconds)
        return round(min([self.price, *recent]), 3)

    async def settled(self, patience=300.0):
        """Waits for the cluster to be quiet for `QUIET_SECONDS`, and returns whether it was."""
        deadline = clock.now() + patience
        await asyncio.sleep(2)  # Until what was last applied has had an effect.
        while self.quiet_seconds < QUIET_SECONDS and clock.now() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(2)
        return self.quiet_seconds >= QUIET_SECONDS

    def _count(self):
        now = clock.now()
        elapsed, self._counted_at = now - self._counted_at, now
        self._totals["dollars"] += self.price * elapsed / 3600
        self._totals["pending"] += len(self.pending) * elapsed
        if self.pending:
            self._busy_at = now

    def _note(self, what, name, detail):
        self._busy_at = clock.now()
        self._totals[what] += 1
        self.history.append(Happening(clock.now(), what, name, detail))

    def _claim_changed(self, before, after):
        self._count()
        self._bills.append((clock.now(), self.price))
        name, labels = name_of(after or before), labels_of(after or before)
        market = labels.get(_INSTANCE_TYPE), labels.get(ZONE)
        if after is None:
            self._note("terminated", name, f"${self.fleet.pop(name, 0)}")
        elif name not in self.fleet and dig(after, "status", "providerID") and all(market):
            self.fleet[name] = self._prices[market]
            self._note("launched", name, f"{' '.join(market)} ${self.fleet[name]}")

    def _pod_changed(self, before, after):
        pod = after or before
        if owner_of(pod, "DaemonSet"):
            return
        self._count()
        if before and _is_evicted(pod) and not _is_evicted(before):
            self._note("evicted", name_of(pod), self._claim_of(pod))
        if pod["status"]["phase"] == "Failed" and uid_of(pod) in self.pods:
            self._note("failed", name_of(pod), f"{self._claim_of(pod)} {pod['status']['reason']}")
        self.pods.discard(uid_of(pod))
        self.pending.discard(uid_of(pod))
        if after and is_active(pod):
            self.pods.add(uid_of(pod))
            if not node_of(pod):
                self.pending.add(uid_of(pod))

    def _claim_of(self, pod):
        node = self._server.objects["nodes"].get(node_of(pod))
        return ((node and owner_of(node, "NodeClaim")) or node_of(pod)).lstrip("/")


def _is_evicted(pod):
    return condition_of(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
