from tenon_model.plan import SolveOptions
from tenon_model.pod import PodGroup, PodShape
from tenon_model.pool import NodePool
from tenon_runtime.worker_pool import WorkerPool
from tenon_scheduler.solving import Solver
from tests.support.views import SHAPE, node_entry, place, view_of

BROKEN = PodGroup(PodShape("default", rules=None, id="broken"), ["default/broken"])
FINE = PodGroup(SHAPE, ["default/a", "default/b"])


async def test_the_worker_follows_the_view_and_outlives_a_pod_that_the_solver_fails_on():
    view = view_of(NodePool("default"), node_entry("n", allocatable={"cpu": 200, "pods": 9000}))
    workers = WorkerPool()
    solver = Solver(view, workers)
    try:
        assert len((await solver.solve([FINE], SolveOptions())).plan.placements) == 2
        assert await solver.solve([FINE, BROKEN], SolveOptions()) is None
        [refused] = (await solver.solve([BROKEN], SolveOptions())).plan.unschedulable
        assert refused.reason == "SolverFailed"
        place(view, "default/other", "n")
        solver.mirror.notice([])
        assert len((await solver.solve([FINE], SolveOptions())).plan.placements) == 1
    finally:
        await workers.close()
