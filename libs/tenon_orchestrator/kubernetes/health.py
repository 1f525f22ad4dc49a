"""Which conditions make a Node unhealthy, and how long each is put up with before a repair."""

from datetime import datetime

from tenon_orchestrator.kubernetes.objects import Node
from tenon_state.instances import HealthProblem

_HALF_AN_HOUR = 1800.0
# All but `Ready` come from the EKS node monitoring agent, where that is installed.
_TOLERATED_SECONDS = {
    ("Ready", "False"): _HALF_AN_HOUR,
    ("Ready", "Unknown"): _HALF_AN_HOUR,
    ("AcceleratedHardwareReady", "False"): 600.0,
    ("ContainerRuntimeReady", "False"): _HALF_AN_HOUR,
    ("KernelReady", "False"): _HALF_AN_HOUR,
    ("NetworkingReady", "False"): _HALF_AN_HOUR,
    ("StorageReady", "False"): _HALF_AN_HOUR,
}


def ailment_of(node: Node, now: float) -> HealthProblem | None:
    """The one that is due for repair first. A node that is still starting is not ailing yet."""
    health_problems = [
        HealthProblem(f"its condition {each.type} is {each.status}", since + seconds)
        for each in node.status.conditions
        if (seconds := _TOLERATED_SECONDS.get((each.type, each.status)))
        and (since := _seconds(each.last_transition_time, node))
        and (node.is_initialized or now >= since + seconds)
    ]
    return min(health_problems, key=lambda each: each.repair_at, default=None)


def _seconds(time: str | None, node: Node) -> float | None:
    moment = datetime.fromisoformat(time) if time else node.metadata.creation_timestamp
    return moment.timestamp() if moment else None
