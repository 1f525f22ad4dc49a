"""Creates the objects that run in this service's worker processes.

Each import is inside its function, so that only the worker process loads the solver.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenon_intake.what_if.planning import WhatIfPlanner


def what_if_planner() -> "WhatIfPlanner":
    from tenon_intake.what_if.planning import WhatIfPlanner

    return WhatIfPlanner()
