"""`HTTPS_PROXY` and `NO_PROXY`, as kubectl reads them."""

import ssl
from base64 import b64encode

import pytest

from tenon_kube.client import Client
from tenon_kube.errors import BadConfig, Unreachable
from tenon_kube.kubeconfig import Cluster, Config, User
from tenon_kube.proxies import proxy_from_environment
from tests.libs.kube.servers import serving
from tests.libs.kube.test_credentials import certificate_and_key, echo
from tests.support.relay import Relay


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_direct"),
    [
        ("https://api.example.test", "", False),
        ("https://api.example.test", "*", True),
        ("https://api.example.test", "other.test, Example.test", True),
        ("https://api.example.test", "*.example.test", True),
        ("https://api.example.test", "ample.test", False),
        ("https://example.test", ".example.test", False),
        ("https://example.test", "example.test:443", True),
        ("https://example.test:6443", "example.test:443", False),
        ("https://192.0.2.1", "192.0.2.0/24", True),
        ("https://192.0.2.1", "192.0.2.128/25,::/0", False),
        ("https://[2001:db8::1]:443", "2001:db8::/32", True),
        ("https://127.0.0.1:6443", "", True),
        ("http://api.example.test", "", True),
    ],
)
def test_which_servers_are_reached_directly(monkeypatch, server, no_proxy, is_direct):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_from_environment(server) == ("" if is_direct else "http://127.0.0.1:3128")


def test_a_socks_proxy_is_refused(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(BadConfig, match="HTTPS_PROXY: only HTTP proxies"):
        proxy_from_environment("https://api.example.test")


class Tunnel(Relay):
    """Answers CONNECT, and leads to its own target whatever was asked for."""

    answer = b"200 OK"

    async def join(self, reader, writer):
        self.request = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 " + self.answer + b"\r\n\r\n")
        await super().join(reader, writer)


async def test_requests_go_through_the_proxy_whose_password_no_error_shows(tmp_path, monkeypatch):
    (tmp_path / "pair").write_bytes(b"".join(certificate_and_key("server")))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair")
    cluster = Cluster("https://api.example.test", insecure_skip_tls_verify=True)
    config = Config(cluster, User(token="mine"), tmp_path)
    async with serving(echo, tls) as url, Tunnel(int(url.rpartition(":")[2])) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{proxy.port}")
        async with Client(config) as client:
            assert await client.get("/") == b"mine"
        assert proxy.request.startswith(b"CONNECT api.example.test:443 ")
        assert b64encode(b"me:hunter2") in proxy.request
        proxy.answer = b"403 Forbidden"
        async with Client(config) as client:
            with pytest.raises(Unreachable, match="403") as refusal:
                await client.get("/")
        assert "hunter2" not in str(refusal.value)
