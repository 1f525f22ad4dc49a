"""`tenon apply`: sends manifests to intake as one workload event."""

import sys

import click

from tenon_cli.remote.client import Json, Server, server_options
from tenon_cli.remote.completion import namespace_option
from tenon_cli.remote.manifest_files import as_list, files_option, read_files
from tenon_cli.terminal import note, output_option, print_document
from tenon_manifests.reader import Deletion, ParsedInput
from tenon_model.text import printable


@click.command()
@files_option
@namespace_option("The namespace of objects that name none.")
@output_option
@server_options
def apply(server: Server, paths: tuple[str, ...], namespace: str | None, output: str) -> None:
    """Add objects, or replace them by kind, namespace and name.

    All files go as one event, so their order does not matter. If some object is rejected, the
    others still take effect and the exit status is 1.

    \b
    Examples:
      tenon apply -f pools.yaml -f manifests/
      helm template ./chart | tenon apply -f - -n shop --cluster staging
    """
    if not paths:
        raise click.UsageError("give the manifests with -f PATH")
    parsed, documents = read_files(paths, namespace)
    answer = server.request("POST", ["apply"], as_list(documents))
    for event in parsed.events:
        note(f"Warning: {event.kind} {event.name}: {event.message}")
    if output in ("json", "yaml"):
        print_document(answer, output)
    else:
        _print_outcome(parsed, answer["rejected"])
    if answer["rejected"]:
        sys.exit(1)


def _print_outcome(parsed: ParsedInput, rejected: list[Json]) -> None:
    refused = {(each["kind"], each["name"]) for each in rejected}
    lines = [
        f"{change.kind} {change.key} {'deleted' if isinstance(change, Deletion) else 'applied'}"
        for change in parsed.changes
        if (change.kind, change.key) not in refused
    ]
    if lines:
        click.echo("\n".join(map(printable, lines)))
    for each in rejected:
        note(f"Rejected: {each['kind']} {each['name']}: {each['message']}")
