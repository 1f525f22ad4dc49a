"""A loopback AWS: moto, behind a proxy that records calls, pages answers and injects faults."""

import http.client
import json
import re
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from tests.support.aws.gaps import Gaps
from tests.support.aws.wire import ASKED, Refusal, read_ec2, write_ec2
from tests.support.harness import _Process, free_port, is_listening

PAGE = 8


class Moto(_Process):
    def __init__(self, folder):
        super().__init__(folder, "moto")
        self.port = free_port()
        self._clients = {}
        self._session = boto3.Session()
        self._opening = threading.Lock()

    def start(self):
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        return self._spawn(command, lambda: is_listening(self.port))

    def client(self, service, region="us-east-1"):
        """Straight to moto: what it does is not recorded and meets no fault."""
        with self._opening:
            if (service, region) not in self._clients:
                self._clients[service, region] = self._session.client(
                    service,
                    region,
                    endpoint_url=f"http://127.0.0.1:{self.port}",
                    config=Config(retries={"total_max_attempts": 1}),
                )
            return self._clients[service, region]


class Proxy:
    def __init__(self, moto):
        self.moto = moto
        self.gaps = Gaps(moto)
        self.calls = []  # (action, parameters)
        self.bodies = []  # As sent, with any parameter that botocore's own model lacks.
        self._faults = {}
        self._holds = {}
        self._one_at_a_time = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.proxy = self

    def __enter__(self):
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for _, release in self._holds.values():
            release.set()
        self._server.shutdown()
        self._server.server_close()

    def sent(self, action):
        return [parameters for name, parameters in self.calls if name == action]

    def fail(self, action, code, *, times=10**9, status=400):
        self._faults[action] = [Refusal(code, self.gaps.messages.get(code, ASKED), status), times]

    def mend(self):
        self._faults.clear()

    def hold(self, action):
        """Withholds the action's answers once it has taken effect. Returns (held, release)."""
        self._holds[action] = (threading.Event(), threading.Event())
        return self._holds[action]

    def answer(self, request, body):
        scope = re.search(
            r"Credential=testing/\d+/([^/]+)/([^/]+)/", request.headers["Authorization"]
        )
        region, service = scope.groups()
        operation, parameters = _read(service, request, body)
        action = f"{service}:{operation}"
        self.calls.append((action, parameters))
        self.bodies.append(body)
        try:
            if (fault := self._faults.get(action)) and fault[1] > 0:
                fault[1] -= 1
                raise fault[0]
            if service == "ec2":
                reply = 200, write_ec2(operation, self._ec2(region, operation, dict(parameters)))
            elif (answer := self.gaps.json_answer(action, parameters)) is not None:
                reply = 200, json.dumps(_paged(answer, parameters.get("NextToken")))
            else:
                reply = self._forward(request, body)
        except Refusal as refusal:
            reply = refusal.status, refusal.body(service)
        if hold := self._holds.get(action):
            hold[0].set()
            hold[1].wait()
        return reply

    def _ec2(self, region, operation, parameters):
        if parameters.get("DryRun"):
            raise Refusal("DryRunOperation", status=412)
        token = parameters.pop("NextToken", None)
        parameters.pop("MaxResults", None)
        try:
            with self._one_at_a_time:
                answer = self.gaps.ec2_answer(region, operation, parameters)
        except ClientError as error:
            details = error.response["Error"]
            raise Refusal(details["Code"], details["Message"]) from error
        return _paged(answer, token) if operation.startswith("Describe") else answer

    def _forward(self, request, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.moto.port)
        try:
            headers = dict(request.headers) | {"Host": f"127.0.0.1:{self.moto.port}"}
            connection.request(request.command, request.path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()


def _read(service, request, body):
    if service == "ec2":
        return read_ec2(body)
    if service in ("iam", "sts"):
        fields = dict(parse_qsl(body.decode()))
        return fields["Action"], fields
    if service == "eks":
        return "DescribeCluster", {"name": request.path.rpartition("/")[2]}
    return request.headers["X-Amz-Target"].partition(".")[2], json.loads(body)


def _paged(answer, token):
    """Short pages, whatever the caller asked for."""
    start = int(token or 0)
    for key, items in answer.items():
        if isinstance(items, list):
            more = {"NextToken": str(start + PAGE)} if len(items) > start + PAGE else {}
            return {key: items[start : start + PAGE]} | more
    return answer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError):  # The caller was killed, or moto has stopped.
            status, text = self.server.proxy.answer(self, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(text.encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
