"""Whether a node has drifted from its NodePool or from its node class."""

from typing import NamedTuple

from tenon_model.class_status import ClassStatus, Origin, class_drift
from tenon_model.drift import drift as pool_drift
from tenon_model.node import Node
from tenon_model.node_class import NodeClass
from tenon_model.pool import NodePool


class ClassFacts(NamedTuple):
    """What an instance was launched from, and what its node class selects now."""

    origin: Origin
    node_class: NodeClass
    status: ClassStatus | None


def drift(node: Node, pool: NodePool | None, of_class: ClassFacts | None = None) -> str | None:
    """How the node differs from what its pool would launch now, if it does.

    A preview has no `of_class`. It learns of such drift from the NodeClaim's `Drifted` condition.
    """
    if pool is None:
        return None
    if (found := pool_drift(node, pool)) or of_class is None:
        return found
    return class_drift(of_class.origin, node.labels, of_class.node_class, of_class.status)
