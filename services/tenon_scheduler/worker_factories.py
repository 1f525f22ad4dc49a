"""Creates the objects that run in this service's worker processes.

Each import is inside its function, so that only the worker process loads the solver.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon_scheduler.worker import SchedulingCluster


def scheduling_cluster() -> "SchedulingCluster":
    from tenon_scheduler.worker import SchedulingCluster

    return SchedulingCluster()
