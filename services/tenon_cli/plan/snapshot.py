"""`tenon snapshot`: a cluster's scheduling facts, as input for `tenon plan`."""

import sys
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from tenon_cli.plan.live_cluster import live_objects
from tenon_cli.terminal import ascii_json, note, yaml_text
from tenon_manifests.kinds import Manifest
from tenon_manifests.objects.karpenter import EC2NodeClass


@click.command()
@click.option(
    "--kubeconfig",
    metavar="FILE",
    envvar="KUBECONFIG",
    default=lambda: str(Path.home() / ".kube" / "config"),
    help="The cluster to read.  [default: $KUBECONFIG, or ~/.kube/config]",
)
@click.option("--context", metavar="NAME", help="A context other than the current one.")
@click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), default="json", show_default=True
)
def snapshot(kubeconfig: str, context: str | None, output: str) -> None:
    """Print what a cluster's scheduling depends on, as input for `tenon plan -f`.

    It holds names, labels, sizes and rules. It holds no Secret, ConfigMap, image, command,
    environment or user data. It only reads.

    \b
    Example:
      tenon snapshot > cluster.json
      tenon plan -f cluster.json --consolidate
    """
    objects, rejected = live_objects(kubeconfig, context)
    items = [ascii_json(msgspec.json.encode(_without_secrets(each))) for each in objects]
    document = b'{"apiVersion":"v1","kind":"List","items":[\n%b\n]}\n' % b",\n".join(items)
    click.echo(yaml_text(msgspec.json.decode(document)) if output == "yaml" else document, nl=False)
    note(f"saved {len(items):,} objects")
    sys.exit(1 if rejected else 0)


def _without_secrets(manifest: Manifest) -> Manifest:
    if isinstance(manifest, EC2NodeClass):
        return replace(manifest, spec=replace(manifest.spec, user_data="", tags={}))
    return manifest
