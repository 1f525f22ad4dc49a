"""A user's text stays data: in subjects, log lines, terminal output and metrics."""

import json
import re

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from tenon_cli.main import main
from tests.support.harness import eventually
from tests.support.listener import Listener
from tests.support.objects import manifest, node, pod, pool

# A new line, a terminal's escapes in both widths, a change of direction, markup, and quotes.
FORGERY = 'x\nforged_line 1\r\x1b[2J\x9b31m\N{RIGHT-TO-LEFT OVERRIDE}[red]y[/bold]{0}%s"\\'
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\N{RIGHT-TO-LEFT OVERRIDE}]")


def hostile_objects():
    """The text in fields that are refused for it, and in those that nothing validates."""
    owned = pod("owned")
    owned["metadata"]["ownerReferences"] = [{"kind": FORGERY, "name": FORGERY}]
    host = node("host") | {"spec": {"providerID": FORGERY}}
    admitted = pod("admitted", nodeSelector={FORGERY: FORGERY})
    admitted["metadata"] |= {"uid": FORGERY, "creationTimestamp": "2024-01-01T00:00:00Z"}
    admitted["spec"]["containers"][0]["resources"]["requests"][FORGERY] = "1"
    return [
        *(pool(limits={"cpu": "99", FORGERY: "1"}), host, owned, admitted),
        pod("astray", nodeName=FORGERY),
        pod("mounting", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": FORGERY}}]),
        pod("misspelt", **{FORGERY: 1}),
        *(pod(FORGERY), pod("a", namespace=FORGERY), pod("b", labels={FORGERY: FORGERY})),
        manifest("PodDisruptionBudget", "[red]y[bold]", "policy/v1"),
        manifest(FORGERY, "unknown"),
    ]


@pytest.fixture(scope="module")
def hostile(tenon):
    """The name of a cluster that has been sent them all."""
    assert tenon.request("POST", "/v1/clusters/hostile/apply", hostile_objects())[0] == 422

    def statuses():
        return {e["pod"]: e["status"] for e in tenon.items("placements", "hostile")}

    eventually(lambda: len(statuses()) == 5 and "Planned" not in statuses().values())
    return "hostile"


def is_inert(text):
    return not CONTROLS.search(text) and not re.search("^ *forged_line", text, re.MULTILINE)


@pytest.mark.parametrize("namespace", ["a.b", "*", ">", "a b", "a\r\nPUB tenon.nudge 0\r\n"])
@pytest.mark.parametrize("more", [{}, {"nodeName": "host"}], ids=["pending", "running"])
async def test_no_name_becomes_a_part_of_a_subject_but_a_dns_label(tenon, hostile, namespace, more):
    async with Listener(tenon.nats_url, hostile) as bus:
        await bus.publish(pod("web", namespace=namespace, **more))
        await bus.until(lambda: [e for e in bus.heard["events"] if e["name"].endswith("/web")])
        info = await bus.streams.stream_info("TENON_DECISIONS", f"tenon.v1.{hostile}.>")
    assert "metadata.namespace" in bus.heard["events"][-1]["message"]
    subjects = {each.split(".", 3)[3] for each in info.state.subjects}
    assert subjects <= {"placements.default", "nodes", "events"}


@pytest.mark.parametrize("name", ["*", "%3E", "a.b", "a%20b", "a%0D%0Ab", "A", "a%2Fb", "a" * 64])
def test_no_cluster_name_but_a_dns_label_is_taken_from_a_path(tenon, name):
    for method, route in [("POST", "apply"), ("POST", "pause"), ("GET", "nodes?watch=true")]:
        status, answer = tenon.request(method, f"/v1/clusters/{name}/{route}")
        assert (status, "not a DNS label" in answer["error"]) == (400, True)


def test_no_log_line_is_forged(tenon, hostile):
    assert "forged_line" in tenon.log
    assert is_inert(tenon.log)


def test_no_metric_is_forged(tenon, hostile):
    families = list(text_string_to_metric_families(text := tenon.get("/metrics")))
    assert f'cluster="{hostile}"' in text
    assert [each.name for each in families if "forged" in each.name] == []
    assert is_inert(text)


@pytest.mark.parametrize(
    "command",
    [
        *(f"get {what} -o {how}" for what in ("pods", "nodes") for how in ("wide", "json", "yaml")),
        *("get nodepools -o wide", "get poddisruptionbudgets", "explain node host"),
        *(f"explain pod {name}" for name in ("owned", "admitted", "astray", "mounting")),
        "apply -f -",
    ],
)
def test_the_client_commands_print_nothing_that_a_terminal_acts_on(tenon, hostile, command):
    flags = ["--server", tenon.url, "--cluster", hostile]
    text = json.dumps(hostile_objects())
    done = CliRunner().invoke(main, [*command.split(), *flags], text, color=True)
    assert done.exit_code == command.startswith("apply"), done.output
    assert is_inert(done.output)
    assert "budgets" not in command or "[red]y[bold]" in done.output


@pytest.mark.parametrize("output", ["table", "markdown", "json", "yaml"])
def test_nor_does_plan(output):
    arguments = ["plan", "-f", "-", "--show-pods", "-o", output]
    done = CliRunner().invoke(main, arguments, json.dumps(hostile_objects()), color=True)
    assert (done.exit_code, "forged" in done.output) == (1, True), done.output
    assert is_inert(done.output)
