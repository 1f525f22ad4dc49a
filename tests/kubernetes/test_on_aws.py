"""Active mode with `--cloud aws`: a real control plane, moto, and the test as the kubelet."""

import email
from datetime import UTC, datetime

import yaml

from tests.support.harness import eventually
from tests.support.kubernetes.cluster import CLAIMS, NODES, PODS, POOLS, condition
from tests.support.objects import manifest, pod, pool

CLASS = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default"


def registration(account, instance):
    """The Node that a kubelet makes of the instance's user data."""
    [node_config] = email.message_from_string(
        account.user_data(instance["InstanceId"])
    ).get_payload()
    kubelet = yaml.safe_load(node_config.get_payload())["spec"]["kubelet"]
    pairs = kubelet["flags"][0].removeprefix("--node-labels=").split(",")
    name, zone = instance["PrivateDnsName"], instance["Placement"]["AvailabilityZone"]
    labels = dict(each.split("=") for each in pairs) | {"kubernetes.io/hostname": name}
    room = {"cpu": "2", "memory": "7700Mi", "pods": "29", "ephemeral-storage": "20Gi"}
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": datetime.now(UTC).isoformat()}
    spec = {"providerID": f"aws:///{zone}/{instance['InstanceId']}"}
    return manifest(
        "Node",
        name,
        labels=labels,
        spec=spec | {"taints": kubelet["config"]["registerWithTaints"]},
        status={"capacity": room, "allocatable": room, "conditions": [ready]},
    )


def test_an_instance_joins_takes_its_pod_and_ends_with_its_pool(kube, account, tmp_path):
    flags = ("--cloud", "aws", "--region", account.region, "--cluster-name", account.name)
    with kube.tenon(tmp_path, "planned", *flags) as tenon:
        kube.apply(account.class_manifest(), pool(types=["m5.large"]), pod("web"))
        eventually(
            lambda: any(condition(each, "Launched") == "True" for each in kube.items(CLAIMS))
        )
        [instance] = account.instances().values()
        eventually(lambda: condition(kube.request("GET", CLASS), "Ready") == "True")
        status = kube.request("GET", CLASS)["status"]
        assert {each["id"] for each in status["subnets"]} == set(account.subnets.values())
        assert [each["id"] for each in status["amis"]] == [account.image]

        joining = registration(account, instance)
        name = joining["metadata"]["name"]
        kube.request("POST", NODES, joining)
        eventually(lambda: kube.request("GET", f"{PODS}/web")["spec"].get("nodeName") == name)
        [node], [claim] = kube.items(NODES), kube.items(CLAIMS)
        assert node["metadata"]["labels"]["karpenter.k8s.aws/instance-family"] == "m5"
        assert node["metadata"]["labels"]["karpenter.k8s.aws/ec2nodeclass"] == "default"
        assert "karpenter.sh/unregistered" not in str(node["spec"].get("taints"))
        assert claim["status"]["providerID"] == joining["spec"]["providerID"]
        assert claim["status"]["imageID"] == account.image

        kube.request("DELETE", f"{PODS}/web?gracePeriodSeconds=0")
        # Watches keep no order among them, and a claim deleted under a pod would be replaced.
        eventually(lambda: not tenon.items("placements"))
        kube.request("DELETE", POOLS)
        eventually(lambda: not kube.items(NODES) and not kube.items(CLAIMS))
    assert list(account.instances("terminated")) == list(account.instances())
    assert len(account.instances()) == 1
