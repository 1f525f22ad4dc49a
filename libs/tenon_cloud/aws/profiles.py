"""The instance profile that carries a node class's `role` to its instances."""

from hashlib import sha256

from tenon_cloud.aws.api import Api, AwsError, Json
from tenon_cloud.aws.tags import Owner, tag_list
from tenon_model import labels
from tenon_model.node_class import NodeClass


def profile_name(owner: Owner, region: str, node_class: NodeClass) -> str:
    """A new role gets a new profile, so that running nodes keep theirs until they are replaced."""
    digest = sha256(f"{region}/{node_class.name}/{node_class.launch.role}".encode()).hexdigest()
    return f"{owner.cluster_name}_{digest[:20]}"


async def ensure_profile(api: Api, owner: Owner, node_class: NodeClass) -> str:
    """Creates the profile if need be, and returns its name. It is safe to repeat or to race."""
    name = profile_name(owner, api.region, node_class)
    if api.read_only:
        return name
    profile = await _find(api, name)
    if profile is None:
        tags = owner.class_tags(node_class) | {labels.REGION: api.region}
        try:
            await api.call(
                "iam:CreateInstanceProfile", InstanceProfileName=name, Tags=tag_list(tags)
            )
        except AwsError as error:
            if error.code != "EntityAlreadyExists":
                raise
    if not (profile and profile["Roles"]):
        role = node_class.launch.role.rpartition("/")[2]  # IAM wants the name without its path.
        await api.call("iam:AddRoleToInstanceProfile", InstanceProfileName=name, RoleName=role)
    return name


async def _find(api: Api, name: str) -> Json | None:
    try:
        answer = await api.call("iam:GetInstanceProfile", InstanceProfileName=name)
    except AwsError as error:
        if error.code == "NoSuchEntity":
            return None
        raise
    profile: Json = answer["InstanceProfile"]
    return profile
