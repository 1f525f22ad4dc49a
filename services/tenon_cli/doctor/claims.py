"""Says what Tenon would do with each NodeClaim, by the launcher's own rules of adoption."""

from collections.abc import Iterator, Mapping, Sequence
from time import time

from tenon_cli.doctor.cluster import Cluster
from tenon_cli.doctor.findings import Finding
from tenon_launcher.kubernetes import adoption_rules as rules
from tenon_launcher.launch_requests import OverlaidCatalog
from tenon_manifests.objects.base import status_of
from tenon_manifests.objects.karpenter import NodeClaim
from tenon_model import labels
from tenon_model.launch import Instance
from tenon_model.node import Node
from tenon_model.pool import NodePool
from tenon_policy.drift import ClassFacts, drift
from tenon_state.offerings import Offered

_WAIT = "Stop Karpenter at a moment when no claim is in flight."


def claim_findings(
    cluster: Cluster,
    listed: Sequence[Instance],
    offered: Mapping[str, Offered],
    *,
    collects_orphans: bool,
) -> Iterator[Finding]:
    found = rules.instances_of(cluster.of(NodeClaim), listed)
    catalogs = {name: OverlaidCatalog(each.catalog, ()) for name, each in offered.items()}
    for claim, node, model in cluster.machines():
        about, instance = (f"NodeClaim/{claim.key}",), found.get(claim.key)
        is_ready = node is not None and status_of(node.status.conditions, "Ready") == "True"
        if not rules.is_of_a_pool(claim):
            problem = "it belongs to no pool of Tenon's, so Tenon would leave it alone"
            remedy = "Unless EKS Auto Mode runs it, delete it while Karpenter still runs."
            yield Finding("warning", "claims", about, problem, remedy)
        elif claim.is_deleting:
            problem = "it is being deleted, and Tenon would finish that"
            yield Finding("warning", "claims", about, problem, _WAIT)
        elif instance:
            if status_of(claim.status.conditions, "Initialized") != "True":
                problem = "its node is still starting, and Tenon would see it through"
                yield Finding("warning", "claims", about, problem, _WAIT)
            if pool := cluster.pools.get(claim.metadata.labels[labels.POOL]):
                of_class = offered[pool.node_class], catalogs[pool.node_class]
                yield from _drift_findings(claim, model, instance, pool, *of_class)
        elif rules.is_unlisted(claim, "aws", has_ready_node=is_ready):
            problem = "EC2 does not list its instance as this cluster's, so it would not be adopted"
            remedy = "Check the account, --region and --cluster-name, and the instance's tags."
            yield Finding("blocker", "claims", about, problem, remedy)
        else:
            problem = "it has no instance, so Tenon would wait up to two minutes and then delete it"
            yield Finding("warning", "claims", about, problem, _WAIT)
    claimed = {each.id for each in found.values()}
    if orphans := tuple(f"Instance/{each.id}" for each in listed if each.id not in claimed):
        problem = (
            "it has this cluster's tags and no NodeClaim, so Tenon would report it as Orphaned"
        )
        if collects_orphans:
            problem += ", and may terminate it unless it has a Node"
        remedy = "Let Karpenter collect it, or terminate it if nobody needs it."
        yield Finding("warning", "claims", orphans, problem, remedy)


def _drift_findings(
    claim: NodeClaim,
    node: Node,
    instance: Instance,
    pool: NodePool,
    offered: Offered,
    catalog: OverlaidCatalog,
) -> Iterator[Finding]:
    launch = rules.adopted(claim, node, instance, pool, offered, catalog, time())
    assert launch.node is not None
    if why := drift(
        launch.node, pool, ClassFacts(launch.origin, offered.node_class, offered.status)
    ):
        problem = f"it would be replaced for drift, because {why}"
        remedy = (
            "Let Karpenter finish replacing it, or start Tenon paused."
            if node.drifted
            else "Make its pool and class select what it has, or start Tenon paused."
        )
        yield Finding("warning", "drift", (f"NodeClaim/{claim.key}",), problem, remedy)
