"""Turns the cloud's notices, such as spot interruptions, into records in the log."""

from collections.abc import Iterator, Sequence
from functools import partial
from time import time

from msgspec.structs import replace

from tenon_cloud.protocol import Fleet
from tenon_launcher.cloud_retries import Stall, retry_until_answered
from tenon_model import labels
from tenon_model.node import Node
from tenon_model.notice import Notice
from tenon_model.overlays import overlaid
from tenon_model.plan import Event
from tenon_model.tenancy import catalog_of, tenancy_of
from tenon_runtime.term import Term
from tenon_state.instances import SOLD_OUT_SECONDS, InstanceRecord, Interruption, Launch, SoldOut
from tenon_state.slice import Noticed
from tenon_state.view import View

# Without this event, the first sign of a broken queue would be a spot node that is lost undrained.
_UNREADABLE = Stall(
    "instances may be terminated with no warning",
    reason="InterruptionQueueUnreadable",
    after_failures=5,
)


async def record_interruptions(term: Term[InstanceRecord], fleet: Fleet) -> None:
    """Logs each notice before acknowledging it, so that a crash loses none."""
    while True:
        if notices := await retry_until_answered(term, fleet.notices, _UNREADABLE):
            await term.commit(records_for(term.view, notices, time()))
            await retry_until_answered(term, partial(fleet.acknowledge, notices), _UNREADABLE)


def records_for(view: View, notices: Sequence[Notice], now: float) -> Iterator[InstanceRecord]:
    """Yields the records for the notices, skipping repeats and instances that are not Tenon's."""
    launches = {each.instance_id: each for each in view.instances.launches.values()}
    for notice in {(each.instance_id, each.kind): each for each in notices}.values():
        launch = launches.get(notice.instance_id)
        if launch is None or launch.node is None:
            continue
        records = _records_for_one(view, notice, launch, launch.node, now)
        if records or notice.kind == "RebalanceRecommendation":
            yield from records
            yield Noticed(Event("NodeClaim", launch.claim, notice.kind, notice.message), now)


def _records_for_one(
    view: View, notice: Notice, launch: Launch, node: Node, now: float
) -> list[InstanceRecord]:
    node_labels = node.labels
    if (
        notice.kind == "ReservationEnded"
        and node_labels.get(labels.CAPACITY_TYPE) == labels.RESERVED
    ):
        return [_on_demand(view, launch, node)]
    has_ended = notice.kind == "StateChange"
    known = view.instances.interruptions.get(launch.claim)
    entry = view.plans.nodes.get(launch.claim)
    # Tenon's own termination of a drained node also causes a state-change notice.
    is_own_termination = (
        has_ended and entry and entry.phase == "Draining" and view.is_empty(launch.claim)
    )
    if not notice.ends_instance or is_own_termination or (known and known.has_ended >= has_ended):
        return []
    records: list[InstanceRecord] = [
        Interruption(launch.claim, notice.message or notice.kind, has_ended)
    ]
    if notice.kind == "SpotInterruption" and node_labels.get(labels.CAPACITY_TYPE) == labels.SPOT:
        market = (
            node_labels.get(labels.INSTANCE_TYPE, ""),
            node_labels.get(labels.ZONE, ""),
            labels.SPOT,
        )
        records.append(SoldOut((market,), now + SOLD_OUT_SECONDS))
    return records


def _on_demand(view: View, launch: Launch, node: Node) -> Launch:
    """Relabels and reprices a launch whose capacity reservation has ended."""
    node_labels = {
        key: value for key, value in node.labels.items() if key not in labels.OF_A_RESERVATION
    }
    node_labels[labels.CAPACITY_TYPE] = labels.ON_DEMAND
    setup = view.setup()
    prices = (
        overlaid(setup.overlays, node_labels, offering.price, {}, {})[0]
        for catalog in setup.catalogs.values()
        for kind in catalog_of(catalog, [tenancy_of(node_labels)]).instance_types
        if kind.name == node_labels.get(labels.INSTANCE_TYPE)
        for offering in kind.offerings
        if offering.capacity_type == labels.ON_DEMAND
    )
    return replace(launch, node=replace(node, labels=node_labels), price=next(prices, launch.price))
