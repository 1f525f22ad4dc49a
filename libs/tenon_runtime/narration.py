"""Each leader logs what it commits, under the keys `pod`, `node`, `pool` and `move`.

Everyday work gets a line for each pod and node at `info`. A burst would cost more to log than to
schedule, so a commit that is over the allowance gets one line, and its details go to `debug`.
"""

import logging
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any, NamedTuple

import structlog

from tenon_model import labels
from tenon_runtime.term import Term
from tenon_state.disruptions import MoveStepped, NodesKept
from tenon_state.instances import HealthChanged, Interruption, Launch, PodsHandled
from tenon_state.objects import DrainRequested, PodsAdmitted, PodsRemoved, Stored
from tenon_state.offerings import Offered
from tenon_state.plans import NodeChanged, PodsChanged
from tenon_state.slice import Noticed, Record
from tenon_state.view import View

LINES_AT_ONCE = 200
LINES_A_SECOND = 20

_log = structlog.get_logger()


class _Passage(NamedTuple):
    """What one record says. Its lines are made only if they are to be written."""

    about: str
    length: int
    lines: Iterable[tuple[str, dict[str, object]]]


def narrate(term: Term[Any]) -> None:
    narrator = _Narrator(term)
    term.listen(term.own_slice, narrator.tell)
    if term.own_slice is term.view.offerings:
        pools = _Pools(term.view, narrator)
        term.listen(term.view.objects, pools.notice)
        term.listen(term.view.offerings, pools.notice)
        pools.tell()


class _Narrator:
    def __init__(self, term: Term[Any]) -> None:
        self._view = term.view
        self._log = _log.bind(cluster=term.cluster)
        self._allowances: dict[str, tuple[float, float]] = {}  # Lines, and when that was so.

    def tell(self, records: list[Record]) -> None:
        self.write(passage for each in records if (passage := _passage(self._view, each)))

    def write(self, passages: Iterable[_Passage]) -> None:
        by_subject: dict[str, list[_Passage]] = {}
        for each in passages:
            by_subject.setdefault(each.about, []).append(each)
        for about, together in by_subject.items():
            level, length = logging.INFO, sum(each.length for each in together)
            if not self._spend(about, length):
                self._log.info("too many to list", about=about, count=length)
                level = logging.DEBUG
            if self._log.is_enabled_for(level):
                for event, facts in (line for each in together for line in each.lines):
                    known = {key: fact for key, fact in facts.items() if fact not in ("", None)}
                    self._log.log(level, event, **known)

    def _spend(self, about: str, lines: int) -> bool:
        now = monotonic()
        left, since = self._allowances.get(about, (LINES_AT_ONCE, now))
        left = min(left + (now - since) * LINES_A_SECOND, LINES_AT_ONCE)
        self._allowances[about] = (left - lines if lines <= left else left, now)
        return lines <= left


class _Pools:
    """The catalog knows no pod or node. Its part in their story is what their pool is offered."""

    def __init__(self, view: View, narrator: _Narrator) -> None:
        self._view = view
        self._narrator = narrator
        self._told: dict[str, Offered] = {}

    def notice(self, records: list[Record]) -> None:
        if any(isinstance(e, Offered) or (isinstance(e, Stored) and e.pool) for e in records):
            self.tell()

    def tell(self) -> None:
        offered, told = self._view.offerings.offered, self._told
        pools = self._view.objects.pools()
        self._told = {e.name: offered[e.node_class] for e in pools if e.node_class in offered}
        self._narrator.write(
            _line(
                "pools",
                "pool offered",
                pool=pool,
                node_class=each.node_class.name,
                instance_types=len(each.catalog.instance_types),
            )
            for pool, each in self._told.items()
            if told.get(pool) is not each
        )


def _line(about: str, event: str, **facts: object) -> _Passage:
    return _Passage(about, 1, [(event, facts)])


def _passage(view: View, record: Record) -> _Passage | None:
    match record:
        case PodsAdmitted() | PodsRemoved() | PodsChanged() | PodsHandled():
            return _Passage("pods", len(record.pods), _about_pods(view, record))
        case NodeChanged() | Launch() | Interruption() | HealthChanged() | DrainRequested():
            return _Passage("nodes", 1, _about_a_node(view, record))
        case MoveStepped(move) if move.phase == "Committed":
            roles = dict.fromkeys(move.nodes, "node given up")
            roles |= dict.fromkeys(move.replacements, "replacement chosen")
            facts = {"move": move.id, "reason": move.reason}
            lines = ((role, _node(view, name) | facts) for name, role in roles.items())
            return _Passage("moves", len(roles), lines)
        case NodesKept(verdicts):
            lines = (
                ("node kept", _node(view, name) | {"reason": why.reason, "why": why.message})
                for name, why in verdicts.items()
                if why
            )
            return _Passage("nodes", len(verdicts), lines)
        case Noticed(event):
            key = {"Pod": "pod", "Node": "node", "NodeClaim": "node", "NodePool": "pool"}
            named = {"kind": event.kind, key.get(event.kind, "name"): event.name}
            return _line("events", "event raised", **named, reason=event.reason, why=event.message)
    return None


def _about_pods(view: View, record: Record) -> Iterator[tuple[str, dict[str, object]]]:
    match record:
        case PodsAdmitted(admission):
            for pod in record.pods:
                yield "pod admitted", {"pod": pod, "owner": admission.owner, "node": admission.node}
        case PodsRemoved():
            for pod in record.pods:
                yield "pod deleted", {"pod": pod}
        case PodsChanged():
            for each in record.pods:
                facts = {"status": each.status, "reason": each.reason, "why": each.message}
                yield "placement changed", {"pod": each.pod} | _node(view, each.node) | facts
        case PodsHandled():
            for pod in record.pods:
                entry = view.plans.pods.get(pod)
                where = _node(view, entry.node if entry else "")
                yield f"pod {record.outcome.lower()}", {"pod": pod} | where


def _about_a_node(view: View, record: Record) -> Iterator[tuple[str, dict[str, object]]]:
    facts: dict[str, object]
    match record:
        case NodeChanged(entry):
            facts = {
                "phase": entry.phase,
                "node_name": entry.node.node_name,
                "instance_type": entry.node.labels.get(labels.INSTANCE_TYPE),
                "price_per_hour": entry.price,
                "reason": entry.reason,
            }
            yield "node changed", _node(view, entry.node.name) | facts
        case Launch():
            facts = {"phase": record.phase, "instance": record.instance_id, "reason": record.reason}
            yield "instance changed", _node(view, record.claim) | facts
        case Interruption():
            yield "node interrupted", _node(view, record.claim) | {"why": record.message}
        case HealthChanged(claim, None):
            yield "node recovered", _node(view, claim)
        case HealthChanged(claim, ailment) if ailment:
            yield "node unhealthy", _node(view, claim) | {"why": ailment.problem}
        case DrainRequested():
            yield "drain requested", _node(view, record.node)


def _node(view: View, name: str) -> dict[str, object]:
    entry = view.plans.nodes.get(name) or view.plans.ended.get(name)
    return {"node": name, "pool": entry.pool, "move": entry.move} if entry else {"node": name}
