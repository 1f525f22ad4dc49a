"""An empty node of a capacity reservation is paid for already, so pods get time to move to it."""

from tenon_model import labels
from tenon_model.messages import timestamp
from tenon_model.node import Node
from tenon_policy.facts import Blocker

FILLING_SECONDS = 600.0


def is_reserved(node: Node) -> bool:
    return node.labels.get(labels.CAPACITY_TYPE) == labels.RESERVED


def kept_for_filling(consolidatable_at: float, now: float) -> Blocker | None:
    """What keeps an empty reserved node while there are pods on nodes that cost money."""
    if now >= (until := consolidatable_at + FILLING_SECONDS):
        return None
    message = f"it is reserved, and is kept for other nodes' pods until {timestamp(until)}"
    return Blocker("Reserved", message, until)
