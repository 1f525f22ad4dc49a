"""Compares a node with its pool. `tenon_policy.drift` adds the comparison with its node class."""

from tenon_model.node import Node
from tenon_model.pool import NodePool


def drift(node: Node, pool: NodePool) -> str | None:
    """How the node differs from what its pool would launch now, if it does."""
    if node.drifted:
        return "its NodeClaim has the condition Drifted"
    if node.template_hash not in (None, pool.template_hash()):
        return f"the template of NodePool {pool.name} has changed"
    unmet = (each for each in pool.requirements if not each.allows(node.labels.get(each.key)))
    return next((f"NodePool {pool.name} now requires {each}" for each in unmet), None)
