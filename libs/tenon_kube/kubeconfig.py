"""How to reach an API server, from a kubeconfig or from a pod's service account."""

import os
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import Struct

from tenon_kube.errors import BadConfig
from tenon_kube.proxies import proxy_from_environment

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

T = TypeVar("T")


class Cluster(Struct, frozen=True, omit_defaults=True, rename="kebab"):
    """A kubeconfig's `cluster`: an API server's address, and how to trust it."""

    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""


class Variable(Struct, frozen=True):
    name: str
    value: str


class Plugin(Struct, frozen=True, rename="camel"):
    """A program that prints credentials, such as `aws eks get-token`."""

    command: str
    api_version: str = "client.authentication.k8s.io/v1"
    args: tuple[str, ...] | None = None
    env: tuple[Variable, ...] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class User(Struct, frozen=True, rename="kebab"):
    """A kubeconfig's `user`: the credentials to present."""

    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    plugin: Plugin | None = msgspec.field(default=None, name="exec")
    acts_as: str = msgspec.field(default="", name="as")
    as_groups: tuple[str, ...] = ()
    auth_provider: dict[str, Any] | None = None
    username: str = ""


class _Context(Struct, frozen=True):
    cluster: str = ""
    user: str = ""


class _Entry(Struct, frozen=True):
    name: str = ""
    cluster: Any = None
    user: Any = None
    context: Any = None


class _File(Struct, frozen=True, rename="kebab"):
    current_context: str | None = None
    clusters: tuple[_Entry, ...] | None = None
    users: tuple[_Entry, ...] | None = None
    contexts: tuple[_Entry, ...] | None = None


@dataclass(frozen=True, repr=False)
class Config:
    """The cluster and the user of one kubeconfig context."""

    cluster: Cluster
    user: User
    folder: Path  # What relative paths start from.

    def proxy(self) -> str | None:
        """Returns the URL of the proxy to go through, if there is one. Raises `BadConfig`."""
        return self.cluster.proxy_url or proxy_from_environment(self.cluster.server) or None

    def tls(self, certificate: bytes = b"", key: bytes = b"") -> ssl.SSLContext:
        """Builds a TLS context with this client certificate or the user's. Raises `BadConfig`."""
        cluster, user = self.cluster, self.user
        try:
            trusted = cluster.certificate_authority_data or self._read(
                cluster.certificate_authority
            )
            context = ssl.create_default_context(cadata=trusted.decode() or None)
            # Many clusters' own authorities lack extensions that the strict check asks for.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if cluster.insecure_skip_tls_verify:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            if not certificate:
                certificate = user.client_certificate_data or self._read(user.client_certificate)
                key = user.client_key_data or self._read(user.client_key)
            if certificate:
                with tempfile.NamedTemporaryFile() as pair:  # `ssl` reads keys only from files.
                    pair.write(certificate + b"\n" + key)
                    pair.flush()
                    context.load_cert_chain(pair.name, password="")
        except (OSError, ValueError) as error:
            raise BadConfig(f"a certificate for {cluster.server} is unusable: {error}") from error
        return context

    def _read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes() if name else b""


def read_kubeconfig(path: str, context: str | None = None) -> Config:
    """Reads the named context, or else the file's current one. Raises `BadConfig`."""
    try:
        content = yaml.load(Path(path).read_bytes(), yaml.CSafeLoader)
        return _chosen(msgspec.convert(content, _File), context, Path(path).resolve().parent)
    except OSError as error:
        raise BadConfig(f"{path}: cannot be read: {error.strerror}") from error
    except yaml.YAMLError as error:  # Its own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise BadConfig(f"{path}{f':{mark.line + 1}' if mark else ''}: is not YAML") from None
    except msgspec.ValidationError as error:
        raise BadConfig(f"{path}: is not a kubeconfig: {error}") from error
    except BadConfig as error:
        raise BadConfig(f"{path}: {error}") from None


def _chosen(file: _File, name: str | None, folder: Path) -> Config:
    if not (name := name or file.current_context):
        raise BadConfig("it has no current-context; name one with --context")
    context = _named(file.contexts, "context", name, _Context)
    cluster = _named(file.clusters, "cluster", context.cluster, Cluster)
    user = _named(file.users, "user", context.user, User) if context.user else User()
    if not cluster.server.startswith(("https://", "http://")):
        raise BadConfig(f"the server of cluster {context.cluster!r} is not an https:// address")
    if cluster.proxy_url and not cluster.proxy_url.startswith(("https://", "http://")):
        raise BadConfig("proxy-url: only HTTP proxies are supported")
    if user.auth_provider or user.username:
        field = "auth-provider" if user.auth_provider else "username"
        raise BadConfig(f"{field} is not supported; use a token, a certificate or an exec plugin")
    return Config(cluster, user, folder)


def _named(entries: tuple[_Entry, ...] | None, noun: str, name: str, struct: type[T]) -> T:
    for entry in entries or ():
        if entry.name == name:
            return msgspec.convert(getattr(entry, noun) or {}, struct)
    known = ", ".join(repr(each.name) for each in entries or ()) or "none"
    raise BadConfig(f"there is no {noun} {name!r}; it has {known}")


def in_cluster(folder: Path = SERVICE_ACCOUNT) -> Config:
    """Returns the configuration of this pod's service account. Raises `BadConfig` outside a pod."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{each}") for each in ("HOST", "PORT"))
    if not (host and port and (folder / "token").exists()):
        raise BadConfig(
            "--in-cluster works only in a pod that has a service account token; "
            "elsewhere, give --kubeconfig"
        )
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Config(Cluster(server, "ca.crt"), User(token_file="token"), folder)
