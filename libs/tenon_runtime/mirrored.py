"""The worker's end of a `Mirror`: a solver's cluster that is kept current by changes alone.

Only worker processes import this, so that no service loads the solver into its own.
"""

from collections.abc import Sequence

from tenon_model.node import Node
from tenon_model.plan import Plan, SolveOptions
from tenon_model.pod import PodGroup, PodShape
from tenon_model.snapshot import Setup
from tenon_solver.cluster.state import Cluster
from tenon_solver.output.explain import obstacle_on
from tenon_solver.solve import solve
from tenon_state.mirror import Changes


class MirroredCluster:
    def __init__(self) -> None:
        self.cluster = Cluster(Setup())

    def update(self, changes: Changes) -> None:
        cluster = self.cluster
        if changes.setup is not None:
            cluster.configure(changes.setup)
        if changes.restrictions is not None:
            cluster.restrict(*changes.restrictions)
        for name in changes.dropped:
            cluster.drop_node(name)
        for node in changes.nodes:
            cluster.put_node(node)
        for name, shape, gained, terminating in changes.pods:
            change = cluster.add_pods if gained > 0 else cluster.remove_pods
            change(name, shape, abs(gained), terminating)

    def solve(self, pending: Sequence[PodGroup], options: SolveOptions) -> Plan:
        return solve(self.cluster, pending, options)

    def misfits(
        self, planned: Node, real: Node, late: list[tuple[str, PodShape]]
    ) -> dict[str, str]:
        """Why each of these pods, of those on the planned node, cannot stay on the real one."""
        cluster, name = self.cluster, real.name
        for _, shape in late:
            cluster.remove_pods(name, shape)
        cluster.put_node(real)
        refused: dict[str, str] = {}
        for pod, shape in late:
            if obstacle := obstacle_on(cluster, shape, name):
                refused[pod] = obstacle.message
            else:
                cluster.add_pods(name, shape)
        cluster.put_node(planned)
        for pod, shape in late:
            if pod in refused:
                cluster.add_pods(name, shape)
        return refused
