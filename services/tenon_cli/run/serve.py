"""`tenon serve`: one of the five services."""

from importlib import import_module
from typing import Any

import click

from tenon_cli.run.service_flags import PORT, check_cloud_is_chosen, flag, service_flags
from tenon_cli.terminal import Unusable
from tenon_runtime.process import run_service
from tenon_runtime.settings import SERVICES, Settings, StartRefused


@click.command()
@click.argument("service", type=click.Choice(SERVICES))
@flag("--nats", "The NATS server, or several with commas between them.")
@flag(
    "--http-port",
    "[default: 8080 for intake, any free port for the others]",
    type=PORT,
    default=None,
)
@flag(
    "--ready-when",
    "Whether intake's /readyz also waits for the other four services.",
    type=click.Choice(["service", "system"]),
)
@flag("--nats-store", "Set by `tenon up`, so that /readyz can name a full disk.", hidden=True)
@service_flags
def serve(service: str, http_port: int | None, **flags: Any) -> None:
    """Run one service. All of its state is in NATS, and any number of replicas may run.

    Every flag is also a variable: --batch-idle is TENON_BATCH_IDLE.

    \b
    Example:
      tenon serve scheduler --nats nats://127.0.0.1:4222
    """
    if http_port is None:
        http_port = Settings().http_port if service == "intake" else 0
    kind = getattr(import_module(f"tenon_{service}.service"), f"{service.title()}Service")
    try:
        settings = Settings(http_port=http_port, **flags)
        check_cloud_is_chosen(settings)
        run_service(kind, settings)
    except StartRefused as refusal:
        raise Unusable(str(refusal)) from None
