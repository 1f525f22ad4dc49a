"""A cluster that a service keeps current from another process, by sending what has changed."""

from tenon_model.changes import Changes
from tenon_model.snapshot import Setup
from tenon_solver.cluster.state import Cluster


class MirroredCluster:
    """Holds a cluster that starts empty. A service's worker adds its own methods."""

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
