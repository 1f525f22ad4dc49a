"""The Helm chart, as Helm, the API server and Tenon's own flags see it."""

import json
import subprocess

import pytest

from tenon_cli.run.serve import serve
from tenon_runtime.settings import SERVICES
from tests.kubernetes.cluster import CHART, POOLS, rendered, run_tenon
from tests.kubernetes.control_plane import Refused, program

ON_AWS = "mode=active,cloud=aws,aws.clusterName=prod,aws.interruptionQueue=q,aws.region=eu-west-1"
VARIANTS = [
    "mode=shadow",
    f"{ON_AWS},paused=true,nats.persistence.enabled=true,serviceAccount.annotations.a=b",
    "mode=active,cloud=sim,bind=scheduler,nats.url=nats://nats:4222,existingSecret=mine",
]


def helm(*arguments):
    return subprocess.run([program("helm"), *arguments], capture_output=True, text=True)


def of_kind(kind, values):
    return [each for each in rendered("tenon", values) if each["kind"] == kind]


@pytest.mark.parametrize("values", VARIANTS)
def test_helm_and_the_api_server_accept_it(control_plane, values):
    linted = helm("lint", "--strict", CHART, "--set", values)
    assert linted.returncode == 0, linted.stdout
    objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": rendered("tenon", values)})
    control_plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", stdin=objects)


def test_every_service_gets_only_settings_that_exist_and_stays_off_the_pools_nodes():
    known = {each.envvar for each in serve.params}
    pods = [each["spec"]["template"]["spec"] for each in of_kind("Deployment", ON_AWS)]
    assert sorted(each["containers"][0]["args"][1] for each in pods) == sorted(SERVICES)
    for spec in pods:
        given = {each["name"] for each in spec["containers"][0]["env"]}
        assert {each for each in given if each.startswith("TENON_")} <= known
        [[terms]] = (each.values() for each in spec["affinity"]["nodeAffinity"].values())
        outside = {"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}
        assert terms == [{"matchExpressions": [outside]}]


def test_the_pod_monitor_finds_every_service_and_has_its_token():
    objects = rendered("tenon", "podMonitor.enabled=true,podMonitor.labels.release=prom")
    [monitor] = (each for each in objects if each["kind"] == "PodMonitor")
    selector, [endpoint] = monitor["spec"]["selector"], monitor["spec"]["podMetricsEndpoints"]
    [among] = selector["matchExpressions"]
    assert monitor["metadata"]["labels"]["release"] == "prom"
    assert among["values"] == sorted(SERVICES)
    for template in (each["spec"]["template"] for each in objects if each["kind"] == "Deployment"):
        labels, [container] = template["metadata"]["labels"], template["spec"]["containers"]
        [token] = (each["valueFrom"] for each in container["env"] if each["name"] == "TENON_TOKEN")
        assert selector["matchLabels"].items() <= labels.items()
        assert labels[among["key"]] in among["values"]
        assert endpoint["port"] in [each["name"] for each in container["ports"]]
        assert endpoint["authorization"]["credentials"] == token["secretKeyRef"]


def test_every_service_is_told_how_many_replicas_its_streams_have():
    for each in of_kind("Deployment", "nats.url=nats://nats:4222,nats.streamReplicas=3"):
        [container] = each["spec"]["template"]["spec"]["containers"]
        assert {"name": "TENON_NATS_REPLICAS", "value": "3"} in container["env"]


@pytest.mark.parametrize(("values", "of_nats"), [("mode=shadow", 1), ("nats.maxUnavailable=0", 0)])
def test_each_service_and_nats_has_a_disruption_budget_of_its_own(values, of_nats):
    objects = rendered("tenon", values)
    specs = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in objects}
    for component in (*SERVICES, "nats"):
        kind, allowed = ("StatefulSet", of_nats) if component == "nats" else ("Deployment", 1)
        owner, budget = (specs[k, f"tenon-{component}"] for k in (kind, "PodDisruptionBudget"))
        assert (budget["selector"], budget["maxUnavailable"]) == (owner["selector"], allowed)


def test_the_shadow_role_only_reads_and_no_role_reads_secrets():
    [shadow], [active] = (of_kind("ClusterRole", each) for each in ("mode=shadow", ON_AWS))
    assert {verb for rule in shadow["rules"] for verb in rule["verbs"]} == {"list", "watch"}
    resources = {each for rule in active["rules"] for each in rule["resources"]}
    assert resources.isdisjoint({"*", "secrets", "configmaps", "nodes/status"})


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("mode=active", "needs cloud=aws"),
        ("cloud=aws", "aws.clusterName"),
        ("mod=active", "mod"),
        ("nats.streamReplicas=3", "needs nats.url"),
    ],
)
def test_values_that_cannot_work_are_refused(values, complaint):
    refused = helm("template", CHART, "--set", values)
    assert (refused.returncode, complaint in refused.stderr) == (1, True)


def test_its_crds_are_those_that_tenon_prints():
    file = CHART / "crds" / "karpenter.yaml"
    assert file.read_text() == run_tenon("crds").stdout, f"run: tenon crds > {file}"


def test_the_crds_keep_fields_that_tenon_does_not_know_and_refuse_wrong_types(kube):
    ref = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    spec = {"template": {"spec": {"nodeClassRef": ref, "requirements": [], "future": 1}}}
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}}
    stored = kube.request("POST", POOLS, pool | {"spec": spec | {"limits": {"cpu": 100}}})
    assert stored["spec"]["template"] == spec["template"]
    with pytest.raises(Refused, match="weight"):
        kube.request("POST", POOLS, pool | {"spec": spec | {"weight": "heavy"}})
