"""Checks a pod against the labels and taints that a Node really has.

A plan also counts on labels that a node gains only later, such as a CSI driver's zone. The kubelet
fails a pod for good if it is bound before then.
"""

from tenon_model import labels
from tenon_model.pod import PodRules
from tenon_model.taint import Taint
from tenon_orchestrator.kubernetes.objects import Node
from tenon_policy.node_fit import refusal_by


def accepts(node: Node, rules: PodRules) -> bool:
    """Whether kube-scheduler and the kubelet would accept the pod there, but for Tenon's hold."""
    own = node.metadata.labels | {labels.NODE_NAME: node.key}
    taints = (
        Taint(each.key, each.effect, each.value)
        for each in node.spec.taints
        if each.key != labels.UNSCHEDULABLE_TAINT
    )
    return refusal_by(own, taints, rules) is None
