"""Cuts a plan down to what still holds, after the `plans` log has moved on during its solve.

It never fits a pod itself. Whatever is in doubt is left out, and is planned again.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from tenon_model import labels
from tenon_model.node import Node, NodeClaim
from tenon_model.plan import Placement, Plan
from tenon_model.pod import PodGroup, PodShape
from tenon_model.pool import NodePool
from tenon_model.quantity import NODES, ONE, Resources
from tenon_scheduler.allowances import instances_left_in, is_over_price_cap, pool_objection
from tenon_scheduler.interference import Interference
from tenon_scheduler.transitions.steps import needs_a_node
from tenon_state.objects import Admission
from tenon_state.plans import NodeAmended, NodeChanged, PodsChanged, SlotsHeld
from tenon_state.slice import Record
from tenon_state.view import View


class Meanwhile:
    """What the `plans` log has recorded since a solve began. Create it before the next commit."""

    def __init__(self, view: View, groups: Sequence[PodGroup]) -> None:
        self.interference = Interference((each.shape for each in groups), view.setup().namespaces)
        self._view = view
        self._shapes = {pod: each.shape for each in groups for pod in each.pods}
        self._unchanged = {name: entry.node for name, entry in view.plans.nodes.items()}
        self._doubted: set[str] = set()  # Shapes.

    def notice(self, records: Iterable[Record]) -> None:
        """Call it for every commit to the `plans` log."""
        shapes, touched = self._view.objects.shapes, self._view.plans.touched
        for record in records:
            match record:
                case NodeChanged() | NodeAmended():
                    node = record.entry.node
                    before = self._unchanged.get(node.name)
                    if before and (record.entry.ended or _as_host(before) != _as_host(node)):
                        del self._unchanged[node.name]
                case PodsChanged():
                    for each in record.pods:
                        if each.holds_room and each.node in touched:
                            self._notice_arrival(each.node, shapes.get(each.shape))
                case SlotsHeld():
                    for slot in record.slots:
                        self._notice_arrival(record.node, slot.shape)

    def _notice_arrival(self, node: str, shape: PodShape | None) -> None:
        self._unchanged.pop(node, None)
        if shape:
            self._doubted |= self.interference.of(shape)

    def what_holds(
        self,
        plan: Plan,
        solved: Mapping[str, Admission],
        pools: Mapping[str, NodePool],
        headroom: Mapping[str, Resources],
        price_cap: float | None,
        now: float,
    ) -> tuple[Plan, list[str]]:
        """Returns the part of the plan that may be committed now, and the pods to plan again.

        `solved` and `pools` are as they were when the solve began. `headroom` is what each pool's
        limits leave now.
        """
        view, doubted = self._view, set(self._doubted)
        outdated = {
            pod
            for pod, admission in solved.items()
            if view.objects.pods.get(pod) != admission or not needs_a_node(view, pod)
        }
        templates = {name: pool.template_hash() for name, pool in pools.items()}
        current = (
            claim
            for claim in self._by_priority(plan)
            if not pool_objection(view, claim, templates[claim.node_pool], now)
        )
        allowed = _within_limits(view, current, headroom, price_cap)
        # A hostname spread relies on other hosts' pods only if no new node could take its own.
        new = {claim.name for claim in plan.claims}
        on_new_nodes = {self._shapes[each.pod].id for each in plan.placements if each.node in new}
        left_out: set[str] = set()  # Shapes.
        hosts = self._unchanged.keys() | {claim.name for claim in allowed}
        kept: list[Placement] = []
        again: list[str] = []
        for each in plan.placements:
            shape = self._shapes[each.pod]
            if each.node in hosts and shape.id not in doubted and each.pod not in outdated:
                kept.append(each)
                continue
            if shape.id not in left_out:  # Later pods may have counted on this one.
                left_out.add(shape.id)
                doubted |= self.interference.of(shape)
                doubted |= self.interference.spread_over_hosts(shape) - on_new_nodes
            if each.pod in solved and each.pod not in outdated:
                again.append(each.pod)
        used = {each.node for each in kept}
        return replace(
            plan,
            claims=[claim for claim in plan.claims if claim.name in used],
            placements=kept,
            unschedulable=[each for each in plan.unschedulable if each.pod not in outdated],
        ), again

    def _by_priority(self, plan: Plan) -> list[NodeClaim]:
        highest: dict[str, float] = {}
        for each in plan.placements:
            highest[each.node] = max(highest.get(each.node, -inf), self._shapes[each.pod].priority)
        return sorted(plan.claims, key=lambda claim: -highest.get(claim.name, -inf))


def _as_host(node: Node) -> Node:
    """Blanks what a launch changes without changing which pods fit."""
    return replace(node, capacity={}, initialized=True, provider_id="", created_at=None)


def _within_limits(
    view: View,
    claims: Iterable[NodeClaim],
    headroom: Mapping[str, Resources],
    price_cap: float | None,
) -> list[NodeClaim]:
    """As many of the claims, in order, as pool limits, reservations and the price cap allow."""
    left, price, allowed = dict(headroom), 0.0, []
    drawn: Counter[str | None] = Counter()
    for claim in claims:
        size = claim.largest_capacity | {NODES: ONE}
        after = {key: n - size.get(key, 0) for key, n in left.get(claim.node_pool, {}).items()}
        reservation = claim.labels.get(labels.RESERVATION_ID)
        if not (
            any(amount < 0 for amount in after.values())
            or is_over_price_cap(view, price + claim.highest_price, price_cap)
            or (reservation and drawn[reservation] >= instances_left_in(view, reservation))
        ):
            left[claim.node_pool] = after
            price += claim.highest_price
            drawn[reservation] += 1
            allowed.append(claim)
    return allowed
