"""Intake's routes, on a running Tenon."""

import gzip
import json
import socket

import pytest

from tests.support.harness import eventually
from tests.support.objects import deployment, limit_range, manifest, node, pod, pool


@pytest.fixture
def call(tenon, cluster):
    def request(method, route, body=None, headers=None):
        return tenon.request(method, f"/v1/clusters/{cluster}/{route}", body, headers)

    return request


def names(answer):
    return [each["metadata"]["name"] for each in answer[1]["items"]]


def test_limit_ranges_are_created_listed_watched_updated_and_deleted(tenon, cluster, call):
    ours = limit_range("ours", labels={"team": "a"}, max={"cpu": "1"})
    route = "objects/limitranges?labelSelector=team%3Da"
    with tenon.open("GET", f"/v1/clusters/{cluster}/{route}&watch=true") as watch:

        def change():
            line = json.loads(watch.readline())
            return line["type"], line["object"]["metadata"]["name"]

        assert tenon.apply(ours, limit_range("theirs", max={"cpu": "9"}), cluster=cluster) == {
            "accepted": 2,
            "rejected": [],
        }
        assert change() == ("ADDED", "ours")
        assert names(call("GET", route)) == ["ours"]
        assert names(call("GET", "objects/LIMITRANGE")) == ["ours", "theirs"]
        assert names(call("GET", "objects/LimitRange?namespace=other")) == []
        assert call("GET", "objects/LimitRange/ours")[1]["spec"]["limits"][0]["default"] == {
            "cpu": "1"
        }
        status, answer = call("POST", "apply", pod("big", "2"))
        assert (status, answer["accepted"], answer["rejected"][0]["name"]) == (
            422,
            0,
            "default/big",
        )

        ours["spec"]["limits"][0]["max"] = {"cpu": "3"}
        tenon.apply(ours, cluster=cluster)
        assert change() == ("MODIFIED", "ours")
        assert call("POST", "apply", pod("big", "2"))[0] == 200

        assert call("DELETE", "objects/limitranges/ours")[0] == 200
        assert change() == ("DELETED", "ours")
        assert call("GET", "objects/limitranges/ours")[0] == 404
        assert call("DELETE", "objects/limitranges/ours")[0] == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "default/apply", b"a: [", 400, "event"),
        ("POST", "default/apply", b"", 400, "kind"),
        ("POST", "default/plan", b"a: [", 400, "body"),
        ("POST", "default/plan?effort=heroic", b"", 400, "effort"),
        ("POST", "default/sim/faults", b'{"fault": "flood"}', 400, "flood"),
        ("POST", "No.Good/apply", b"", 400, "DNS label"),
        ("GET", "default/objects/nodepols", None, 404, 'did you mean "nodepools"'),
        ("GET", "default/objects/pods?labelSelector=a%20in", None, 400, "a in"),
        ("GET", "default/nodes?watch=perhaps", None, 400, "watch"),
        ("GET", "default/explain/pods/default/nobody", None, 404, "default/nobody"),
        ("GET", "default/nothing", None, 404, "Not Found"),
    ],
)
def test_a_bad_request_is_answered_with_its_cause(tenon, method, path, body, status, cause):
    answered, answer = tenon.request(method, f"/v1/clusters/{path}", body)
    assert answered == status
    assert cause in answer["error"]


def test_a_body_over_the_limit_is_refused_before_it_is_read(call):
    assert call("POST", "apply", b"", {"Content-Length": str(2**26)})[0] == 413


def test_a_body_larger_than_a_nats_message_is_applied_whole_and_in_any_order(call):
    pods = [
        pod(f"p{n}", None, labels={f"label-{k}": "x" * 60 for k in range(10)}) for n in range(2000)
    ]
    items = [*pods, pod("bad", "?"), limit_range("range", defaultRequest={"cpu": "70m"})]
    status, answer = call("POST", "apply", {"kind": "List", "items": items})
    assert (status, answer["accepted"], len(answer["rejected"])) == (422, 2001, 1)
    stored = call("GET", "objects/pods")[1]["items"]
    assert [each["spec"]["containers"][0]["resources"]["requests"] for each in stored] == [
        {"cpu": "70m"}
    ] * 2000


def test_what_is_not_scheduled_by_is_not_kept(tenon, cluster, call):
    secretive = pod("web")
    secretive["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    answer = tenon.apply(secretive, manifest("Secret", "s", data={"a": "hunter2"}), cluster=cluster)
    assert answer["skipped"] == {"Secret": 1}
    assert "hunter2" not in json.dumps(call("GET", "objects/pods/web"))


def test_placements_and_nodes_are_listed_and_watched(tenon, cluster, call):
    agent = deployment("agent", None, "50m", kind="DaemonSet")
    tenon.apply(
        pool(types=["m5.large"]),
        agent,
        deployment("web", 1),
        pod("solo", namespace="shop"),
        cluster=cluster,
    )
    tenon.bound(2, cluster)
    [host] = tenon.items("nodes", cluster)
    assert (host["phase"], host["taints"], host["requested"]) == (
        "Ready",
        [],
        {"cpu": "250m", "pods": "3"},
    )
    assert host["allocatable"]["cpu"] == "1930m"
    assert [each["pod"] for each in tenon.items("placements?namespace=shop", cluster)] == [
        "shop/solo"
    ]
    assert tenon.items("nodes?labelSelector=karpenter.sh/nodepool%3Dother", cluster) == []

    with tenon.open(
        "GET", f"/v1/clusters/{cluster}/placements?watch=true&labelSelector=app%3Dweb"
    ) as watch:
        assert json.loads(watch.readline())["status"] == "Bound"
        call("DELETE", "objects/pods/solo?namespace=shop")
        call("DELETE", "objects/deployments/web")
        line = json.loads(watch.readline())
        assert (line["pod"], line["status"]) == ("default/web-0", "Removed")
    with tenon.open("GET", f"/v1/clusters/{cluster}/nodes?watch=true") as watch:
        assert json.loads(watch.readline())["node"] == host["node"]
        tenon.apply(node("given"), cluster=cluster)
        assert json.loads(watch.readline())["node"] == "given"


def test_a_pod_is_explained(tenon, cluster, call):
    def explained(name, status):
        def answer():
            return call("GET", f"explain/pods/default/{name}")[1]

        eventually(lambda: answer()["status"] == status)
        return answer()

    tenon.apply(
        pool(types=["m5.large"]),
        pod("first"),
        pod("picky", nodeSelector={"disk": "gold"}),
        cluster=cluster,
    )
    first = explained("first", "Bound")
    assert (first["reason"], first["instanceType"], first["requests"]) == (
        "NewNode",
        "m5.large",
        {"cpu": "100m"},
    )
    assert "disk" in explained("picky", "Unschedulable")["message"]
    tenon.apply(pod("second"), cluster=cluster)
    assert explained("second", "Bound")["reason"] == "FreeRoom"


def test_an_estimated_price_is_called_so(tenon, cluster, call):
    spot = pool(types=["m5.large"])
    spot["spec"]["template"]["spec"]["requirements"][0]["values"] = ["spot"]
    tenon.apply(spot, pod("web"), cluster=cluster)
    tenon.bound(1, cluster)
    assert "estimated" in tenon.items("nodes", cluster)[0]["priceNote"]
    assert "estimated" in call("GET", "explain/pods/default/web")[1]["priceNote"]


def test_a_plan_is_laid_over_the_live_cluster_and_changes_nothing(tenon, cluster, call):
    tenon.apply(pool(types=["m5.large"]), deployment("web", 1, "900m"), cluster=cluster)
    live = tenon.bound(1, cluster)
    status, plan = call("POST", "plan", deployment("web", 3, "900m"))
    assert status == 200
    [claim] = plan["nodeClaims"]
    assert sorted(each["pod"] for each in plan["placements"]) == ["default/web-1", "default/web-2"]
    assert {each["node"] for each in plan["placements"]} <= {
        live["default/web-0"]["node"],
        claim["name"],
    }
    assert plan["summary"]["pricePerHour"] == 0.096
    assert tenon.bound(1, cluster) == live
    assert call("GET", "objects/deployments/web")[1]["spec"]["replicas"] == 1


def test_health_and_metrics_are_answered(tenon):
    assert tenon.request("GET", "/healthz") == (200, "ok\n")
    assert "tenon_clusters_led" in tenon.get("/metrics")


@pytest.mark.parametrize(
    ("headers", "status"), [({"Origin": "https://example.com"}, 403), ({}, 200)]
)
def test_a_web_page_cannot_drive_tenon_and_curl_can(call, headers, status):
    assert call("POST", "apply", manifest("Namespace", "guarded"), headers)[0] == status


def test_a_malformed_request_is_not_copied_to_the_log(tenon):
    with socket.create_connection(("127.0.0.1", tenon.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nAuthorization : Bearer n0t-f0r-l0gs\x00\r\n\r\n")
        assert b" 400 " in client.makefile("rb").read()
    assert "n0t-f0r-l0gs" not in tenon.log


def test_a_compressed_body_is_held_to_the_limit_once_it_is_inflated(tenon):
    packed = {"Content-Encoding": "gzip"}
    status, answer = tenon.request(
        "POST", "/v1/clusters/default/apply", gzip.compress(b" " * 2**26, 1), packed
    )
    assert (status, "32 MiB" in answer["error"]) == (413, True)
    assert tenon.request("POST", "/v1/clusters/default/apply", b"not gzip", packed)[0] == 400
