"""Kubeconfigs, tokens, certificates and credential plugins."""

import asyncio
import base64
import json
import os
import ssl
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tenon_kube import credentials
from tenon_kube.client import Client
from tenon_kube.errors import ApiError, BadConfig, Unreachable
from tenon_kube.kubeconfig import Plugin, User, Variable, in_cluster, read_kubeconfig
from tests.libs.kube.servers import client_of, refusal, serving
from tests.libs.kube.test_client import until

PLUGIN = """
import json, os, pathlib
runs = pathlib.Path(os.environ["RUNS"])
runs.write_text(runs.read_text() + "x" if runs.exists() else "x")
assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"] == {"interactive": False}
print(json.dumps({"status": {"token": runs.read_text(), "expirationTimestamp": os.environ["END"]}}))
"""


async def echo(request):
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return refusal(401) if token == "revoked" else web.Response(text=token)


def kubeconfig(folder, cluster=None, user=None, **fields):
    content = {
        "current-context": "one",
        "contexts": [{"name": "one", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1"} | (cluster or {})}],
        "users": [{"name": "u", "user": user or {}}],
    }
    (folder / "config").write_text(json.dumps(content | fields))
    return str(folder / "config")


def certificate_and_key(name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.now(UTC), timedelta(days=1)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return signed.public_bytes(pem), key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, plain
    )


async def test_both_ends_are_known_by_their_certificates(tmp_path):
    (server, server_key), (own, own_key) = map(certificate_and_key, ("server", "alice"))
    (tmp_path / "server.pem").write_bytes(server + server_key)
    (tmp_path / "own.key").write_bytes(own_key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=own.decode())
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(tmp_path / "server.pem")
    user = {"client-certificate-data": base64.b64encode(own).decode(), "client-key": "own.key"}

    async def who(request):
        return web.Response(text=request.transport.get_extra_info("peercert")["subject"][0][0][1])

    async def ask(url, trusted):
        cluster = {"server": url, "certificate-authority-data": base64.b64encode(trusted).decode()}
        async with Client(read_kubeconfig(kubeconfig(tmp_path, cluster, user))) as client:
            return await client.get("/")

    async with serving(who, tls) as url:
        assert await ask(url, server) == b"alice"
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            await ask(url, own)


async def test_a_token_file_is_read_again_once_it_is_old(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    async with client_of(echo, User(token_file="token"), tmp_path) as client:
        for token in ("first", "second"):
            (tmp_path / "token").write_text(f"{token}\n")
            assert await client.get("/") == token.encode()


async def test_a_token_file_is_read_again_after_a_401(tmp_path):
    (tmp_path / "token").write_text("revoked")
    async with client_of(echo, User(token_file="token"), tmp_path) as client:
        with pytest.raises(ApiError, match="does not accept the credentials"):
            await client.get("/")
        (tmp_path / "token").write_text("rotated")
        assert await client.get("/") == b"rotated"


@pytest.mark.parametrize(("hours", "second"), [(1, b"x"), (-1, b"xx")])
async def test_a_plugin_runs_again_only_when_its_token_expires(tmp_path, hours, second):
    end = (datetime.now(UTC) + timedelta(hours=hours)).isoformat()
    variables = (Variable("RUNS", str(tmp_path / "runs")), Variable("END", end))
    user = User(plugin=Plugin(sys.executable, args=("-c", PLUGIN), env=variables))
    async with client_of(echo, user) as client:
        assert [await client.get("/"), await client.get("/")] == [b"x", second]


@pytest.mark.parametrize(
    ("plugin", "complaint"),
    [
        (Plugin("./absent", install_hint="Get it."), "cannot be run: No such file.*Get it"),
        (Plugin(sys.executable, args=("-c", "exit('log in')")), "failed with status 1: log in"),
        (Plugin(sys.executable, args=("-c", "print(1)")), "did not print an ExecCredential"),
    ],
)
async def test_a_plugin_that_fails_says_why(tmp_path, plugin, complaint):
    async with client_of(echo, User(plugin=plugin), tmp_path) as client:
        with pytest.raises(BadConfig, match=complaint):
            await client.get("/")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"current-context": ""}, "no current-context"),
        ({"current-context": "two"}, "no context 'two'; it has 'one'"),
        ({"cluster": {"server": "localhost"}}, "not an https:// address"),
        ({"user": {"auth-provider": {"name": "oidc"}}}, "auth-provider is not supported"),
        ({"clusters": 5}, "is not a kubeconfig"),
        ({"cluster": {"certificate-authority": "absent"}}, "certificate .* is unusable"),
    ],
)
def test_a_kubeconfig_that_cannot_work_says_why(tmp_path, fields, complaint):
    with pytest.raises(BadConfig, match=complaint):
        read_kubeconfig(kubeconfig(tmp_path, **fields)).tls()


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (tmp_path / "config").write_text("users:\n- token: [hunter2\n")
    with pytest.raises(BadConfig, match="is not YAML") as caught:
        read_kubeconfig(str(tmp_path / "config"))
    assert "hunter2" not in str(caught.value)


def test_a_pod_finds_its_api_server_and_token(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    with pytest.raises(BadConfig, match="only in a pod"):
        in_cluster(tmp_path)
    (tmp_path / "token").write_text("secret")
    config = in_cluster(tmp_path)
    assert config.cluster.server == "https://[::1]:443"
    assert config.folder / config.user.token_file == tmp_path / "token"


ASKING = """
import json, os, sys, time
print("Code: ", end="", file=sys.stderr, flush=True)
if json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]["interactive"]:
    token = input()
else:
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
    token = "approved"
print(json.dumps({"status": {"token": token}}))
"""


async def test_a_plugin_s_prompt_is_shown_while_it_waits(tmp_path, capfd):
    plugin = Plugin(sys.executable, args=("-c", ASKING, str(tmp_path / "approval")))
    async with client_of(echo, User(plugin=plugin)) as client:
        asking = asyncio.create_task(client.get("/"))
        await until(lambda: "Code: " in capfd.readouterr().err)
        (tmp_path / "approval").touch()
        assert await asking == b"approved"


@pytest.mark.parametrize(("mode", "token"), [("IfAvailable", b"typed"), ("Never", b"approved")])
async def test_a_plugin_may_read_the_terminal(tmp_path, monkeypatch, mode, token):
    plugin = Plugin(sys.executable, args=("-c", ASKING, str(tmp_path)), interactive_mode=mode)
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"typed\n")
        async with client_of(echo, User(plugin=plugin)) as client:
            assert await client.get("/") == token
