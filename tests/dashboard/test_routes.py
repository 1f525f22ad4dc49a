"""The routes behind the dashboard, with no browser."""

import json

from tests.support.harness import eventually
from tests.support.objects import deleted, node, pod, pool


def test_reading_brings_no_cluster_into_being(tenon, cluster):
    assert tenon.get(f"/v1/clusters/{cluster}/overview")["nodes"] == []
    assert tenon.get(f"/v1/clusters/{cluster}/costs")["samples"] == []
    assert {"name": cluster} not in tenon.get("/v1/clusters")["items"]
    tenon.apply(node("n"), cluster=cluster)
    listed = tenon.get("/v1/clusters")
    assert ({"name": cluster} in listed["items"], listed["default"]) == (True, "default")


def test_the_bound_follows_the_pods_and_only_changes_are_logged(tenon, cluster):
    path = f"/v1/clusters/{cluster}/costs"

    def latest_is(price, bound):
        samples = tenon.get(path)["samples"]
        return samples and list(samples[-1].values())[1:] == [price, bound]

    fleet = pool(types=["m5.large", "m5.2xlarge"])
    tenon.apply(fleet, pod("large", "7"), pod("small", "100m"), cluster=cluster)
    eventually(lambda: latest_is(0.384, 0.384))
    tenon.request("POST", f"/v1/clusters/{cluster}/apply", deleted(pod("large")))
    eventually(lambda: latest_is(0.384, 0.096))
    assert f'tenon_lower_bound_per_hour{{cluster="{cluster}"}} 0.096' in tenon.get("/metrics")
    assert len(tenon.get(path)["samples"]) == 2


def test_a_watch_sends_only_what_changed(tenon, cluster):
    tenon.apply(node("a"), node("b"), node("c"), cluster=cluster)
    eventually(lambda: len(tenon.items("nodes", cluster)) == 3)
    with tenon.open("GET", f"/v1/clusters/{cluster}/overview?watch=true") as watch:
        lines = map(json.loads, watch)
        assert next(lines) == tenon.get(f"/v1/clusters/{cluster}/overview")
        tenon.apply(pod("one", "1", nodeName="b"), cluster=cluster)
        line = next(each for each in lines if "nodes" in each)
        assert [(each["node"], each["cpuRequested"]) for each in line["nodes"]] == [("b", 1)]
        assert line.keys() <= {"nodes", "pods", "waiting"}
        tenon.request("POST", f"/v1/clusters/{cluster}/apply", deleted(node("c")))
        assert next(each for each in lines if "removedNodes" in each) == {"removedNodes": ["c"]}


def test_placements_are_chosen_by_node(tenon, cluster):
    pods = [pod(f"on-{name}", nodeName=name) for name in "ab"]
    tenon.apply(node("a"), node("b"), *pods, cluster=cluster)
    tenon.bound(2, cluster)
    assert [each["pod"] for each in tenon.items("placements?node=b", cluster)] == ["default/on-b"]
    assert tenon.items("placements?node=c", cluster) == []


def test_only_the_dashboards_own_files_are_served(tenon):
    with tenon.open("GET", "/dashboard/main.js") as script:
        assert script.headers.get_content_type() == "text/javascript"
    with tenon.open("GET", "/") as page:
        policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    for name in ("absent.js", "index.html", "..%2Fservice.py"):
        assert tenon.request("GET", f"/dashboard/{name}")[0] == 404
    assert tenon.request("POST", "/", "token=" + "x" * 20_000)[0] == 413
