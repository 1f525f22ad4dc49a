"""The filters that look at a node alone. Each gives the sites that pass, and why one does not."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tenon_model import labels
from tenon_model.pod import NodeChoice, PodRules
from tenon_model.taint import NO_SCHEDULE, Taint, untolerated
from tenon_solver.cluster.candidates import Sites

_CORDON = Taint(labels.UNSCHEDULABLE_TAINT, NO_SCHEDULE)
_VALUES_SHOWN = 6


class Gate(NamedTuple):
    passing: int
    reason: str
    objection: Callable[[int], str]  # Given some sites that do not pass, all of one pool or node.
    closest: Callable[[int], int] | None = None  # Picks from refused sites those that come nearest.


def node_gates(sites: Sites, spec: PodRules) -> Iterator[Gate]:
    yield Gate(~sites.closed, "NodeUnavailable", lambda _: "it is not ready, or is going away")
    if untolerated([_CORDON], spec.tolerations):
        yield Gate(~sites.cordoned, "NodeCordoned", lambda _: "it is cordoned")
    for choice in spec.node_choices:
        why = partial(_unmet, sites, choice, "the pod requires")
        yield Gate(sites.choosing([choice]), "NodeSelectorNotMet", why)
    yield Gate(sites.tolerated(spec.tolerations), "TaintNotTolerated", partial(_taint, sites, spec))
    for choice in spec.volume_choices:
        why = partial(_unmet, sites, choice, "a volume of the pod requires")
        yield Gate(sites.choosing([choice]), "VolumeNotReachable", why)


def _taint(sites: Sites, spec: PodRules, refused: int) -> str:
    taint = untolerated(sites.taints_at(refused.bit_length() - 1), spec.tolerations)
    return f"the pod does not tolerate the taint {taint}"


def _unmet(sites: Sites, choice: NodeChoice, subject: str, refused: int) -> str:
    """Names the requirement at which the term that gets furthest stops."""
    stops = []
    for term in choice:
        left = refused
        for depth, requirement in enumerate(term):
            if not left & sites.where(requirement):
                stops.append((depth - len(term), requirement, left))
                break
            left &= sites.where(requirement)
    if not stops:
        return f"{subject} a node selector term, and has none that can match"
    _, requirement, left = max(stops, key=lambda stop: stop[0])
    if (site := left.bit_length() - 1) < sites.first_node:
        pool = sites.market.pool_of(site)
        own = next((each for each in pool.requirements if each.key == requirement.key), None)
        if own and own.complement:
            return f"{subject} {requirement}, which no instance type meets beside its {own}"
    have = sorted(v for v, bits in sites.values(requirement.key).items() if bits & left and v)
    shown = ", ".join(have[:_VALUES_SHOWN]) + (", ..." if len(have) > _VALUES_SHOWN else "")
    return f"{subject} {requirement}, but it has {shown or 'no such label'}"
