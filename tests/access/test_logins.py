"""Each way of being let in by NATS, from the flags to a real server."""

import base64
import hashlib
import json
import re
import subprocess

import nkeys
import pytest

from tenon_bus.connection import Bus, BusRefused
from tenon_cli.run.serve import serve
from tenon_runtime.settings import Settings
from tests.support.harness import NatsServer


async def log_in(server, *flags):
    """Connects as a service with these flags does, and makes its streams."""
    given = serve.make_context("serve", ["catalog", "--nats", server.url, *map(str, flags)]).params
    settings = Settings(**{name: value for name, value in given.items() if name.startswith("nats")})
    settings.check()
    bus = Bus()
    async with bus.connected(settings.access(), "test"):
        return await bus.streams.publish("tenon.v1.c.workloads", b"{}")


async def refusal(server, *flags):
    with pytest.raises(BusRefused) as refused:
        await log_in(server, *flags)
    return str(refused.value)


class Key:
    def __init__(self, prefix, number):
        self.seed = nkeys.encode_seed(bytes([number]) * 32, prefix).decode()
        self._pair = nkeys.from_seed(self.seed.encode())
        self.public = self._pair.public_key.decode()

    def vouch(self, other, kind, **facts):
        """A JWT about the other key, as `nsc` would issue."""
        claims = {"iss": self.public, "sub": other.public, "iat": 1, "name": kind}
        claims["nats"] = {"type": kind, "version": 2, **facts}
        claims["jti"] = hashlib.sha256(json.dumps(claims).encode()).hexdigest()
        parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
        signed = ".".join(unpadded(json.dumps(each).encode()) for each in parts)
        return f"{signed}.{unpadded(self._pair.sign(signed.encode()))}"


def unpadded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def credentials(file, account, user):
    token = account.vouch(user, "user", subs=-1, data=-1, payload=-1)
    file.write_text(
        f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
    )
    return file


def certificate(folder, name, issuer=None):
    """A certificate and its key. With no issuer, it is an authority's."""
    pem, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-out", pem]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key]
    extensions = ["keyUsage=critical,keyCertSign"]
    if issuer:
        command += ["-CA", issuer[0], "-CAkey", issuer[1]]
        extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=critical,CA:FALSE"]
    command += [word for each in extensions for word in ("-addext", each)]
    subprocess.run(command, check=True, capture_output=True)
    return str(pem), str(key)


@pytest.mark.server
async def test_a_user_and_a_password(tmp_path):
    with NatsServer(tmp_path, authorization={"user": "tenon", "password": "s3cret"}) as server:
        assert await log_in(server, "--nats-user", "tenon", "--nats-password", "s3cret")
        why = await refusal(server, "--nats-user", "tenon", "--nats-password", "gue55")
        assert "Authorization Violation" in why
        assert "gue55" not in why


@pytest.mark.server
async def test_a_token(tmp_path):
    with NatsServer(tmp_path, authorization={"token": "s3cret"}) as server:
        assert await log_in(server, "--nats-token", "s3cret")
        assert "Authorization Violation" in await refusal(server)


@pytest.mark.server
async def test_an_nkey(tmp_path):
    known, unknown = (Key(nkeys.PREFIX_BYTE_USER, number) for number in (1, 2))
    (tmp_path / "known").write_text(f"{known.seed}\n")
    (tmp_path / "unknown").write_text(unknown.seed)
    with NatsServer(tmp_path, authorization={"users": [{"nkey": known.public}]}) as server:
        assert await log_in(server, "--nats-nkey", tmp_path / "known")
        assert "Violation" in await refusal(server, "--nats-nkey", tmp_path / "unknown")


@pytest.mark.server
async def test_a_credentials_file(tmp_path):
    operator, user = Key(nkeys.PREFIX_BYTE_OPERATOR, 1), Key(nkeys.PREFIX_BYTE_USER, 2)
    account, system, rogue = (Key(nkeys.PREFIX_BYTE_ACCOUNT, number) for number in (3, 4, 5))
    unlimited = ("subs", "conn", "data", "payload", "mem_storage", "disk_storage")
    limits = dict.fromkeys((*unlimited, "streams", "consumer"), -1)
    (tmp_path / "operator.jwt").write_text(operator.vouch(operator, "operator"))
    trust = {
        "operator": str(tmp_path / "operator.jwt"),
        "system_account": system.public,
        "resolver": "MEMORY",
        "resolver_preload": {
            account.public: operator.vouch(account, "account", limits=limits),
            system.public: operator.vouch(system, "account"),
        },
    }
    with NatsServer(tmp_path, **trust) as server:
        assert await log_in(server, "--nats-creds", credentials(tmp_path / "a", account, user))
        forged = credentials(tmp_path / "b", rogue, user)
        assert "Authorization Violation" in await refusal(server, "--nats-creds", forged)
        (tmp_path / "c").write_text(user.seed)
        why = await refusal(server, "--nats-creds", tmp_path / "c")
        assert "not a NATS credentials file" in why
        assert user.seed not in why


@pytest.mark.server
async def test_a_client_certificate(tmp_path):
    authority, rogue = certificate(tmp_path, "authority"), certificate(tmp_path, "rogue")
    own, ours = (certificate(tmp_path, name, authority) for name in ("server", "client"))
    forged = certificate(tmp_path, "forged", rogue)
    tls = {"cert_file": own[0], "key_file": own[1], "ca_file": authority[0], "verify": True}
    trusting = ("--nats-ca", authority[0])
    with NatsServer(tmp_path, tls=tls) as server:
        assert await log_in(server, *trusting, "--nats-cert", ours[0], "--nats-key", ours[1])
        for flags in (
            trusting,
            (*trusting, "--nats-cert", forged[0], "--nats-key", forged[1]),
            ("--nats-ca", rogue[0], "--nats-cert", ours[0], "--nats-key", ours[1]),
        ):
            assert re.search("certificate|unknown ca", await refusal(server, *flags))


@pytest.mark.server
async def test_no_secret_is_sent_to_a_server_that_should_speak_tls_and_does_not(tmp_path):
    authority, _ = certificate(tmp_path, "authority")
    with NatsServer(tmp_path, "--trace", "--debug") as server:
        why = await refusal(server, "--nats-ca", authority, "--nats-token", "s3cret")
    assert "TLS" in why
    assert "CONNECT" not in server.log
