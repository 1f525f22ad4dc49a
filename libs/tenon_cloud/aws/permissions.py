"""Finds out which of the launcher's AWS calls would be refused, without changing anything.

EC2 is asked by dry run, with the very requests that a launch would send. Other services have no
dry run, so only their reads are tried. The catalog's calls are all reads, and need no probe.
"""

from collections.abc import Awaitable, Iterator
from typing import Any, Literal, NamedTuple

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, AwsError, Json, filters
from tenon_cloud.aws.fleet import AwsFleet
from tenon_cloud.aws.profiles import profile_name
from tenon_model.launch import LaunchRequest
from tenon_model.node_class import NodeClass
from tenon_state.offerings import Offerings

Outcome = Literal["allowed", "refused", "unknown"]

LAUNCH_ACTIONS = (
    *("ec2:CreateLaunchTemplate", "ec2:CreateFleet", "ec2:RunInstances"),
    *("ec2:CreateTags", "iam:PassRole"),
)
_PROFILE_ACTIONS = (
    "iam:CreateInstanceProfile",
    "iam:TagInstanceProfile",
    "iam:AddRoleToInstanceProfile",
)
_NO_INSTANCE = "the cluster has no instance to try"
_DENIALS = frozenset({"UnauthorizedOperation", "AccessDenied", "AccessDeniedException"})
_NO_QUEUE = frozenset({"AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist"})
# The fields of a launch template that RunInstances takes in the same form, and that a policy can
# put conditions on.
_SHARED_FIELDS = (
    *("ImageId", "BlockDeviceMappings", "MetadataOptions", "Monitoring", "Placement"),
    "CapacityReservationSpecification",
)


class Probe(NamedTuple):
    """What was learnt of one IAM action. `detail` is AWS's refusal, or why nothing was learnt."""

    action: str
    outcome: Outcome
    detail: str = ""


class _FleetRequested(Exception):
    """Ends a rehearsed launch at its first `CreateFleet` call."""

    def __init__(self, request: Json) -> None:
        self.request = request


class _Rehearsal(Api):
    """A read-only client that keeps the changes which a launch asks for, and sends none."""

    template: Json

    async def call(self, action: str, **request: Any) -> Json:
        if action == "ec2:CreateFleet":
            raise _FleetRequested(request)
        if action == "ec2:CreateLaunchTemplate":
            self.template = request
            return {}
        return await super().call(action, **request)


class Permissions:
    """Probes what the current credentials may do for one cluster."""

    def __init__(self, region: str, owner: tags.Owner) -> None:
        self._api = Api(region, read_only=True)
        self._rehearsal = _Rehearsal(region, read_only=True)
        self._owner = owner

    async def close(self) -> None:
        await self._api.close()
        await self._rehearsal.close()

    async def identity(self) -> str:
        """Returns the ARN of the credentials, which any may ask for. Raises `AwsError`."""
        return str((await self._api.call("sts:GetCallerIdentity"))["Arn"])

    async def of_launch(
        self, request: LaunchRequest, offerings: Offerings, profile: str
    ) -> list[Probe]:
        """Probes the launch of a request. Raises `CloudError` if it cannot even be prepared.

        EC2 checks `iam:PassRole` only for an instance profile that exists. `profile` names one
        that has the node class's role, if any does.
        """
        fleet, api = AwsFleet(self._rehearsal, self._owner, offerings, None), self._api
        try:
            await fleet.launch(await fleet.prepare(request))
        except _FleetRequested as requested:
            call, template = requested.request, self._rehearsal.template
        run = _run_instances(call, template["LaunchTemplateData"], profile)
        probes = [
            await _probe(
                "ec2:CreateLaunchTemplate",
                api.call("ec2:CreateLaunchTemplate", DryRun=True, **template),
            ),
            await _probe("ec2:CreateFleet", api.call("ec2:CreateFleet", DryRun=True, **call)),
            await _probe("ec2:RunInstances", api.call("ec2:RunInstances", DryRun=True, **run)),
        ]
        if not profile:
            probes.append(Probe("iam:PassRole", "unknown", "no instance profile has the role yet"))
        return probes

    async def of_profile(self, node_class: NodeClass) -> list[Probe]:
        """Probes the creation of the instance profile for a class that has a `role`."""
        name = profile_name(self._owner, self._api.region, node_class)
        read = await _probe(
            "iam:GetInstanceProfile",
            self._api.call("iam:GetInstanceProfile", InstanceProfileName=name),
        )
        return [read, *unknown(_PROFILE_ACTIONS, "IAM has no dry run")]

    async def of_termination(self, instance_id: str | None) -> Probe:
        """Needs one of the cluster's instances, because a policy goes by its tags."""
        if instance_id is None:
            return Probe("ec2:TerminateInstances", "unknown", _NO_INSTANCE)
        return await _probe(
            "ec2:TerminateInstances",
            self._api.call("ec2:TerminateInstances", DryRun=True, InstanceIds=[instance_id]),
        )

    async def of_chores(self, instance_id: str | None) -> list[Probe]:
        """Probes the fleet's chores, without which it still launches and terminates."""
        api, name = self._api, tags.tag_list({tags.NAME: "dry-run"})
        status = api.call("ec2:DescribeInstanceStatus", DryRun=True)
        probes = [await _probe("ec2:DescribeInstanceStatus", status), await self._of_cleaning()]
        if instance_id is None:
            return [*probes, Probe("ec2:CreateTags", "unknown", _NO_INSTANCE)]
        naming = api.call("ec2:CreateTags", DryRun=True, Resources=[instance_id], Tags=name)
        return [*probes, await _probe("ec2:CreateTags", naming)]

    async def _of_cleaning(self) -> Probe:
        ours = filters({f"tag:{self._owner.owned}": "owned"})
        try:
            listed = await self._api.all(
                "ec2:DescribeLaunchTemplates", "LaunchTemplates", Filters=ours, MaxResults=200
            )
        except AwsError as error:
            return _failed("ec2:DescribeLaunchTemplates", error)
        if not listed:
            return Probe(
                "ec2:DeleteLaunchTemplate", "unknown", "the cluster has no template to try"
            )
        name = listed[0]["LaunchTemplateName"]
        return await _probe(
            "ec2:DeleteLaunchTemplate",
            self._api.call("ec2:DeleteLaunchTemplate", DryRun=True, LaunchTemplateName=name),
        )

    async def of_queue(self, name: str) -> list[Probe]:
        read = await _probe("sqs:GetQueueUrl", self._api.call("sqs:GetQueueUrl", QueueName=name))
        why = "trying would take messages away from Karpenter"
        return [read, *unknown(("sqs:ReceiveMessage", "sqs:DeleteMessage"), why)]


def unknown(actions: tuple[str, ...], why: str) -> Iterator[Probe]:
    return (Probe(each, "unknown", why) for each in actions)


async def _probe(action: str, call: Awaitable[Json]) -> Probe:
    try:
        await call
    except AwsError as error:
        # AWS gives these answers only to a caller that has the permission.
        if error.code not in ("DryRunOperation", "NoSuchEntity"):
            return _failed(action, error)
    return Probe(action, "allowed")


def _failed(action: str, error: AwsError) -> Probe:
    outcome: Outcome = "refused" if error.code in _DENIALS | _NO_QUEUE else "unknown"
    return Probe(action, outcome, str(error).removeprefix(f"{action}: "))


def _run_instances(fleet: Json, template: Json, profile: str) -> Json:
    """Builds the call that EC2 makes for a fleet, which the fleet's own dry run does not check."""
    override = fleet["LaunchTemplateConfigs"][0]["Overrides"][0]
    tagged = [*fleet["TagSpecifications"], *template["TagSpecifications"]]
    is_spot = "SpotOptions" in fleet
    return {
        **{name: template[name] for name in _SHARED_FIELDS if name in template},
        **({"IamInstanceProfile": {"Name": profile}} if profile else {}),
        **({"InstanceMarketOptions": {"MarketType": "spot"}} if is_spot else {}),
        "InstanceType": override["InstanceType"],
        "NetworkInterfaces": [
            each | {"SubnetId": override["SubnetId"]} for each in template["NetworkInterfaces"]
        ],
        "TagSpecifications": [each for each in tagged if each["ResourceType"] != "fleet"],
        "MinCount": 1,
        "MaxCount": 1,
    }
