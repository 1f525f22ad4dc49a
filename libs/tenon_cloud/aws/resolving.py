"""Resolves a node class into its status: what it selects, and whether it can launch.

A look-up that fails keeps what it last found for the same class. So an outage of AWS neither
stops launches nor makes nodes drift.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from time import time
from typing import TypeVar

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, AwsError
from tenon_cloud.aws.bootstrap.node import BadUserData, NodeSetup
from tenon_cloud.aws.bootstrap.user_data import ignored_settings, user_data
from tenon_cloud.aws.control_plane import GivenCluster, control_plane
from tenon_cloud.aws.images import Images, select_images
from tenon_cloud.aws.profiles import ensure_profile
from tenon_cloud.aws.selectors import (
    select_placement_group,
    select_reservations,
    select_security_groups,
    select_subnets,
)
from tenon_model.class_status import ClassStatus, Condition, ControlPlane, PlacementGroup, Subnet
from tenon_model.node_class import NodeClass

T = TypeVar("T")

_VALID = "ValidationSucceeded"


async def resolve(
    api: Api,
    owner: tags.Owner,
    node_class: NodeClass,
    last: ClassStatus | None,
    given: GivenCluster,
) -> ClassStatus:
    """Looks up what the class selects. `last` is its previous status, if that was ready."""
    if problems := list(refusals(node_class)):
        return ClassStatus(conditions=(Condition(_VALID, False, "Invalid", "; ".join(problems)),))
    terms, known, now = node_class.selectors, last or ClassStatus(), time()
    lookups = _Lookups(has_last=last is not None)
    describing = control_plane(api, owner.cluster_name, given)
    if node_class.ami_family == "Custom" and not any(each.alias for each in terms.images):
        plane = await _if_on_eks(describing, known.control_plane, lookups.warnings)
    elif (plane := await lookups.ask("ClusterReady", describing, known.control_plane)) is None:
        return ClassStatus(conditions=tuple(lookups.conditions))
    subnets = await lookups.ask("SubnetsReady", select_subnets(api, terms.subnets), known.subnets)
    groups = await lookups.ask(
        "SecurityGroupsReady",
        select_security_groups(api, terms.security_groups),
        known.security_groups,
    )
    images = await lookups.ask(
        "AMIsReady",
        select_images(api, terms.images, plane.version if plane else "", known.images, now),
        Images(known.images, known.unavailable_images),
    )
    reservations = await lookups.ask(
        "CapacityReservationsReady", select_reservations(api, node_class, now), known.reservations
    )
    placement_group = None
    if term := terms.placement_group:
        placement_group = await lookups.ask(
            "PlacementGroupReady", select_placement_group(api, term), known.placement_group
        )
        lookups.conditions += _unreachable(placement_group, subnets)
    profile = await lookups.ask(
        "InstanceProfileReady",
        _profile(api, owner, node_class),
        known.instance_profile,
        can_keep=partial(_profile_still_exists, known),
    )
    validity = _user_data_condition(node_class, plane)
    return ClassStatus(
        subnets=subnets,
        security_groups=groups,
        images=images.selected,
        unavailable_images=images.unavailable,
        reservations=reservations,
        placement_group=placement_group,
        instance_profile=profile,
        profile_is_assumed=api.read_only and bool(node_class.launch.role),
        control_plane=plane,
        conditions=(*lookups.conditions, validity),
        warnings=(*lookups.warnings, *images.warnings),
        ignored=ignored_settings(node_class) if validity.holds else (),
    )


def refusals(node_class: NodeClass) -> Iterator[str]:
    """Yields the problems in the class's spec that prevent launches in any account."""
    terms, launch = node_class.selectors, node_class.launch
    if node_class == NodeClass(node_class.name):
        yield f"there is no EC2NodeClass {node_class.name}, or it is empty"
        return
    if node_class.deleting:
        yield "it is being deleted"
    if node_class.ami_family == "AL2" or any(t.alias.startswith("al2@") for t in terms.images):
        yield "the AL2 family is not supported; use AL2023, Bottlerocket or Custom"
    yield from (f"{field} is not supported" for field in node_class.unsupported)
    if node_class.ami_family.startswith("Windows") and node_class.instance_store_policy:
        yield "spec.instanceStorePolicy is not supported on Windows"
    if launch.public_ip and len(node_class.further.interfaces) > 1:
        yield "spec.associatePublicIPAddress cannot be true with several spec.networkInterfaces"
    required = {
        "spec.subnetSelectorTerms": terms.subnets,
        "spec.securityGroupSelectorTerms": terms.security_groups,
        "spec.amiSelectorTerms": terms.images,
        "spec.role or spec.instanceProfile": launch.role or launch.instance_profile,
    }
    yield from (f"{field} is required" for field, value in required.items() if not value)
    if len(launch.tags) > tags.MOST_OF_A_CLASS:
        yield f"spec.tags has {len(launch.tags)} tags, and only {tags.MOST_OF_A_CLASS} fit"
    for key, value in launch.tags.items():
        if key.lower().startswith("aws:") or len(key) > 128 or len(value) > 256:
            yield f"spec.tags: EC2 refuses {key[:128]!r}: it is too long, or starts with aws:"


class _Lookups:
    """Runs AWS look-ups, and collects a status condition for each and warnings for failures."""

    _REQUIRED = (
        ("SubnetsReady", "SubnetsNotFound", "subnetSelectorTerms"),
        ("SecurityGroupsReady", "SecurityGroupsNotFound", "securityGroupSelectorTerms"),
        ("AMIsReady", "AMINotFound", "amiSelectorTerms"),
        ("PlacementGroupReady", "PlacementGroupNotFound", "placementGroupSelector"),
    )

    def __init__(self, *, has_last: bool) -> None:
        self.conditions: list[Condition] = []
        self.warnings: list[str] = []
        self._has_last = has_last

    async def ask(
        self,
        name: str,
        look_up: Awaitable[T],
        last: T,
        can_keep: Callable[[AwsError], bool] = lambda _: True,
    ) -> T:
        condition = Condition(name)
        try:
            value = await look_up
        except AwsError as error:
            value = last
            if self._has_last and can_keep(error):
                self.warnings.append(f"{error}: using the last good answer")
            else:
                condition = Condition(name, False, "LookupFailed", str(error))
        else:
            for needed, reason, field in self._REQUIRED:
                if name == needed and not (value.selected if isinstance(value, Images) else value):
                    condition = Condition(name, False, reason, f"spec.{field} selects nothing")
        self.conditions.append(condition)
        return value


async def _if_on_eks(
    describing: Awaitable[ControlPlane], last: ControlPlane | None, warnings: list[str]
) -> ControlPlane | None:
    """The Custom family can do without EKS, but only EKS says whether the cluster uses IPv6."""
    try:
        return await describing
    except AwsError as error:
        if error.code != "ResourceNotFoundException":
            warnings.append(f"{error}: {'using the last good answer' if last else 'assuming IPv4'}")
        return last


def _unreachable(group: PlacementGroup | None, subnets: Sequence[Subnet]) -> Iterator[Condition]:
    if group and group.zone and all(each.zone != group.zone for each in subnets):
        message = f"placement group {group.id} is in {group.zone}, where no subnet is selected"
        yield Condition("PlacementGroupReachable", False, "SubnetsNotFound", message)


async def _profile(api: Api, owner: tags.Owner, node_class: NodeClass) -> str:
    return node_class.launch.instance_profile or await ensure_profile(api, owner, node_class)


def _profile_still_exists(last: ClassStatus, error: AwsError) -> bool:
    """Any call but the first follows from finding the profile missing or without its role."""
    return not last.profile_is_assumed and str(error).startswith("iam:GetInstanceProfile")


def _user_data_condition(node_class: NodeClass, plane: ControlPlane | None) -> Condition:
    try:
        user_data(NodeSetup(node_class, plane, labels={}, taints=(), max_pods=110))
    except BadUserData as error:
        return Condition(_VALID, False, "InvalidUserData", str(error))
    return Condition(_VALID)
