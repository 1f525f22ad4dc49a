"""Each limit of docs/security.md, and events that are poison, on a running intake."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tenon_bus import subjects
from tenon_intake.admission import time_limit
from tenon_intake.routes import requests, streaming
from tenon_manifests import input_limits
from tenon_runtime.http import Refusal
from tests.support.harness import PATIENCE, NatsServer, Service, eventually
from tests.support.listener import Listener
from tests.support.objects import deployment, manifest, pod
from tests.support.tools import ROOT

MANY_LABELS = {f"label-{n}": "" for n in range(1001)}
ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
OVER_A_LIMIT = {
    "objects": (b"[%b{}]" % (b"{}," * 200_000), "limit of 200,000"),
    "objects in lists": (b"[%b[]]" % (b"[%b{}]," % (b"{}," * 100_000) * 2), "limit of 200,000"),
    "replicas": (
        deployment("web", 1_000_001),
        "spec.replicas: the cluster would be over its limit",
    ),
    "labels": (pod("web", labels=MANY_LABELS), "labels are over the limit of 1,000"),
    "a running pod's labels": (pod("web", labels=MANY_LABELS, nodeName="n"), "limit of 1,000"),
    "nested JSON": (b"[" * 101 + b"]" * 101, "limit of 100 levels"),
    "nested YAML": (b"- " * 200_000, "limit of 100 levels"),
    "aliases": (ALIASES.encode(), "alias expansion is over the limit"),
    "an endless string": (b'{"a":%b"%b' % (b"[" * 200 + b"]" * 200, b'\\"' * 400_000), "levels"),
}


@pytest.fixture(scope="module")
def server(servers, tmp_path_factory):
    with NatsServer(tmp_path_factory.mktemp("limits")) as server:
        yield server


@pytest.fixture(scope="module")
def intake(server):
    with Service(server.folder, "intake", server.url, "--max-clusters", "3") as intake:
        yield intake
    assert "Traceback" not in intake.log


async def emptied(bus):
    async with asyncio.timeout(PATIENCE):
        while (await bus.streams.stream_info(subjects.WORKLOADS_STREAM)).state.messages:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def send_raw(server, frames):
    """As a client that checks nothing would."""
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b'CONNECT {"verbose":false,"pedantic":false,"headers":true}\r\n')
        client.sendall(b"".join(frames) + b"PING\r\n")
        assert b"PONG\r\n" in client.makefile("rb")


@pytest.mark.parametrize(("event", "words"), OVER_A_LIMIT.values(), ids=OVER_A_LIMIT)
async def test_an_event_over_a_limit_is_refused_by_name_once(server, intake, event, words):
    async with Listener(server.url) as bus:
        status, answer = intake.request("POST", "/v1/clusters/default/apply", event)
        assert status in (400, 422)
        assert words in json.dumps(answer)
        await bus.publish(event, pod("The last"))
        await bus.until(lambda: "default/The last" in [e["name"] for e in bus.heard["events"]])
        await emptied(bus)
    *refusals, _ = bus.heard["events"]
    assert [(e["reason"], words in e["message"]) for e in refusals] == [("Rejected", True)] * 2


def test_a_body_of_many_messages_is_held_to_the_same_limits(intake):
    padding = b" " * 2**21
    too_big = manifest("Namespace", "big")
    too_big["metadata"]["annotations"] = {"tenon.sh/note": padding.decode()}
    for body, words in [
        (OVER_A_LIMIT["objects"][0] + padding, "limit of 200,000"),
        (too_big, "Namespace big is over the limit of 1,047,552 bytes"),
    ]:
        status, answer = intake.request("POST", "/v1/clusters/default/apply", body)
        assert (status, words in answer["error"]) == (413, True)


async def test_events_for_a_name_that_is_no_clusters_leave_the_queue(server, intake):
    names = [b"*", b">", b"a*", b"Upper_Case", b"\xff\xfe", b"\x1b[2J", b"x" * 3000]
    names += [b"bad_%d" % n for n in range(50)]
    async with Listener(server.url, "Upper_Case") as bus:
        send_raw(server, [b"PUB tenon.v1.%b.workloads 2\r\n{}\r\n" % each for each in names])
        [refusal] = await bus.until(lambda: bus.heard["events"])
        assert (refusal["reason"], "not a DNS label" in refusal["message"]) == ("Rejected", True)
        await emptied(bus)
        told = await bus.streams.stream_info(subjects.DECISIONS_STREAM, ">")
    assert not {"*", ">"} & set(map(subjects.cluster_of, told.state.subjects))
    assert "\x1b" not in intake.log


async def test_an_event_takes_effect_whatever_its_headers(server, intake):
    blocks = [b"x", b"NATS/1.0", b"NATS/1.0 \xff\r\n\r\n", b"NATS/1.0 100\r\n\r\n"]
    blocks += [b"NATS/1.0\r\n%b\r\n\r\n" % e for e in (b"x", b"Tenon-Request: \xff\xed\xa0\x80")]
    events = [json.dumps(manifest("Namespace", f"n{n}")).encode() for n in range(len(blocks))]
    frame = b"HPUB tenon.v1.default.workloads %d %d\r\n%b\r\n"
    pairs = zip(blocks, events, strict=True)
    send_raw(server, [frame % (len(head), len(head + body), head + body) for head, body in pairs])
    eventually(lambda: len(intake.items("objects/namespaces")) == len(blocks))


async def test_no_more_clusters_come_into_being_than_are_allowed(server, intake):
    def found(number):
        return intake.request("POST", f"/v1/clusters/c{number}/apply", manifest("Namespace", "a"))

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(found, range(8)))
    assert sorted(status for status, _ in answers) == [200] * 2 + [403] * 6
    assert all("--max-clusters" in each["error"] for status, each in answers if status == 403)
    async with Listener(server.url, "late") as bus:
        await bus.publish(pod("web"))
        [refusal] = await bus.until(lambda: bus.heard["events"])
        assert "--max-clusters" in refusal["message"]
        await emptied(bus)
    assert len(intake.get("/v1/clusters")["items"]) == 3


def test_watches_are_limited_and_a_closed_one_makes_room(intake):
    route = "/v1/clusters/default/objects/limitranges?watch=true"

    def status():
        with intake.open("GET", route) as answer:
            return answer.status

    with ExitStack() as stack:
        watches = [stack.enter_context(intake.open("GET", route)) for _ in range(200)]
        to_come = route.replace("default", "to-come")
        watches += [stack.enter_context(intake.open("GET", to_come)) for _ in range(300)]
        assert {each.status for each in watches} == {200}
        assert intake.request("GET", route) == (
            429,
            {"error": "this replica already serves 500 watches"},
        )
        intake.apply(manifest("Namespace", "a"))
    eventually(lambda: status() == 200)


def test_plans_that_wait_are_limited(intake):
    route = "/v1/clusters/default/plan"
    head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
    with ExitStack() as stack:
        for _ in range(16):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", intake.port)))
            client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in client.recv(100)
        status, answer = intake.request("POST", route, b"")
    assert (status, answer["error"]) == (429, "16 plans are already waiting at this replica")


async def test_an_upload_that_stalls_is_ended(monkeypatch):
    monkeypatch.setattr(requests, "STALL_SECONDS", 0.01)
    request = SimpleNamespace(content_length=9, content=SimpleNamespace(readany=asyncio.Future))
    with pytest.raises(Refusal, match="no more of the body") as refused:
        await requests.body_in(request)
    assert refused.value.status == 408


def test_the_docs_give_each_limit_as_the_code_has_it():
    page = (ROOT / "docs" / "security.md").read_text().partition("## Limits")[2]
    for figure in [
        f"{requests.BODY_BYTES // 2**20} MiB",
        f"{input_limits.INPUT_BYTES // 2**20} MiB",
        f"{input_limits.NESTING} levels",
        f"{time_limit.MOST_SECONDS:g} s",
        f"{streaming.WRITE_SECONDS:g} s",
        *(
            f"{each:,}"
            for each in (input_limits.OBJECTS_IN_AN_EVENT, input_limits.PODS, input_limits.LABELS)
        ),
        *(f"{each:,}" for each in (input_limits.ALIASED_VALUES, streaming.MOST_WATCHES)),
    ]:
        assert f"| {figure}" in page
