"""Sets each instance's `Name` tag to the name of its Node, as Karpenter does."""

from tenon_cloud.aws import tags
from tenon_cloud.aws.api import Api, Json
from tenon_cloud.protocol import NodeNames

_MOST_AT_A_TIME = 30  # Tagging draws on the same allowance as launching.


class InstanceNames:
    """Renames instances that still bear their claim's name, or none. A class's own `Name` stays."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._unnamed: set[str] = set()

    def observe(self, listed: list[Json]) -> None:
        tagged = ((each["InstanceId"], tags.tags_of(each)) for each in listed)
        self._unnamed = {
            name for name, own in tagged if own.get(tags.NAME) in (None, own.get(tags.CLAIM))
        }

    async def rename(self, node_names: NodeNames) -> None:
        names = node_names()
        for instance_id in sorted(self._unnamed & names.keys())[:_MOST_AT_A_TIME]:
            name = tags.tag_list({tags.NAME: names[instance_id]})
            await self._api.call("ec2:CreateTags", Resources=[instance_id], Tags=name)
            self._unnamed.discard(instance_id)
