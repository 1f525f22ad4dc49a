"""Keeps a client's identity current: tokens in files rotate, and those from plugins expire."""

import asyncio
import math
import os
import ssl
import sys
from contextlib import suppress
from datetime import datetime
from time import time
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tenon_kube.errors import BadConfig
from tenon_kube.kubeconfig import Config, Plugin

REREAD_SECONDS = 60.0
_EXPIRY_MARGIN_SECONDS = 60.0
_PLUGIN_SECONDS = 180.0  # Long enough for a person to sign in.


class Identity(NamedTuple):
    """The token and TLS context to send requests with, and when they must be renewed."""

    token: str
    tls: ssl.SSLContext
    good_until: float


class _Issued(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Struct):
    status: _Issued


class Credentials:
    """Supplies the current `Identity`, from the kubeconfig, a token file or an exec plugin."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tls = config.tls()
        self._identity: Identity | None = None
        self._lock = asyncio.Lock()

    async def current(self) -> Identity:
        """Returns the identity, renewing it first if it has expired. Raises `BadConfig`."""
        async with self._lock:
            if self._identity is None or time() >= self._identity.good_until:
                self._identity = await self._fresh()
            return self._identity

    def refused(self, identity: Identity) -> None:
        """Discards an identity that got a 401. It is renewed once, however many requests failed."""
        if self._identity is identity:
            self._identity = None

    async def _fresh(self) -> Identity:
        user = self._config.user
        if user.token_file:
            return Identity(self._token_in(user.token_file), self._tls, time() + REREAD_SECONDS)
        if user.token or user.plugin is None:
            return Identity(user.token.strip(), self._tls, math.inf)
        issued, tls, good_until = await self._issued(user.plugin), self._tls, math.inf
        if certificate := issued.client_certificate_data:
            tls = self._config.tls(certificate.encode(), issued.client_key_data.encode())
        if issued.expiration_timestamp:
            life = issued.expiration_timestamp.timestamp() - time()
            good_until = time() + max(life / 2, life - _EXPIRY_MARGIN_SECONDS)
        return Identity(issued.token, tls, good_until)

    def _token_in(self, name: str) -> str:
        path = self._config.folder / name
        try:
            return path.read_text(errors="replace").strip()
        except OSError as error:
            raise BadConfig(f"the token file {path} cannot be read: {error.strerror}") from error

    async def _issued(self, plugin: Plugin) -> _Issued:
        name = f"the credential plugin {plugin.command}"
        try:
            status, stdout, stderr = await self._run(plugin)
        except TimeoutError:
            raise BadConfig(f"{name} did not finish in {_PLUGIN_SECONDS:g} seconds") from None
        except OSError as error:
            hint = " ".join(plugin.install_hint.split())
            raise BadConfig(f"{name} cannot be run: {error.strerror}. {hint}".strip()) from error
        if status:
            detail = " ".join(stderr.decode(errors="replace").split())[-500:]
            raise BadConfig(f"{name} failed with status {status}: {detail or 'see above'}")
        try:
            return msgspec.json.decode(stdout, type=_ExecCredential).status
        except msgspec.DecodeError as error:
            raise BadConfig(f"{name} did not print an ExecCredential: {error}") from error

    async def _run(self, plugin: Plugin) -> tuple[int, bytes, bytes]:
        """Runs the plugin, on the terminal if there is one, so that it can prompt its user."""
        is_interactive = plugin.interactive_mode != "Never" and bool(
            sys.stdin and sys.stdin.isatty()
        )
        spec: dict[str, object] = {"interactive": is_interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = self._config.cluster
        exec_info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
        variables = {each.name: each.value for each in plugin.env or ()}
        variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(exec_info).decode()
        process = await asyncio.create_subprocess_exec(
            self._config.folder / plugin.command if os.sep in plugin.command else plugin.command,
            *plugin.args or (),
            stdin=sys.stdin if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if is_interactive else asyncio.subprocess.PIPE,
            env=os.environ | variables,
        )
        assert process.stdout is not None
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                return await asyncio.gather(
                    process.wait(), process.stdout.read(), _relayed(process.stderr)
                )
        finally:
            with suppress(ProcessLookupError):
                process.kill()


async def _relayed(stream: asyncio.StreamReader | None) -> bytes:
    """Copies a plugin's standard error to Tenon's as it comes, and returns all of it."""
    said = b""
    while stream and (chunk := await stream.read(4096)):
        said += chunk
        print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)
    return said
