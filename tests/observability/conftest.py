"""One system that has lived a little, for the tests of its metrics and its logs to look back on."""

import json
from types import SimpleNamespace

import pytest

from tenon_runtime.commit_logging import LINES_AT_ONCE
from tests.observability.scraping import Scrape
from tests.support.harness import QUICK, Tenon, eventually
from tests.support.objects import deleted, deployment, manifest, pod, pool

BURST = LINES_AT_ONCE + 1
ROUTES = "/v1/clusters/default/"


def _json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def _metrics_of_each(system):
    ports = {e["service"]: e["port"] for e in _json_lines(system.log) if e["event"] == "listening"}
    urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
    return {name: _metrics_at(system, url) for name, url in urls.items()}


def _metrics_at(system, url):
    own, system.url = system.url, url
    try:
        return system.get("/metrics")
    finally:
        system.url = own


def _live(system):
    """Two pods share a node. One goes, the other moves to a smaller node, and that is drained."""

    def reached(name, value, **labels):
        return eventually(lambda: Scrape(system.get("/metrics")).sum(name, **labels) == value)

    types = ("m5.large", "m5.2xlarge")
    ours = pool(types=types, after="0s", limits={"cpu": "100", "nodes": "10"})
    system.apply(ours, deployment("web", 1, "1"), deployment("batch", 1, "6"), pod("big", "999"))
    reached("tenon_time_to_bound_seconds_count", 2)
    system.apply(deleted(deployment("batch", 1)))
    reached("tenon_moves_total", 1, reason="Underutilized", phase="Completed")
    reached("tenon_time_to_bound_seconds_count", 3)
    [node] = eventually(lambda: len(nodes := system.items("nodes")) == 1 and nodes)
    assert system.request("POST", f"{ROUTES}nodes/{node['node']}/drain")[0] == 200
    reached("tenon_moves_total", 1, reason="Drained", phase="Completed")
    reached("tenon_time_to_bound_seconds_count", 4)
    reached("tenon_terminations_total", 2)
    assert system.request("POST", f"{ROUTES}apply", manifest("Pod", "empty"))[0] == 422
    system.apply(pool(), deployment("burst", BURST), cluster="busy")
    reached("tenon_time_to_bound_seconds_count", BURST, cluster="busy")


@pytest.fixture(scope="session")
def lived(servers, tmp_path_factory):
    with Tenon(tmp_path_factory.mktemp("lived"), *QUICK, "--log-format", "json", "--empty") as up:
        _live(up)
        texts = _metrics_of_each(up)
    return SimpleNamespace(texts=texts, log=up.log, lines=_json_lines(up.log), burst=BURST)
