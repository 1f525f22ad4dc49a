"""Creates the objects that run in this service's worker processes.

Each import is inside its function, so that only the worker process loads the solver.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon_launcher.kubernetes.bind_check_worker import BindCheckCluster


def bind_check_cluster() -> "BindCheckCluster":
    from tenon_launcher.kubernetes.bind_check_worker import BindCheckCluster

    return BindCheckCluster()
