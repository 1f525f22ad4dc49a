"""Kubernetes' scheduling rules, one to a module.

The code that decides a rule also explains a refusal, so the two cannot disagree. There are two
kinds of rule, and either starts as a field of `tenon_model.pod.PodRules` that `tenon_manifests`
fills in.

A *node rule* looks at one node alone: `node_status`, `node_affinity`, `taints` and `volumes`. To
add one, write a module with a `NodeRule` (see `node_rule.py`) and list it in `NODE_RULES` in
`registry.py`. If it restricts DaemonSets too, add it to `LabelIndex.running`, and if it reads
labels that pools make up, to `offers/custom_labels.py`. `resources` gives the same kind of filter,
but depends on the pod's size and on what the plan has placed.

An *inter-pod rule* depends on where other pods are: `host_ports`, `pod_affinity`,
`pod_anti_affinity` and `topology_spread`. To add one, write a module with an `InterPodRule` and a
`RuleCompiler` (see `inter_pod_rule.py`) and list the compiler in `COMPILERS` in `registry.py`. The
draft then enforces the rule. The packer plans for it only as far as the rule's traits describe it,
and the pods that it misplaces are inserted one at a time. If binding other pods can make the rule
pass, also add it to `PodRules.counted_pods` and `PodRules.in_any_order`, so that the services bind
its pods in the planned order.
"""
