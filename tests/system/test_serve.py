"""`tenon serve`: services that are started one by one, as containers are."""

import re
import signal
import subprocess
from contextlib import ExitStack

import nkeys
import pytest

from tests.support.harness import QUICK, TENON, NatsServer, Service, eventually
from tests.support.listener import Listener
from tests.support.objects import deployment, pod, pool


@pytest.fixture
def serve(tmp_path, nats_server):
    with ExitStack() as stack:

        def start(*names, flags=()):
            services = [Service(tmp_path, name, nats_server.url, *QUICK, *flags) for name in names]
            for each in services:
                stack.push(each.start(wait=False))
            return services

        yield start
        stack.callback(lambda: [print(each.read_text()[-3000:]) for each in tmp_path.glob("*.out")])


def clusters_led(service):
    metrics = service.get("/metrics") if service.is_ready() else "\ntenon_clusters_led -1"
    return float(re.search(r"\ntenon_clusters_led (\S+)", metrics)[1])


async def test_the_system_is_ready_only_when_whole_and_events_wait_for_it(serve, nats_server):
    [catalog] = serve("catalog")
    eventually(catalog.is_ready)
    catalog.stop()
    async with Listener(nats_server.url) as bus:
        await bus.publish(deployment("web", 2))
        intake, *_ = serve(
            "intake", "catalog", "scheduler", "launcher", flags=("--ready-when", "system")
        )
        assert {each["nodePool"] for each in (await bus.pods("Bound", 2)).values()} == {"default"}
    assert intake.request("GET", "/readyz") == (503, "waiting for disruption\n")
    serve("disruption")
    eventually(intake.is_ready)


async def test_pods_added_to_a_claim_are_planned_again_if_its_fallback_does_not_hold_them(
    serve, nats_server
):
    intake, _, scheduler, launcher = serve("intake", "catalog", "scheduler", "launcher")
    eventually(lambda: intake.is_ready() and clusters_led(launcher) == 1)
    fault = {"fault": "no-capacity", "seconds": 600, "zone": "us-east-1a"}
    assert intake.request("POST", "/v1/clusters/default/sim/faults", fault)[0] == 200
    launcher.stop()
    async with Listener(nats_server.url) as bus:
        await bus.publish(pool(types=["m5.large"]), pod("first"))
        [planned] = (await bus.pods("Planned", 1)).values()
        assert planned["zone"] == "us-east-1a"
        await bus.publish(
            pod("easy"), pod("picky", nodeSelector={"topology.kubernetes.io/zone": "us-east-1a"})
        )
        assert {each["node"] for each in (await bus.pods("Planned", 3)).values()} == {
            planned["node"]
        }

        launcher.start()
        bound = await bus.pods("Bound", 2)
        assert sorted(bound) == ["default/easy", "default/first"]
        assert bound["default/easy"]["zone"] != "us-east-1a"
        await bus.pods("Unschedulable", 1)
        assert bus.statuses("picky")[:3] == ["Planned", "Evicted", "Unschedulable"]
    assert "Traceback" not in scheduler.log


def test_replicas_share_clusters_and_one_that_was_frozen_cannot_plan_again(serve):
    intake, other_intake, _, _, *schedulers = serve(
        "intake", "intake", "catalog", "launcher", "scheduler", "scheduler"
    )
    eventually(lambda: intake.is_ready() and other_intake.is_ready())
    clusters = ("default", "second")

    def scale_to(replicas):
        for cluster in clusters:
            intake.apply(
                pool(types=["m5.large"]), deployment("web", replicas, "1500m"), cluster=cluster
            )
            assert (
                other_intake.items("objects/deployments", cluster)[0]["spec"]["replicas"]
                == replicas
            )
        for cluster in clusters:
            other_intake.bound(replicas, cluster)

    scale_to(1)
    eventually(lambda: [clusters_led(each) for each in schedulers] == [1, 1])
    frozen, awake = schedulers
    frozen.process.send_signal(signal.SIGSTOP)
    scale_to(2)
    assert clusters_led(awake) == 2
    frozen.process.send_signal(signal.SIGCONT)
    scale_to(3)
    assert awake.stop() == 0
    scale_to(4)
    assert [len(intake.items("sim/instances", cluster)) for cluster in clusters] == [4, 4]


@pytest.mark.server
def test_nats_is_reached_over_tls_only_if_its_certificate_is_trusted(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ("--tls", "--tlscert", certificate, "--tlskey", key, "--auth", "s3cret")
    with NatsServer(tmp_path, *tls) as server:
        flags = ("--nats-token", "s3cret")
        with Service(
            tmp_path, "disruption", server.url, *flags, "--nats-ca", certificate
        ) as service:
            assert service.is_ready()
        command = [*TENON, "serve", "disruption", "--nats", server.url, *flags]
        wary = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert wary.returncode == 2
        assert "certificate" in wary.stderr.splitlines()[-1]


@pytest.mark.server
def test_nats_lets_a_service_in_by_its_nkey(tmp_path):
    seed = nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_USER)
    (tmp_path / "seed").write_bytes(seed + b"\n")
    users = [{"nkey": nkeys.from_seed(seed).public_key.decode()}]
    with NatsServer(tmp_path, authorization={"users": users}) as server:
        with Service(
            tmp_path, "disruption", server.url, "--nats-nkey", tmp_path / "seed"
        ) as service:
            assert service.is_ready()
        (tmp_path / "seed").write_text("not a seed")
        command = [
            *TENON,
            "serve",
            "disruption",
            "--nats",
            server.url,
            "--nats-nkey",
            tmp_path / "seed",
        ]
        wrong = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert wrong.returncode == 2
        assert "not a seed" not in wrong.stderr
