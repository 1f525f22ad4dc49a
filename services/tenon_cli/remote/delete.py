"""`tenon delete`: removes stored objects, named on the command line or in files."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import click

from tenon_cli.remote import completion
from tenon_cli.remote.client import NotFound, Server, full_kind, server_options
from tenon_cli.remote.manifest_files import files_option, read_files
from tenon_cli.terminal import note, output_option, print_document
from tenon_manifests.errors import suggestion
from tenon_manifests.kinds import KINDS, Kind, find_kind
from tenon_manifests.objects.base import DEFAULT_NAMESPACE
from tenon_model.text import printable


class Target(NamedTuple):
    """An object to delete."""

    kind: str
    key: str  # `namespace/name`, or only the name if the kind has no namespaces.


@click.command()
@click.argument("kind", required=False, shell_complete=completion.kinds())
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=completion.names())
@files_option
@completion.namespace_option("The namespace of objects that name none.  [default: default]")
@click.option("-l", "--selector", help="Every object of the KIND that has these labels.")
@click.option("--ignore-not-found", is_flag=True, help="Succeed though an object is absent.")
@output_option
@server_options
def delete(
    server: Server,
    kind: str | None,
    names: tuple[str, ...],
    paths: tuple[str, ...],
    namespace: str | None,
    selector: str | None,
    ignore_not_found: bool,
    output: str,
) -> None:
    """Delete objects. A workload's pods go with it, and nodes left empty are terminated.

    \b
    Examples:
      tenon delete deployment web
      tenon delete job/render -n batch
      tenon delete deployments -l team=search
      tenon delete -f manifests/
    """
    if bool(kind) == bool(paths):
        raise click.UsageError("give either KIND NAME or -f PATH")
    if selector is not None and (names or not kind or not selector.strip()):
        raise click.UsageError("--selector needs a KIND, no NAME, and at least one label")
    if kind is None:
        targets = _in_files(paths, namespace)
    elif selector:
        targets = _selected(server, _kind(kind), namespace or DEFAULT_NAMESPACE, selector)
    else:
        targets = _named(kind, names, namespace or DEFAULT_NAMESPACE)
    deleted = []
    for target in targets:
        within, _, name = target.key.rpartition("/")
        try:
            deleted.append(
                server.request("DELETE", ["objects", target.kind, name], namespace=within)
            )
        except NotFound as error:
            if not ignore_not_found:
                note(f"Error: {error.message}")
            continue
        if output in ("table", "wide"):
            click.echo(printable(f"{target.kind} {target.key} deleted"))
    if output in ("json", "yaml"):
        print_document({"items": deleted}, output)
    if len(deleted) < len(targets) and not ignore_not_found:
        sys.exit(1)


def _kind(word: str) -> Kind:
    kind = find_kind(full_kind(word))
    if kind is None:
        raise click.UsageError(f"Tenon stores no kind {word!r}{suggestion(word, KINDS)}")
    return kind


def _selected(server: Server, kind: Kind, namespace: str, selector: str) -> list[Target]:
    items = server.get(["objects", kind.name], namespace=namespace, labelSelector=selector)["items"]
    if not items:
        note(f"No stored {kind.name} has those labels.")
    return [Target(kind.name, kind.key(each["metadata"]["name"], namespace)) for each in items]


def _named(word: str, names: Sequence[str], namespace: str) -> list[Target]:
    if "/" in word and not names:
        word, *names = word.split("/", 1)
    kind = _kind(word)
    if not names or not all(name and "/" not in name for name in names):
        raise click.UsageError(f"give each {kind.name}'s name, and its namespace with -n")
    return [Target(kind.name, kind.key(name, namespace)) for name in dict.fromkeys(names)]


def _in_files(paths: Sequence[str], namespace: str | None) -> list[Target]:
    """Lists the objects in files, with those that would be rejected: an earlier version may be
    stored.
    """
    parsed = read_files(paths, namespace).parsed
    targets = [Target(change.kind, change.key) for change in parsed.changes]
    targets += [Target(each.kind, each.name) for each in parsed.rejected if each.kind in KINDS]
    return [target for target in dict.fromkeys(targets) if target.key.rpartition("/")[2]]
