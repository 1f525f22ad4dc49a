"""The flags that shape an EC2 catalog, for `tenon plan`, `tenon catalog` and the services alike."""

from typing import Any

import click

from tenon_cli.solver_flags import Amount
from tenon_cli.terminal import Command, Unusable
from tenon_model.catalog import DEFAULT_OPTIONS, CatalogOptions

CATALOG_FLAGS: dict[str, dict[str, Any]] = {
    "--price-file": {
        "type": click.Path(exists=True, dir_okay=False, resolve_path=True),
        "help": "On-demand prices by instance type, which replace all others.",
    },
    "--reserved-enis": {
        "type": click.IntRange(0, 100),
        "default": DEFAULT_OPTIONS.reserved_enis,
        "help": "Network interfaces that give pods no address. Custom networking needs 1.",
    },
    "--vm-memory-overhead": {
        "type": Amount(0, 0.5),
        "default": DEFAULT_OPTIONS.vm_memory_overhead,
        "help": "The share of an instance's memory that its kubelet never sees.",
    },
}


def catalog_flags(command: Command) -> Command:
    for name, details in reversed(CATALOG_FLAGS.items()):
        command = click.option(name, show_default=True, **details)(command)
    return command


def take_catalog_options(flags: dict[str, Any], catalog_file: str | None = None) -> CatalogOptions:
    """Removes the catalog flags from a command's arguments, and returns what they ask for."""
    from tenon_manifests.errors import InputError
    from tenon_manifests.price_file import read_price_file

    path = flags.pop("price_file")
    try:
        options = CatalogOptions(
            prices=read_price_file(path) if path else {},
            reserved_enis=flags.pop("reserved_enis"),
            vm_memory_overhead=flags.pop("vm_memory_overhead"),
        )
    except InputError as error:
        raise Unusable(str(error)) from error
    if catalog_file and options != DEFAULT_OPTIONS:
        raise click.UsageError(
            f"a --catalog file is used as it is, so it takes none of {', '.join(CATALOG_FLAGS)}"
        )
    return options
