"""A node must be able to reach each of the pod's volumes.

A node's limit on attached volumes is treated as a resource: see `offers/needs.py`.
"""

from collections.abc import Iterator
from functools import partial

from tenon_model.pod import NodeChoice
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules.node_affinity import unmet_requirement
from tenon_solver.rules.node_rule import Filter, NodeRule


def _filters(candidates: Candidates, choices: tuple[NodeChoice, ...]) -> Iterator[Filter]:
    for choice in choices:
        why = partial(unmet_requirement, candidates, choice, "a volume of the pod requires")
        yield Filter(candidates.choosing([choice]), "VolumeNotReachable", why)


RULE = NodeRule(lambda spec: spec.volume_choices, _filters)
