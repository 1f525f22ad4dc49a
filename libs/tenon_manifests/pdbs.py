"""Converts a PodDisruptionBudget to the model's `PodBudget`."""

from tenon_manifests.objects.cluster import PodDisruptionBudget
from tenon_manifests.selectors import selector_of
from tenon_model.pod import PodBudget, PodSet


def pod_budget_of(budget: PodDisruptionBudget) -> PodBudget:
    spec = budget.spec
    return PodBudget(
        name=budget.key,
        pods=PodSet(selector_of(spec.selector), (budget.metadata.namespace,)),
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
        allowed=budget.status.disruptions_allowed,
        always_evicts_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
    )
