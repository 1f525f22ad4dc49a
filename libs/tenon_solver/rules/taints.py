"""The pod must tolerate a node's `NoSchedule` and `NoExecute` taints."""

from collections.abc import Iterator

from tenon_model.taint import Toleration, untolerated
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules.node_rule import Filter, NodeRule


def _filters(candidates: Candidates, tolerations: tuple[Toleration, ...]) -> Iterator[Filter]:
    def objection(refused: BitSet) -> str:
        taint = untolerated(candidates.taints_at(refused.bit_length() - 1), tolerations)
        return f"the pod does not tolerate the taint {taint}"

    yield Filter(candidates.tolerated(tolerations), "TaintNotTolerated", objection)


RULE = NodeRule(lambda spec: spec.tolerations, _filters)
