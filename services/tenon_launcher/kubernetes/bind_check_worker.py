"""The worker's end of `Vetting`."""

from tenon_model.changes import Changes
from tenon_model.pod import PodShape
from tenon_solver.cluster.mirrored import MirroredCluster
from tenon_solver.output.explain import obstacle_on


class BindCheckCluster(MirroredCluster):
    def refusals(
        self,
        changes: Changes,
        absent: list[tuple[str, PodShape, int]],
        pods: list[tuple[str, PodShape, str]],
    ) -> dict[str, str]:
        """Binds the pods one at a time, with those that are only planned taken out meanwhile."""
        self.update(changes)
        cluster, refused = self.cluster, {}
        with cluster.temporarily():
            for node, shape, count in absent:
                cluster.remove_pods(node, shape, count)
            for pod, shape, node in pods:
                if obstacle := obstacle_on(cluster, shape, node):
                    refused[pod] = obstacle.message
                else:
                    cluster.add_pods(node, shape)
        return refused
