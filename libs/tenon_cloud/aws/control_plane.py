"""Finds what a new node must know of its cluster in order to join."""

from typing import NamedTuple

from tenon_cloud.aws.api import Api, AwsError
from tenon_model.class_status import ControlPlane


class GivenCluster(NamedTuple):
    """What the operator gives in place of EKS's own answer."""

    endpoint: str | None = None
    certificate_authority: str | None = None  # In base64.


async def control_plane(api: Api, name: str, given: GivenCluster) -> ControlPlane:
    cluster = (await api.call("eks:DescribeCluster", name=name))["cluster"]
    network = cluster.get("kubernetesNetworkConfig", {})
    authority = given.certificate_authority or cluster.get("certificateAuthority", {}).get("data")
    plane = ControlPlane(
        name=name,
        endpoint=given.endpoint or cluster.get("endpoint", ""),
        certificate_authority="".join((authority or "").split()),
        service_cidr=network.get("serviceIpv6Cidr") or network.get("serviceIpv4Cidr", ""),
        version=cluster.get("version", ""),
    )
    if not (plane.endpoint and plane.certificate_authority and plane.service_cidr):
        message = f"{name} has no endpoint, certificate or service range yet"
        raise AwsError("eks:DescribeCluster", "ClusterNotActive", message, definite=False)
    return plane
