"""A node takes no pods while it is unready, going away or cordoned."""

from collections.abc import Iterator

from tenon_model import labels
from tenon_model.taint import NO_SCHEDULE, Taint, Toleration, untolerated
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules.node_rule import Filter, NodeRule

_CORDON = Taint(labels.UNSCHEDULABLE_TAINT, NO_SCHEDULE)
_UNAVAILABLE = "it is not ready, or is going away"


def _filters(candidates: Candidates, tolerations: tuple[Toleration, ...]) -> Iterator[Filter]:
    yield Filter(~candidates.closed, "NodeUnavailable", lambda _: _UNAVAILABLE)
    if untolerated([_CORDON], tolerations):
        yield Filter(~candidates.cordoned, "NodeCordoned", lambda _: "it is cordoned")


RULE = NodeRule(lambda spec: spec.tolerations, _filters)
