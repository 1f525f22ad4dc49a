"""What differs between a Kubernetes cluster and a cluster that is fed over the bus.

On the bus there is no API server, so Tenon itself plays the workload controllers, kube-scheduler
and the kubelets. Code that depends on one of these differences asks `View.capabilities` for it.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a cluster does by itself, without Tenon."""

    owns_objects: bool
    """The cluster stores every object, pods and nodes included. The `objects` log is a copy of
    that store, and can be stale."""

    shares_nodes: bool
    """Another autoscaler may manage the nodes. Tenon acts only after it has taken over, and it can
    adopt a node or hand one back."""

    reports_nodes: bool
    """Each launched instance registers a Node, whose labels, taints and capacity replace those
    that its claim predicted."""

    binds_pods: bool
    """The cluster has a scheduler of its own, which may bind a pod to a node that Tenon did not
    plan it on. A pod's `spec.nodeName` then reports a binding, and does not request one."""

    recreates_pods: bool
    """An eviction deletes the pod. It stays on its node while it terminates, and its controller
    creates another. Without this, the same pod leaves at once and is scheduled again."""

    enforces_pdbs: bool
    """The cluster keeps the status of each PodDisruptionBudget current, and refuses an eviction
    that would violate one."""


BUS = Capabilities(
    owns_objects=False,
    shares_nodes=False,
    reports_nodes=False,
    binds_pods=False,
    recreates_pods=False,
    enforces_pdbs=False,
)

KUBERNETES = Capabilities(
    owns_objects=True,
    shares_nodes=True,
    reports_nodes=True,
    binds_pods=True,
    recreates_pods=True,
    enforces_pdbs=True,
)
