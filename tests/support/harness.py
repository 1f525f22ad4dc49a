"""Real servers for tests: a `nats-server`, one `tenon serve`, or a whole `tenon up`."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.servers import starting

TENON = (sys.executable, "-m", "tenon_cli")
QUICK = ("--batch-idle", "20ms", "--sim-boot-time", "100ms")
PATIENCE = 60

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_PORTS = range(12000, 32000)
_ports_given = set()


def free_port():
    """A port below the range that the system hands out, and apart from other test workers'."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = _PORTS[worker :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))]
    while True:
        port = random.SystemRandom().choice(ports)
        with socket.socket() as probe, suppress(OSError):
            if port not in _ports_given:
                probe.bind(("127.0.0.1", port))
                _ports_given.add(port)
                return port


def eventually(condition, seconds=PATIENCE):
    """Polls until the condition is truthy, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.03)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.returncode == 0 and not state.stdout.strip().startswith("Z")


def clean_environment():
    """With bytecode cached, as it is wherever Tenon is installed."""
    unwanted = ("TENON_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


class _Process:
    def __init__(self, folder, name):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_file = self.folder / f"{name}.out"
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        self.stop()
        if kind:
            print(self.log[-10_000:])

    @property
    def log(self):
        return self.log_file.read_text()

    def _spawn(self, command, is_up):
        starting(type(self).__name__)
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=clean_environment()
            )
        try:
            eventually(lambda: self.process.poll() is not None or is_up())
            assert self.process.poll() is None, "it ended at once"
        except BaseException:
            self.stop()
            print(self.log[-10_000:])
            raise
        return self

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        if self.process.poll() is None:
            self.process.send_signal(number)
            self.process.send_signal(signal.SIGCONT)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)


class NatsServer(_Process):
    def __init__(self, folder, *flags, **config):
        super().__init__(folder, "nats")
        self.config = config
        self.flags = flags
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"

    def start(self):
        config = self.folder / "nats.conf"
        store = {"store_dir": str(self.folder), "max_file_store": 2**40}
        fixed = {"host": "127.0.0.1", "port": self.port, "jetstream": store}
        config.write_text(json.dumps(fixed | self.config, indent=1))
        return self._spawn(
            ["nats-server", "-c", config, *self.flags], lambda: is_listening(self.port)
        )


class _Listener(_Process):
    def __init__(self, folder, name):
        super().__init__(folder, name)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {}

    def open(self, method, path, body=None, headers=None):
        """The response, whatever its status."""
        if body is not None and not isinstance(body, bytes):
            body = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        headers = self.headers | (headers or {})
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        try:
            return _DIRECT.open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            return refusal

    def request(self, method, path, body=None, headers=None):
        """The status, and the answer as JSON if it is that, or else as text."""
        with self.open(method, path, body, headers) as response:
            text = response.read().decode()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.loads(text) if is_json else text

    def get(self, path):
        status, answer = self.request("GET", path)
        assert status == 200, answer
        return answer

    def items(self, route, cluster="default"):
        return self.get(f"/v1/clusters/{cluster}/{route}")["items"]

    def apply(self, *objects, cluster="default"):
        body = {"apiVersion": "v1", "kind": "List", "items": objects}
        status, answer = self.request("POST", f"/v1/clusters/{cluster}/apply", body)
        assert status == 200, answer
        return answer

    def bound(self, count, cluster="default"):
        """Waits until there are exactly that many pods, all bound. Returns each one's placement."""

        def settled():
            pods = self.items("placements", cluster)
            return len(pods) == count and all(each["status"] == "Bound" for each in pods) and [pods]

        return {each["pod"]: each for each in eventually(settled)[0]}

    def is_ready(self):
        try:
            return self.request("GET", "/readyz")[0] == 200
        except OSError:
            return False


class Service(_Listener):
    """One `tenon serve`."""

    def __init__(self, folder, name, nats_url, *flags):
        super().__init__(folder, f"{name}-{random.SystemRandom().randrange(10**9)}")
        self.arguments = ("serve", name, "--nats", nats_url, "--http-port", str(self.port), *flags)

    def start(self, *, wait=True):
        return self._spawn([*TENON, *self.arguments], self.is_ready if wait else lambda: True)


class Tenon(_Listener):
    """A whole `tenon up`."""

    def __init__(self, folder, *flags):
        super().__init__(folder, "up")
        self.flags = flags
        self.nats_port = free_port()
        self.nats_url = f"nats://127.0.0.1:{self.nats_port}"

    def start(self):
        ports = ("--http-port", str(self.port), "--nats-port", str(self.nats_port))
        return self._spawn(
            [*TENON, "up", "--data-dir", self.folder, *ports, *self.flags], self.is_ready
        )

    def children(self):
        """The latest process ID of NATS and of each service, as the supervisor has logged them."""
        return {
            name: int(pid)
            for name, pid in re.findall(r"started +child='(\S+)' pid=(\d+)", self.log)
        }


def refusal(tmp_path, *flags, **variables):
    """Runs a `tenon up` that must refuse to start, and returns its one line of error."""
    starting("`tenon up`")
    ports = ("--http-port", str(free_port()), "--nats-port", str(free_port()))
    command = [*TENON, "up", "--data-dir", tmp_path, *ports, *flags]
    ended = subprocess.run(
        command, env=clean_environment() | variables, capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 2
    [line] = ended.stderr.splitlines()
    return line


def planned_price(objects):
    command = [*TENON, "plan", "-f", "-", "-o", "json"]
    plan = subprocess.run(
        command, input=json.dumps(objects), capture_output=True, text=True, check=True
    )
    return json.loads(plan.stdout)["summary"]["pricePerHour"]
