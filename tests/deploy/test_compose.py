"""What can be proved of docker-compose.yml with no container engine."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from tests.support.harness import clean_environment, eventually, free_port, is_listening
from tests.support.tools import ROOT, compose_command, running, tenon_command

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
OURS = {name: service for name, service in SERVICES.items() if "build" in service}


@pytest.fixture(scope="module")
def resolved():
    """The file as Compose itself reads it."""
    command = [*compose_command(), "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_ports_are_published_on_loopback_only(resolved):
    hosts = {
        name: [p["host_ip"] for p in s["ports"]] for name, s in resolved.items() if "ports" in s
    }
    assert hosts == {"nats": ["127.0.0.1"], "intake": ["127.0.0.1"]}


def test_every_service_has_a_health_check_and_the_files_that_it_names(resolved):
    for service in resolved.values():
        assert service["healthcheck"]["test"][0] == "CMD"
        assert "container_name" not in service  # It would rule out --scale.
        if build := service.get("build"):
            assert (ROOT / build["context"] / build["dockerfile"]).is_file()
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or (ROOT / volume["source"]).is_file()


def test_nats_is_pinned_and_syncs_each_write_to_a_volume():
    nats, config = SERVICES["nats"], (ROOT / "deploy/nats.conf").read_text()
    assert re.fullmatch(r"nats:\d+\.\d+\.\d+-alpine", nats["image"])
    assert "sync_interval: always" in config
    assert f"nats:{re.search(r'store_dir: (.+)', config)[1]}" in nats["volumes"]
    assert f"./deploy/nats.conf:{nats['command'][-1]}:ro" in nats["volumes"]


@pytest.mark.server
def test_two_of_each_service_started_as_the_file_says_place_pods(tmp_path):
    nats_port = free_port()
    replicas = [*OURS, *(name for name in OURS if not name.startswith("intake"))]
    ports = [free_port() for _ in replicas]
    assert not is_healthy(OURS["intake"], ports[0])
    with ExitStack() as processes:
        processes.enter_context(running(nats_command(tmp_path, nats_port)))
        eventually(lambda: is_listening(nats_port))
        for name, port in zip(replicas, ports, strict=True):
            service = OURS[name]
            variables = {k: local(v, port, nats_port) for k, v in service["environment"].items()}
            command = tenon_command(*service["command"])
            processes.enter_context(
                running(command, cwd=tmp_path, env=clean_environment() | variables)
            )
        for name, port in zip(replicas, ports, strict=True):
            eventually(lambda name=name, port=port: is_healthy(OURS[name], port))

        intake, replica = (ports[replicas.index(name)] for name in ("intake", "intake-replica"))
        apply = client(replica, "apply", "-f", ROOT / "deploy/examples/web.yaml")
        subprocess.run(apply, env=clean_environment(), check=True)
        eventually(lambda: statuses(intake) == ["Bound"] * 6)


def local(value, http_port, nats_port):
    """A variable's value, with a container's hosts and ports replaced by this machine's."""
    return {
        "nats://nats:4222": f"nats://127.0.0.1:{nats_port}",
        "0.0.0.0": "127.0.0.1",
        "8080": str(http_port),
    }.get(value, value)


def nats_command(folder, port):
    config = (ROOT / "deploy/nats.conf").read_text()
    config = config.replace("4222", str(port)).replace("http_port: 8222", "host: 127.0.0.1")
    config = config.replace("/data", json.dumps(str(folder / "nats")))
    if "v2.9." in subprocess.check_output(["nats-server", "--version"], text=True):
        config = config.replace("sync_interval: always", "")  # Debian's is too old to know it.
    (folder / "nats.conf").write_text(config)
    return [*SERVICES["nats"]["command"][:-1], folder / "nats.conf"]


def is_healthy(service, port):
    _, program, *arguments = service["healthcheck"]["test"]
    assert program == "python"
    command = [sys.executable, *(each.replace("8080", str(port)) for each in arguments)]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def statuses(port):
    listed = subprocess.check_output(
        client(port, "get", "pods", "-o", "json"), env=clean_environment()
    )
    return [item["status"] for item in json.loads(listed)["items"]]


def client(port, *words):
    return tenon_command(*words, "--server", f"127.0.0.1:{port}")
