"""Creates the objects that run in this service's worker processes.

Each import is inside its function, so that only the worker process loads the solver.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon_disruption.bounding import Bounder
    from tenon_disruption.worker import PlanningCluster


def planning_cluster() -> "PlanningCluster":
    from tenon_disruption.worker import PlanningCluster

    return PlanningCluster()


def bounder() -> "Bounder":
    from tenon_disruption.bounding import Bounder

    return Bounder()
