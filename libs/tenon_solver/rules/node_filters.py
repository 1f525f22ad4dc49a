"""The filters that look at a node alone. Each gives the sites that pass, and why one does not."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tenon_model import labels
from tenon_model.pod import NodeChoice, PodRules
from tenon_model.taint import NO_SCHEDULE, Taint, untolerated
from tenon_solver.cluster.candidates import Candidates

_CORDON = Taint(labels.UNSCHEDULABLE_TAINT, NO_SCHEDULE)
_VALUES_SHOWN = 6


class Filter(NamedTuple):
    passing: int
    reason: str
    objection: Callable[[int], str]  # Given some sites that do not pass, all of one pool or node.
    closest: Callable[[int], int] | None = None  # Picks from refused sites those that come nearest.


def node_filters(candidates: Candidates, spec: PodRules) -> Iterator[Filter]:
    yield Filter(
        ~candidates.closed, "NodeUnavailable", lambda _: "it is not ready, or is going away"
    )
    if untolerated([_CORDON], spec.tolerations):
        yield Filter(~candidates.cordoned, "NodeCordoned", lambda _: "it is cordoned")
    for choice in spec.node_choices:
        why = partial(_unmet, candidates, choice, "the pod requires")
        yield Filter(candidates.choosing([choice]), "NodeSelectorNotMet", why)
    yield Filter(
        candidates.tolerated(spec.tolerations),
        "TaintNotTolerated",
        partial(_taint, candidates, spec),
    )
    for choice in spec.volume_choices:
        why = partial(_unmet, candidates, choice, "a volume of the pod requires")
        yield Filter(candidates.choosing([choice]), "VolumeNotReachable", why)


def _taint(candidates: Candidates, spec: PodRules, refused: int) -> str:
    taint = untolerated(candidates.taints_at(refused.bit_length() - 1), spec.tolerations)
    return f"the pod does not tolerate the taint {taint}"


def _unmet(candidates: Candidates, choice: NodeChoice, subject: str, refused: int) -> str:
    """Names the requirement at which the term that gets furthest stops."""
    stops = []
    for term in choice:
        left = refused
        for depth, requirement in enumerate(term):
            if not left & candidates.where(requirement):
                stops.append((depth - len(term), requirement, left))
                break
            left &= candidates.where(requirement)
    if not stops:
        return f"{subject} a node selector term, and has none that can match"
    _, requirement, left = max(stops, key=lambda stop: stop[0])
    if (candidate := left.bit_length() - 1) < candidates.first_node:
        pool = candidates.offer_index.pool_of(candidate)
        own = next((each for each in pool.requirements if each.key == requirement.key), None)
        if own and own.complement:
            return f"{subject} {requirement}, which no instance type meets beside its {own}"
    have = sorted(v for v, bits in candidates.values(requirement.key).items() if bits & left and v)
    shown = ", ".join(have[:_VALUES_SHOWN]) + (", ..." if len(have) > _VALUES_SHOWN else "")
    return f"{subject} {requirement}, but it has {shown or 'no such label'}"
