"""What the pools, the price cap and the capacity reservations still allow to be launched."""

from math import inf

from tenon_model.catalog import instances_left
from tenon_model.drift import drift
from tenon_model.node import NodeClaim
from tenon_state.view import View


def pool_objection(view: View, claim: NodeClaim, template_hash: str | None, now: float) -> str:
    """Says why the claim's pool would not make it now, or "". It was planned with that template."""
    pool = view.objects.pool(claim.node_pool)
    if pool is None or pool.deleting or pool.name in view.instances.backing_off(now):
        return f"NodePool {claim.node_pool} launches nothing now"
    if template_hash != pool.template_hash() or drift(claim.in_flight(), pool):
        return f"NodePool {pool.name} has changed"
    return ""


def is_over_price_cap(view: View, added: float, price_cap: float | None) -> bool:
    return price_cap is not None and view.plans.committed_price + added > price_cap + 1e-6


def instances_left_in(view: View, reservation: str) -> float:
    counts = (
        inf
        if offering.count is None
        else instances_left(reservation, offering.count, view.plans.drawn)
        for catalog in view.offerings.catalogs().values()
        for kind in catalog.instance_types
        for offering in kind.offerings
        if offering.reservation_id == reservation
    )
    return min(counts, default=0)
