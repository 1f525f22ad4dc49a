"""The part of `BindCheck` that runs in the worker process."""

from tenon_model.changes import Changes
from tenon_model.pod import PodShape
from tenon_solver.cluster.mirrored import MirroredCluster
from tenon_solver.output.explain import obstacle_on


class BindCheckCluster(MirroredCluster):
    """A copy of the cluster on which bindings are tried and then undone."""

    def refusals(
        self,
        changes: Changes,
        absent: list[tuple[str, PodShape, int]],
        pods: list[tuple[str, PodShape, str]],
    ) -> dict[str, str]:
        """Tries the pods one at a time, and returns why each refused one does not fit.

        `absent` holds the planned pods and slots that the copy counts but kube-scheduler would not.
        They are taken out during the check.
        """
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
