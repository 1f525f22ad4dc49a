"""The Node conditions that count as unhealthy, and how long each is tolerated before repair."""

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


def health_problem_of(node: Node, now: float) -> HealthProblem | None:
    """Returns the node's problem that is due for repair first, if it has any.

    A node that is still starting has a problem only once the toleration has run out.
    """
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
