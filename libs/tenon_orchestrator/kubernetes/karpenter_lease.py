"""Detects a running Karpenter by its leader lease. Only one controller may own NodeClaims."""

from datetime import datetime

import msgspec
from msgspec import Struct

from tenon_kube.client import Client
from tenon_kube.resources import LEASES
from tenon_kube.watching import Watched
from tenon_orchestrator.kubernetes.objects import Object

LEASE_NAME = "karpenter-leader-election"
# Karpenter lets go of its lease in a rolling update, and a moment later takes it again.
HANDOVER_SECONDS = 15.0


class _LeaseSpec(Struct, frozen=True, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    renew_time: datetime | None = None


class Lease(Object, frozen=True):
    """A leader-election Lease. One that was just released still counts as held."""

    spec: _LeaseSpec = _LeaseSpec()

    def is_held(self, now: float) -> bool:
        spec = self.spec
        if spec.renew_time is None:
            return bool(spec.holder_identity)
        seconds = (spec.lease_duration_seconds or 0) if spec.holder_identity else HANDOVER_SECONDS
        return now < spec.renew_time.timestamp() + seconds


def watch_leases(client: Client) -> Watched[Lease]:
    """Watches for Karpenter's leader lease in every namespace."""
    return Watched(
        client,
        LEASES,
        msgspec.json.Decoder(Lease).decode,
        lambda *_: None,
        fieldSelector=f"metadata.name={LEASE_NAME}",
    )
