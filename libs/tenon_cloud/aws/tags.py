"""The tags that mark who owns an AWS resource.

They include Karpenter's tags, on which the conditions of its IAM policy depend.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tenon_cloud.aws.api import Json
from tenon_model import labels
from tenon_model.node_class import NodeClass

NAME = "Name"
CLAIM = "karpenter.sh/nodeclaim"
EKS_CLUSTER = "eks:eks-cluster-name"
TENON_CLUSTER = "tenon.sh/cluster"
CLASS_HASH = labels.CLASS_HASH
RESERVATION = "tenon.sh/capacity-reservation"

MOST_OF_A_CLASS = 41  # EC2 allows 50 tags, and up to 9 are not the node class's.


class Owner(NamedTuple):
    """The cluster that an AWS resource belongs to."""

    cluster_name: str  # EKS's name for the cluster.
    cluster: str  # Tenon's name for the cluster. Several may share one EKS cluster.

    @property
    def owned(self) -> str:
        """The key of the tag that marks a resource as the EKS cluster's."""
        return f"kubernetes.io/cluster/{self.cluster_name}"

    def class_tags(self, node_class: NodeClass) -> dict[str, str]:
        return node_class.launch.tags | {
            self.owned: "owned",
            EKS_CLUSTER: self.cluster_name,
            labels.NODE_CLASS: node_class.name,
        }

    def pool_tags(self, node_class: NodeClass, pool: str) -> dict[str, str]:
        return self.class_tags(node_class) | {labels.POOL: pool, TENON_CLUSTER: self.cluster}


def tag_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def specifications(tags: Mapping[str, str], *resource_types: str) -> list[Json]:
    return [{"ResourceType": each, "Tags": tag_list(tags)} for each in resource_types]


def tags_of(resource: Json) -> dict[str, str]:
    return {each["Key"]: each.get("Value", "") for each in resource.get("Tags", ())}
