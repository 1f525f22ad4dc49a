"""Resolves the node classes against the AWS account, and probes the permissions that they need."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tenon_cli.doctor.cluster import Cluster
from tenon_cli.doctor.findings import Finding, Severity
from tenon_cloud.aws.permissions import LAUNCH_ACTIONS, Permissions, Probe, unknown
from tenon_cloud.protocol import Cloud, LaunchRefused, Unavailable
from tenon_manifests.node_classes import node_class_of
from tenon_manifests.objects.karpenter import EC2NodeClass
from tenon_model import labels
from tenon_model.launch import Choice, Instance, LaunchRequest
from tenon_model.node_class import NodeClass
from tenon_model.pool import NodePool
from tenon_model.requirement import equalities
from tenon_model.snapshot import Setup
from tenon_runtime.settings import Settings
from tenon_solver.offers.pool_index import PoolIndex, launching_pools
from tenon_state.offerings import Offerings

GRANT = "Check that it names what exists, and grant it as deploy/iam-policy.json does."

_OF_A_CHOICE = (labels.INSTANCE_TYPE, labels.CAPACITY_TYPE, labels.RESERVATION_ID)


async def resolve_classes(cloud: Cloud, cluster: Cluster, settings: Settings) -> Offerings:
    """Returns what the catalog service would log for each class that a pool names."""
    classes = {each.key: node_class_of(each) for each in cluster.of(EC2NodeClass)}
    nodes, offerings = [node for _, _, node in cluster.machines()], Offerings()
    for name in sorted({each.node_class for each in cluster.pools.values()}):
        node_class = classes.get(name) or NodeClass(name)
        offerings.apply(await cloud.offer(settings.cluster, node_class, None, nodes))
    return offerings


def with_control_plane(settings: Settings, offerings: Offerings) -> Settings:
    """Fills in the endpoint and the CA bundle that nodes would get, which may come from EKS."""
    for each in offerings.offered.values():
        if plane := each.status and each.status.control_plane:
            endpoint, bundle = plane.endpoint, plane.certificate_authority
            return replace(settings, cluster_endpoint=endpoint, cluster_ca_bundle=bundle)
    return settings


def class_findings(cluster: Cluster, offerings: Offerings) -> Iterator[Finding]:
    for name, offered in offerings.offered.items():
        about, seen = (f"EC2NodeClass/{name}",), cluster.seen["EC2NodeClass"].get(name)
        if offered.status is None or (seen and seen.refusal):  # A refusal is a finding of its own.
            continue
        for each in (each for each in offered.status.conditions if not each.holds):
            remedy = GRANT if each.reason == "LookupFailed" else "Correct the class."
            yield Finding("blocker", "classes", about, f"it cannot launch: {each.message}", remedy)
        for warning in offered.status.warnings:
            remedy = "Tenon works without it. If a permission is missing, grant it."
            yield Finding("warning", "classes", about, warning, remedy)
        for ignored in offered.status.ignored:
            yield Finding("warning", "classes", about, ignored, "Correct or remove the setting.")


async def launch_findings(
    permissions: Permissions, cluster: Cluster, offerings: Offerings
) -> AsyncIterator[Finding]:
    """Rehearses, for each pool, the launch of its cheapest node of each capacity type."""
    for pool in launching_pools(Setup(tuple(cluster.pools.values()))):
        offered, about = offerings.offered[pool.node_class], (f"NodePool/{pool.name}",)
        node_class, probes = offered.node_class, []
        if node_class.launch.role:
            probes += await permissions.of_profile(node_class)
        if not (offered.status and offered.status.ready):
            probes += unknown(LAUNCH_ACTIONS, f"EC2NodeClass {node_class.name} cannot launch")
        elif not (requests := list(_requests(pool, offerings))):
            problem = "no instance type that its class can launch meets its requirements"
            yield Finding("blocker", "classes", about, problem, "Widen the pool or the class.")
        else:
            profile = node_class.launch.instance_profile or cluster.profile_of(node_class.name)
            try:
                for request in requests:
                    probes += await permissions.of_launch(request, offerings, profile)
            except Unavailable as error:
                probes += unknown(LAUNCH_ACTIONS, str(error))
            except LaunchRefused as error:
                problem = f"a launch fails before it reaches EC2: {error}"
                yield Finding(
                    "blocker", "classes", about, problem, "Correct the pool or the class."
                )
        for finding in _probe_findings(probes):
            yield finding


async def upkeep_findings(
    permissions: Permissions, listed: Sequence[Instance], settings: Settings
) -> list[Finding]:
    """Probes what Tenon does besides launching."""
    instance_id = listed[0].id if listed else None
    probes = [await permissions.of_termination(instance_id)]
    if settings.interruption_queue:
        probes += await permissions.of_queue(settings.interruption_queue)
    chores = await permissions.of_chores(instance_id)
    return [*_probe_findings(probes), *_probe_findings(chores, "warning")]


def _requests(pool: NodePool, offerings: Offerings) -> Iterator[LaunchRequest]:
    index = PoolIndex(Setup((pool,), offerings.catalogs()))
    offers = index.offer_index(index.every).offers
    capacity_types = offers.column(labels.CAPACITY_TYPE).codes
    for cheapest in np.unique(capacity_types, return_index=True)[1].tolist():
        known = offers.labels_of(cheapest)
        # With each of its zones, so that one full subnet does not pass for a broken pool.
        same = {key: known[key] for key in _OF_A_CHOICE if key in known}
        rows = np.flatnonzero(offers.meeting(*equalities(same))).tolist()
        zones = tuple(dict.fromkeys(offers.labels_of(each)[labels.ZONE] for each in rows))
        kind, capacity_type = known[labels.INSTANCE_TYPE], known[labels.CAPACITY_TYPE]
        choice = Choice(kind, capacity_type, zones, known.get(labels.RESERVATION_ID))
        name, taints = f"{pool.name}-doctor", (*pool.taints, *pool.startup_taints)
        yield LaunchRequest("doctor", name, pool.name, pool.node_class, (choice,), known, taints)


def _probe_findings(probes: Iterable[Probe], if_refused: Severity = "blocker") -> Iterator[Finding]:
    for action, outcome, detail in probes:
        if outcome == "refused":
            yield Finding(if_refused, "permissions", (action,), detail, GRANT)
        elif outcome == "unknown":
            remedy = "Compare the role's policy with deploy/iam-policy.json."
            yield Finding("unchecked", "permissions", (action,), detail, remedy)
