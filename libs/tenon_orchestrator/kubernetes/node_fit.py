"""Checks a pod against the labels and taints that a Node really has.

A plan also counts on labels that a node gains only later, such as a CSI driver's zone. The kubelet
fails a pod for good if it is bound before then.
"""

from tenon_model import labels
from tenon_model.pod import PodRules
from tenon_model.requirement import selects
from tenon_model.taint import Taint, untolerated
from tenon_orchestrator.kubernetes.objects import Node


def accepts(node: Node, rules: PodRules) -> bool:
    """Whether kube-scheduler and the kubelet would accept the pod there, but for Tenon's hold."""
    own = node.metadata.labels | {labels.NODE_NAME: node.key}
    choices = (*rules.node_choices, *rules.volume_choices)
    topology_keys = {each.key for each in rules.spreads} | {each.key for each in rules.affinity}
    taints = (
        Taint(each.key, each.effect, each.value)
        for each in node.spec.taints
        if each.key != labels.UNSCHEDULABLE_TAINT
    )
    return (
        all(any(selects(term, own) for term in choice) for choice in choices)
        and topology_keys <= own.keys()
        and untolerated(taints, rules.tolerations) is None
    )
