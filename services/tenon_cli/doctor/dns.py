"""Finds out whether Tenon could lose the cluster's DNS together with the nodes of a pool."""

from collections.abc import Iterator

from tenon_cli.doctor.cluster import Cluster
from tenon_cli.doctor.findings import Finding, Severity
from tenon_manifests.objects.cluster import Node
from tenon_manifests.objects.pods import Pod
from tenon_model import labels

_WITHOUT_CLUSTER_DNS = {"Default", "None"}


def dns_findings(cluster: Cluster) -> Iterator[Finding]:
    pooled = {
        e.key for e in cluster.of(Node) if e.metadata.labels.get(labels.POOL) in cluster.pools
    }
    placed = [each for each in cluster.of(Pod) if each.spec.node_name]
    exposed = tuple(f"Pod/{each.key}" for each in placed if each.spec.node_name in pooled)
    policies = {
        each.spec.template.spec.dns_policy
        for each in cluster.deployments
        if each.metadata.labels.get("app.kubernetes.io/name") == "tenon"
        and each.metadata.labels.get("app.kubernetes.io/component") != "nats"
    }
    if not exposed or (policies and policies <= _WITHOUT_CLUSTER_DNS):
        return
    is_all = len(exposed) == len(placed)
    severity: Severity = "blocker" if is_all and policies else "warning"
    problem = (
        f"{'all' if is_all else 'some'} of CoreDNS runs on pool nodes, and a Tenon that uses the "
        "cluster's DNS cannot replace them while it is down"
    )
    remedy = "Set the chart's dnsPolicy=Default, or keep CoreDNS off the pools' nodes."
    yield Finding(severity, "dns", exposed, problem, remedy)
