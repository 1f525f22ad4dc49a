"""`tenon drain`, `tenon pause` and `tenon resume`."""

import click

from tenon_cli.remote import completion
from tenon_cli.remote.client import Json, Server, server_options
from tenon_cli.terminal import output_option, print_document
from tenon_model.text import printable


@click.command()
@click.argument("node", shell_complete=completion.names("nodes"))
@output_option
@server_options
def drain(server: Server, node: str, output: str) -> None:
    """Replace a node: launch room for its pods, evict them, and terminate it.

    Disruption budgets and a pause do not block it. PodDisruptionBudgets and do-not-disrupt pods do,
    until the pool's terminationGracePeriod. It returns at once; `tenon watch` shows the rest.

    \b
    Example:
      tenon drain default-x7k2p
    """
    if not node:
        raise click.UsageError("give the node's name")
    answer = server.request("POST", ["nodes", node, "drain"])
    _say(answer, output, f"node {answer['node']} will be drained; pods to move: {answer['pods']}")


@click.command()
@output_option
@server_options
def pause(server: Server, output: str) -> None:
    """Stop consolidation and the replacement of drifted nodes, until `tenon resume`.

    A move that has evicted nothing is rolled back. Nodes are still launched, and are still
    terminated when they are interrupted, unhealthy, expired or drained, or their pool is deleted.

    \b
    Example:
      tenon pause --cluster staging
    """
    _say(server.request("POST", ["pause"]), output, "voluntary disruption is paused")


@click.command()
@output_option
@server_options
def resume(server: Server, output: str) -> None:
    """Resume consolidation and the replacement of drifted nodes.

    \b
    Example:
      tenon resume --cluster staging
    """
    _say(server.request("POST", ["resume"]), output, "voluntary disruption is resumed")


def _say(answer: Json, output: str, sentence: str) -> None:
    if output in ("json", "yaml"):
        print_document(answer, output)
    else:
        click.echo(printable(sentence))
