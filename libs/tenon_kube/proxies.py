"""Chooses the proxy for an API server from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

The rules are kubectl's. Python's own do not read address ranges, which clusters rely on.
"""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL

from tenon_kube.errors import BadConfig

_NEVER_PROXIED = ("localhost", "127.0.0.0/8", "::1")


def proxy_from_environment(server: str) -> str:
    """Returns the proxy's URL, or "" for a direct connection. Raises `BadConfig`."""
    name = f"{server.partition(':')[0].upper()}_PROXY"
    if not (proxy := _variable(name)):
        return ""
    try:
        url = URL(server)
    except ValueError as error:
        raise BadConfig(f"{server} is not an address: {error}") from error
    exemptions = (*_NEVER_PROXIED, *_variable("NO_PROXY").lower().replace(",", " ").split())
    if any(_exempts(each, url.host or "", url.port) for each in exemptions):
        return ""
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith(("https://", "http://")):
        raise BadConfig(f"{name}: only HTTP proxies are supported")
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of `NO_PROXY` covers the host. A domain covers its subdomains too."""
    entry = entry.removesuffix(f":{port}").strip("[]")
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    domain = entry.removeprefix("*")
    return entry in ("*", host) or host.endswith(domain if domain[:1] == "." else f".{domain}")
