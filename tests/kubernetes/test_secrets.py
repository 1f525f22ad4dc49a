"""What an API server holds and Tenon does not schedule by reaches nothing of Tenon's."""

import asyncio
import json

from tests.support.canary import (
    CANARY,
    USER_DATA,
    answers,
    files_holding,
    node_class,
    secretive,
    stored,
)
from tests.support.harness import eventually
from tests.support.kubernetes.cluster import PODS, run_tenon
from tests.support.objects import deployment, pool


def test_no_secret_of_a_watched_cluster_is_kept_or_repeated(kube, tmp_path):
    web = secretive(deployment("web", 1))
    spec = web["spec"]["template"]["spec"]
    del spec["ephemeralContainers"], web["metadata"]["managedFields"]  # No API server takes these.
    for container in (*spec["containers"], *spec["initContainers"]):
        container.pop("livenessProbe")
    terms = {f"{e}SelectorTerms": [{"tags": {"a": "b"}}] for e in ("subnet", "securityGroup")}
    kube.apply(pool(), node_class(USER_DATA, role="nodes", **terms), web)
    assert CANARY in json.dumps(eventually(lambda: kube.items(PODS)))

    with kube.tenon(tmp_path, "shadow", "--log-level", "debug") as tenon:
        route = "/v1/clusters/default/shadow"
        eventually(lambda: tenon.request("GET", route)[1].get("nodeClaims"))
        said = answers(tenon, "default") + str(tenon.get(route))
        streams = asyncio.run(stored(tenon, "default"))
    saved = run_tenon("snapshot", "--kubeconfig", kube.kubeconfig)
    for text in (said, saved.stdout + saved.stderr, tenon.log):
        assert "web-" in text
        assert CANARY not in text
        assert USER_DATA not in text
    assert b"default/web-" in streams["TENON_LOG_objects_default"]
    assert [name for name, data in streams.items() if CANARY.encode() in data] == []
    assert files_holding(tenon, CANARY) == set()
