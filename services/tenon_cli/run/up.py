"""`tenon up`: NATS and the five services on one machine."""

import asyncio
import fcntl
import json
import os
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import aiohttp
import click

from tenon_cli.run.nats_watch import NatsWatch
from tenon_cli.run.service_flags import (
    PORT,
    as_variables,
    check_cloud_is_chosen,
    flag,
    service_flags,
)
from tenon_cli.run.supervisor import Child, supervise
from tenon_cli.terminal import Unusable
from tenon_runtime.clouds import check_cloud
from tenon_runtime.http import cannot_listen
from tenon_runtime.kubernetes import check_kubernetes
from tenon_runtime.logging import configure_logging
from tenon_runtime.settings import SERVICES, Settings, StartRefused, is_loopback

_A_PORT = click.IntRange(1, PORT.max)


@click.command()
@flag(
    "--data-dir", "Where NATS keeps everything.", type=click.Path(path_type=Path), default=".tenon"
)
@flag("--http-port", "Intake's port.", type=_A_PORT)
@flag("--nats-port", "The port of the NATS server that this starts.", type=_A_PORT, default=4222)
@flag("--nats", "Use this NATS server, and start none.", default=None)
@service_flags
def up(data_dir: Path, nats_port: int, nats: str | None, **flags: Any) -> None:
    """Run NATS and the five services, restart any that dies, and stop them all on Ctrl-C.

    Every flag is also a variable: --batch-idle is TENON_BATCH_IDLE.

    \b
    Examples:
      tenon up
      tenon up --data-dir /var/lib/tenon --http-port 8081 --max-price-per-hour 20
      tenon up --kubeconfig ~/.kube/config --mode shadow
    """
    settings = Settings(nats=nats or f"nats://{_address(flags['host'], nats_port)}", **flags)
    try:
        with ExitStack() as stack:
            settings.check()
            check_cloud_is_chosen(settings)
            check_kubernetes(settings)
            check_cloud(settings)
            _check_free(settings.host, settings.http_port, "--http-port")
            first = []
            if nats is None:
                settings = replace(
                    _with_own_credentials(settings), nats_store=str(data_dir.resolve())
                )
                first = [stack.enter_context(_nats_server(settings, data_dir, nats_port))]
            configure_logging(settings, "up")
            services = [_service(name, settings) for name in SERVICES]
            asyncio.run(supervise(first, services, lambda: _announce(settings)))
    except StartRefused as refusal:
        raise Unusable(str(refusal)) from None


def _address(host: str, port: int) -> str:
    """Where this machine reaches a listener that is bound to the host."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _check_free(host: str, port: int, flag_name: str) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        raise StartRefused(cannot_listen(host, port, flag_name, error)) from error


def _with_own_credentials(settings: Settings) -> Settings:
    """Off loopback, protects the embedded NATS with the HTTP token unless it has credentials.

    An open NATS would be a way around that token.
    """
    if any((settings.nats_creds, settings.nats_nkey, settings.nats_ca, settings.nats_cert)):
        raise StartRefused(
            "NATS credentials files, NKeys and TLS need your own server: give --nats"
        )
    if is_loopback(settings.host) or settings.nats_user or settings.nats_token:
        return settings
    return replace(settings, nats_token=settings.token)


@contextmanager
def _nats_server(settings: Settings, data_dir: Path, port: int) -> Iterator[Child]:
    """Configures the embedded NATS, and locks its folder, since two servers would corrupt one
    store.
    """
    program = shutil.which("nats-server")
    if program is None:
        raise StartRefused(
            "nats-server is not on PATH; install it (`apt install nats-server`, "
            "`brew install nats-server`) or name a running one with --nats"
        )
    if settings.nats_replicas > 1:
        raise StartRefused("--nats-replicas needs a NATS cluster of your own: give --nats")
    if port == settings.http_port:
        raise StartRefused("--nats-port and --http-port must differ")
    _check_free(settings.host, port, "--nats-port")
    with ExitStack() as stack:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(
                stack.enter_context((data_dir / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
            config = data_dir / "nats.conf"
            config.touch(mode=0o600)
            config.write_text(_nats_config(settings, data_dir.resolve(), port))
        except BlockingIOError as error:
            raise StartRefused(
                f"another `tenon up` is using {data_dir}; choose another --data-dir"
            ) from error
        except OSError as error:
            raise StartRefused(f"cannot use --data-dir {data_dir}: {error.strerror}") from error
        advice = f"its log is {data_dir / 'nats.log'}"
        watch = NatsWatch(settings.access(), str(data_dir.resolve()))
        # By default Go lets a heap double before it collects, and an idle one stays that large.
        variables = {"GOGC": os.environ.get("GOGC", "50")}
        yield Child("nats-server", [program, "-c", os.fspath(config)], variables, advice, watch)


def _nats_config(settings: Settings, data_dir: Path, port: int) -> str:
    # Streams reserve their largest size, and seldom reach it, so the store's limit is high.
    config: dict[str, Any] = {
        "host": settings.host,
        "port": port,
        "log_file": str(data_dir / "nats.log"),
        "logfile_size_limit": 10 * 2**20,
        "jetstream": {"store_dir": str(data_dir), "max_file_store": 2**40},
    }
    if settings.nats_user:
        config["authorization"] = {"user": settings.nats_user, "password": settings.nats_password}
    elif settings.nats_token:
        config["authorization"] = {"token": settings.nats_token}
    return json.dumps(config, indent=2, ensure_ascii=False)


def _service(name: str, settings: Settings) -> Child:
    if name == "intake":
        own = replace(settings, ready_when="system")
    else:
        own = replace(settings, http_port=0, host="127.0.0.1")
    return Child(name, [sys.executable, "-P", "-m", "tenon_cli", "serve", name], as_variables(own))


async def _announce(settings: Settings) -> None:
    """Returns once the system can place a pod, and says so."""
    url = f"http://{_address(settings.host, settings.http_port)}"
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as session:
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with session.get(f"{url}/readyz") as response:
                    if response.ok:
                        break
            await asyncio.sleep(0.1)
    servers = ", ".join(each.rpartition("@")[2] for each in settings.nats.split(","))
    click.echo(f"Tenon is ready: dashboard and HTTP on {url}, NATS on {servers}. Ctrl-C stops it.")
