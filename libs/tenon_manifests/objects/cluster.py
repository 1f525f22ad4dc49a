"""Node, Namespace, LimitRange, PodDisruptionBudget, PriorityClass and RuntimeClass."""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

from msgspec import field

from tenon_manifests.objects.base import (
    ANYTHING,
    Condition,
    Int32,
    LabelSelector,
    Object,
    Part,
    Quantities,
    Taint,
    Toleration,
)
from tenon_model.labels import Labels


class NodeSpec(Part, frozen=True):
    unread = "configSource externalID podCIDR podCIDRs"

    provider_id: str = field(default="", name="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Part, frozen=True):
    unread = ANYTHING

    capacity: Quantities = {}
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class Namespace(Object, frozen=True):
    unread = "spec status"


class LimitRangeItem(Part, frozen=True):
    type: str = ""
    max: Quantities = {}
    min: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class LimitRangeSpec(Part, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    min_available: Int32 | str | None = None
    max_unavailable: Int32 | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class BudgetStatus(Part, frozen=True):
    unread = ANYTHING

    disruptions_allowed: Int32 | None = None


class PodDisruptionBudget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class PriorityClass(Object, frozen=True):
    unread = "description preemptionPolicy"

    value: Int32 = 0
    global_default: bool = False


class Overhead(Part, frozen=True):
    pod_fixed: Quantities = {}


class RuntimeScheduling(Part, frozen=True):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    unread = "handler"

    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()
