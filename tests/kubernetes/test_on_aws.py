"""Active mode with `--cloud aws`: a real control plane, moto, and the test as the kubelet."""

import email
from datetime import UTC, datetime, timedelta

import yaml

from tests.support.aws.gaps import PRICES
from tests.support.harness import eventually
from tests.support.kubernetes.cluster import (
    CLAIMS,
    LEASES,
    NODES,
    PODS,
    POOLS,
    condition,
    published,
)
from tests.support.kubernetes.karpenter_on_aws import Karpenter
from tests.support.objects import deployment, manifest, pod, pool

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


def test_karpenters_machines_are_taken_over_at_every_stage(kube, account, tmp_path):
    karpenter = Karpenter(kube, account)
    karpenter.buy("leaked")
    leaked = karpenter.instances.pop("leaked")
    account.gaps.overrides[leaked] = {"LaunchTime": datetime.now(UTC) - timedelta(hours=1)}
    for stage in ("tagged", "registered", "launched", "bought"):
        karpenter.machine(stage, stage)
    karpenter.machine("in-a-reservation")
    karpenter.machine("consolidating")
    karpenter.machine("ending")
    instances = karpenter.instances
    # EC2 puts an on-demand instance in an open reservation unless it is told not to.
    account.gaps.overrides[instances["in-a-reservation"]] = {"CapacityReservationId": "cr-open"}
    disrupted = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
    for name in ("consolidating", "ending"):
        kube.request("PATCH", f"{NODES}/ip-{name}", {"spec": {"taints": disrupted}})
    kube.request("DELETE", f"{CLAIMS}/ending")
    account.gaps.overrides[instances["ending"]] = {"State": {"Name": "shutting-down"}}
    kept = sorted(instances.keys() - {"ending"})
    kube.apply(deployment("web", 3, "1500m"))
    eventually(lambda: [condition(e, "PodScheduled") for e in kube.items(PODS)] == ["True"] * 3)
    kube.scale("web", 5)  # These two wait for the claims in flight.

    earlier = len(kube.audited())
    flags = ("--cloud", "aws", "--region", account.region, "--cluster-name", account.name)
    with kube.tenon(tmp_path, "planned", *flags) as tenon:
        eventually(lambda: published(tenon, "events"))
        kube.request("DELETE", f"{LEASES}/karpenter-leader-election")
        eventually(lambda: kube.request("GET", f"{CLAIMS}/bought").get("status"))
        karpenter.boot("launched")
        karpenter.boot("bought")
        eventually(lambda: all(each["spec"].get("nodeName") for each in kube.items(PODS)))
        assert kube.request("GET", f"{NODES}/ip-ending")
        del account.gaps.overrides[instances["ending"]]
        account.ec2.terminate_instances(InstanceIds=[instances["ending"]])

        def settled():
            listed = tenon.items("nodes")
            nodes = {each["node"]: (each["phase"], each.get("pricePerHour")) for each in listed}
            claims = {e["metadata"]["name"]: condition(e, "Ready") for e in kube.items(CLAIMS)}
            is_open = not any(each["spec"].get("taints") for each in kube.items(NODES))
            return is_open and (nodes, claims) == (
                dict.fromkeys(kept, ("Ready", PRICES["m5.large"])),
                dict.fromkeys(kept, "True"),
            )

        eventually(settled)
        for claim in kube.items(CLAIMS):
            assert claim["status"]["providerID"] == karpenter.provider_id(claim["metadata"]["name"])
            assert "tenon.sh/ec2nodeclass-hash" in claim["metadata"]["annotations"]
            assert condition(claim, "Drifted") is None

        # A sweep that reports a real orphan has judged the other instances too.
        assert [e["name"] for e in eventually(lambda: events(tenon, "Orphaned"))] == [leaked]
        assert events(tenon, "NotAdopted", "Vanished") == []
        assert published(tenon, "disruptions") == []
    assert account.proxy.sent("ec2:CreateFleet") == []
    assert account.proxy.sent("ec2:TerminateInstances") == []
    assert kube.writes(earlier).keys().isdisjoint({"create nodeclaims", "create pods/eviction"})


def events(tenon, *reasons):
    return [each for each in published(tenon, "events") if each["reason"] in reasons]
