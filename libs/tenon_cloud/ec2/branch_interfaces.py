"""How many pods with their own security groups an instance type can run.

Each such pod takes a branch network interface. No API reports the limit, so this is a rule that
follows the limits which AWS's VPC resource controller publishes. Where the two differ, the rule
gives fewer, because a pod cannot start on a node that lacks the interface planned for it.
"""

from tenon_cloud.ec2.specs import InstanceSpec

# From this many vCPUs up, a type has this many interfaces, ordinary and branch together.
_USUAL = {1: 6, 2: 12, 4: 22, 8: 42, 16: 62, 64: 122}
_RECENT = _USUAL | {32: 92, 48: 122}
_FIRST_RECENT_GENERATION = {"c": 6, "m": 6, "r": 6, "g": 5, "gr": 5}  # By category, on amd64.
_FLEX = {1: 6, 4: 12, 8: 22, 16: 42, 32: 62, 48: 122}
_UNSUPPORTED_CATEGORIES = ("t", "hpc")
# The branch interfaces of the types, or whole families, that have fewer than their size suggests.
_FEWER = {
    "g4ad": 6,
    "g5.xlarge": 4,
    "g5.2xlarge": 17,
    "g5.4xlarge": 34,
    "trn1.2xlarge": 17,
    "i3en.large": 5,
    "i3en.xlarge": 12,
    "i3en.2xlarge": 28,
    "i4i.large": 0,
    "i4i.xlarge": 6,
    "i4i.2xlarge": 26,
    "i4i.4xlarge": 52,
    "i4i.24xlarge": 105,
    "i7ie.2xlarge": 27,
    "i7ie.3xlarge": 27,
    "x2iedn.xlarge": 11,
    "x2iedn.2xlarge": 27,
    "u-3tb1": 6,
    "u-6tb1": 0,
    "trn2": 0,
}


def branch_interfaces(spec: InstanceSpec) -> int:
    if spec.hypervisor == "xen" or spec.category in _UNSUPPORTED_CATEGORIES:
        return 0
    if (fewer := _FEWER.get(spec.name, _FEWER.get(spec.family))) is not None:
        return fewer
    steps = _steps(spec)
    together = max([count for vcpus, count in steps.items() if vcpus <= spec.vcpus])
    return max(0, together - spec.interfaces - sum(spec.other_cards))


def _steps(spec: InstanceSpec) -> dict[int, int]:
    if spec.family.endswith("-flex"):
        return _FLEX
    first_recent = _FIRST_RECENT_GENERATION.get(spec.category)
    is_recent = first_recent and spec.generation >= first_recent and spec.arch == "amd64"
    return _RECENT if is_recent else _USUAL
