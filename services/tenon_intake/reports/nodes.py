"""Why a node was bought, and what keeps it: by the rules that disruption itself goes by."""

from tenon_intake.reports.node_offering import Machine, machine_fields
from tenon_model.labels import DO_NOT_REPAIR
from tenon_model.messages import timestamp
from tenon_model.text import counted
from tenon_state.budgets import allowed_disruptions, budget_limit
from tenon_state.causes import Causes, deadline
from tenon_state.disruptions import Move, Reason
from tenon_state.guards import Guards, Hold, until_text
from tenon_state.plans import NodeEntry, node_message
from tenon_state.view import View


class NodeExplanation(Machine):
    node: str
    phase: str
    pods: int
    bought: str  # Why it was.
    reason: str  # What keeps it, or why it is going.
    message: str
    node_name: str | None = None
    until: str | None = None
    drift: str | None = None


def explain_node(view: View, entry: NodeEntry, now: float) -> NodeExplanation:
    node, guards = node_message(entry), Guards(view, now)
    hold = _standing(view, guards, entry, now)
    return NodeExplanation(
        node=node.node,
        phase=node.phase,
        node_name=node.node_name,
        pods=view.movable(node.node).total(),
        bought=_why_bought(entry),
        reason=hold.reason,
        message=f"{hold.message[:1].upper()}{hold.message[1:]}.",
        until=None if hold.until is None else timestamp(hold.until),
        drift=guards.drift(entry) if entry.claimed_at else None,
        **machine_fields(view, entry),
    )


def _why_bought(entry: NodeEntry) -> str:
    if not entry.claimed_at:
        return "Tenon did not launch it."
    if (purpose := entry.bought_for) is None:
        return "Tenon adopted it, already launched."
    pods = counted(purpose.pods, "pod")
    if not purpose.nodes:
        return (
            f"NodePool {entry.pool} launched it for {pods} that had no room, "
            "as part of the cheapest fleet found for their batch."
        )
    nodes = counted(purpose.nodes, "node")
    return f"NodePool {entry.pool} launched it for {pods} of {nodes} given up as {purpose.reason}."


def _standing(view: View, guards: Guards, entry: NodeEntry, now: float) -> Hold:
    name, causes = entry.node.name, Causes(view)
    if move := view.disruptions.moves.get(entry.move):
        return _going(view, guards, entry, move)
    if (cause := causes.first(entry, now)) and cause.at <= now:
        if (verdict := view.disruptions.verdicts.get(name)) and verdict.reason == "PodHasNoPlace":
            return Hold(verdict.reason, f"it is due to go as {cause.reason}, but {verdict.message}")
        return Hold(cause.reason, f"it is about to be given up: {cause.message}")
    if ailment := view.instances.ailments.get(name):
        if entry.node.do_not_repair:
            return Hold("DoNotRepair", f"{ailment.problem}, and it is annotated {DO_NOT_REPAIR}")
        if causes.repair_is_stopped(entry.pool):
            return Hold(
                "RepairBlocked", f"{ailment.problem}, and over 20% of its pool is unhealthy"
            )
        wait = f"{ailment.problem}, which is put up with {until_text(ailment.repair_at)}"
        return Hold("Unhealthy", wait, ailment.repair_at)
    holds = [
        guards.against_starting(entry, reason)
        or _spent_budget(view, entry, reason, now)
        or _verdict(view, name, reason)
        for reason in guards.reasons_for(entry)
    ]
    return next((each for each in holds if each.until), holds[0])


def _going(view: View, guards: Guards, entry: NodeEntry, move: Move) -> Hold:
    going = f"it is being given up as {move.reason}"
    if entry.phase != "Draining":
        return Hold(move.reason, f"{going}, once the new places of its pods are ready")
    holds = (guards.against_evicting(*each) for each in view.residents(entry.node.name))
    if (hold := next(filter(None, holds), None)) is None:
        return Hold(move.reason, f"{going}, and its pods are being evicted")
    ends = [end for end in (hold.until, deadline(view, entry)) if end and end < float("inf")]
    return Hold(hold.reason, f"{going}, but {hold.message}", min(ends, default=None))


def _spent_budget(view: View, entry: NodeEntry, reason: Reason, now: float) -> Hold | None:
    pool = view.objects.pool(entry.pool)
    if pool is None or allowed_disruptions(pool, view.plans, reason, now):
        return None
    limit = counted(budget_limit(pool, view.plans, reason, now), "node")
    return Hold(
        "Budget",
        f"the budgets of NodePool {pool.name} now let {limit} go as {reason}, "
        f"with {view.plans.leaving[pool.name]} going or unhealthy",
    )


def _verdict(view: View, node: str, reason: Reason) -> Hold:
    if reason != "Empty" and (verdict := view.disruptions.verdicts.get(node)):
        return Hold(verdict.reason, verdict.message)
    if reason == "Underutilized":
        return Hold("NotExamined", "nothing protects it, and it waits its turn to be priced")
    return Hold(reason, f"it is about to be given up as {reason}")
