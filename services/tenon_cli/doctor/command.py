"""`tenon doctor`: its flags, and the order of its checks."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from tenon_cli.doctor import account
from tenon_cli.doctor.claims import claim_findings
from tenon_cli.doctor.cluster import Cluster, read_cluster
from tenon_cli.doctor.dns import dns_findings
from tenon_cli.doctor.fields import field_findings
from tenon_cli.doctor.findings import Finding, Report, merged, print_report
from tenon_cli.doctor.karpenter_settings import settings_findings
from tenon_cli.run.service_flags import service_flags
from tenon_cli.terminal import Unusable, output_option, print_document
from tenon_cloud.aws.api import AwsError
from tenon_cloud.aws.permissions import Permissions
from tenon_cloud.aws.tags import Owner
from tenon_cloud.protocol import Cloud
from tenon_kube.errors import KubeError
from tenon_model.launch import Instance
from tenon_runtime.clouds import open_aws, region_of
from tenon_runtime.kubernetes import kube_config
from tenon_runtime.settings import Settings, StartRefused
from tenon_state.offerings import Offerings


@click.command(context_settings={"default_map": {"cloud": "aws"}})
@output_option
@service_flags
def doctor(output: str, **flags: Any) -> None:
    """List what would not work if Tenon took this cluster over from Karpenter.

    It changes nothing in Kubernetes or AWS. Give it the flags or TENON_* variables that the
    services will have, and the credentials of their IAM role. With neither --kubeconfig nor
    --in-cluster, it reads $KUBECONFIG, or ~/.kube/config. It exits with 1 if anything blocks the
    switch.

    \b
    Example:
      tenon doctor --cluster-name shop --region eu-west-1 --interruption-queue shop
    """
    try:
        report = asyncio.run(_examine(_read_only(Settings(**flags))))
    except (StartRefused, KubeError) as error:
        raise Unusable(str(error)) from None
    if output in ("json", "yaml"):
        print_document(msgspec.json.decode(msgspec.json.encode(report)), output)
    else:
        print_report(report, wide=output == "wide")
    sys.exit(1 if report.blocked else 0)


def _read_only(settings: Settings) -> Settings:
    """Returns the settings in shadow mode, whatever mode was given. Raises `StartRefused`."""
    if settings.cloud != "aws":
        raise StartRefused("tenon doctor checks a cluster on AWS, so it needs --cloud aws")
    if not settings.has_kubernetes:
        usual = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        settings = replace(settings, kubeconfig=usual)
    settings.check()
    return replace(settings, mode="shadow", region=region_of(settings))


async def _examine(settings: Settings) -> Report:
    cluster = await read_cluster(kube_config(settings))
    async with AsyncExitStack() as stack:
        cloud = open_aws(settings)
        stack.push_async_callback(cloud.close)
        owner = Owner(settings.cluster_name or "", settings.cluster)
        permissions = Permissions(region_of(settings), owner)
        stack.push_async_callback(permissions.close)
        identity = await _identity(permissions, settings)
        offerings = await account.resolve_classes(cloud, cluster, settings)
        on_aws = await _on_aws(cloud, permissions, cluster, offerings, settings)
    findings = merged(
        [
            *settings_findings(cluster, account.with_control_plane(settings, offerings)),
            *field_findings(cluster),
            *dns_findings(cluster),
            *on_aws,
        ]
    )
    is_blocked = any(each.severity == "blocker" for each in findings)
    pools, claims = len(cluster.seen["NodePool"]), len(cluster.seen["NodeClaim"])
    return Report(is_blocked, identity, pools, claims, findings)


async def _identity(permissions: Permissions, settings: Settings) -> str:
    try:
        return await permissions.identity()
    except AwsError as error:
        if settings.isolated_vpc and not error.definite:  # It may have no endpoint for STS.
            return f"an unknown identity ({error})"
        raise Unusable(f"the AWS credentials cannot be used: {error}") from None


async def _on_aws(
    cloud: Cloud,
    permissions: Permissions,
    cluster: Cluster,
    offerings: Offerings,
    settings: Settings,
) -> list[Finding]:
    findings = list(account.class_findings(cluster, offerings))
    findings += [each async for each in account.launch_findings(permissions, cluster, offerings)]
    listed: list[Instance] = []
    try:
        async with cloud.fleet(settings.cluster, offerings) as fleet:
            listed = await fleet.instances()
    except AwsError as error:
        problem = f"no claim can be checked or adopted: {error}"
        findings.append(Finding("blocker", "permissions", ("Instances",), problem, account.GRANT))
    else:
        findings += claim_findings(
            cluster, listed, offerings.offered, collects_orphans=settings.collect_orphans
        )
    return findings + await account.upkeep_findings(permissions, listed, settings)
