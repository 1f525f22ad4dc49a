"""`tenon completion`, and the words that it offers. Names come from the running Tenon."""

from collections.abc import Callable, Iterable
from functools import wraps

import click
from click.shell_completion import get_completion_class

from tenon_cli.remote.client import Server, full_kind
from tenon_cli.terminal import Command, Failure

Completer = Callable[[click.Context, click.Parameter, str], list[str]]

_TIMEOUT_SECONDS = 2
_MOST_WORDS = 1000


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags, kinds and names in a shell.

    \b
    Examples:
      source <(tenon completion bash)     # in ~/.bashrc; it needs bash 4.4
      source <(tenon completion zsh)      # in ~/.zshrc, after compinit
      tenon completion fish > ~/.config/fish/completions/tenon.fish
    """
    dialect = get_completion_class(shell)
    assert dialect is not None
    click.echo(dialect(context.find_root().command, {}, "tenon", "_TENON_COMPLETE").source())


def _completer(words: Callable[[click.Context], Iterable[str]]) -> Completer:
    """Wraps a source of words for click.

    If the server is down or slow it offers none, and prints no error.
    """

    @wraps(words)
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            fitting = {word for word in words(context) if word.startswith(typed)}
        except Failure:
            return []
        return sorted(filter(str.isprintable, fitting))[:_MOST_WORDS]

    return complete


def kinds(*others: str) -> Completer:
    def words(_: click.Context) -> list[str]:
        from tenon_manifests.kinds import KINDS

        return [*others, *(kind.plural for kind in KINDS.values())]

    return _completer(words)


def names(kind: str | None = None) -> Completer:
    """Completes the names of that kind, or of the kind that the command line has so far."""

    def words(context: click.Context) -> list[str]:
        wanted = full_kind(kind or context.params.get("kind") or "")
        items = _server(context).items(wanted, context.params.get("namespace"))
        if wanted == "pods":
            return [each["pod"].partition("/")[2] for each in items]
        return [each["node"] if wanted == "nodes" else each["metadata"]["name"] for each in items]

    return _completer(words)


@_completer
def _namespaces(context: click.Context) -> list[str]:
    return [each["pod"].partition("/")[0] for each in _server(context).items("pods")]


def namespace_option(
    meaning: str = "Which namespace.", default: str | None = None
) -> Callable[[Command], Command]:
    return click.option(
        "-n",
        "--namespace",
        default=default,
        show_default=True,
        metavar="NAME",
        shell_complete=_namespaces,
        help=meaning,
    )


def _server(context: click.Context) -> Server:
    given = context.params
    if not (given.get("server") and given.get("cluster")):
        raise Failure("--server or --cluster is unusable")
    return Server(given["server"], given["cluster"], given.get("token"), _TIMEOUT_SECONDS)
