"""A whole `tenon up --cloud aws`, judged from the bus and from moto's own records."""

import os
import signal
import subprocess

import pytest

from tests.support.aws.account import AL2023, spot_warning
from tests.support.harness import TENON, Tenon, clean_environment, eventually
from tests.support.listener import Listener
from tests.support.objects import deleted, deployment, pool


@pytest.fixture
def system(account, tmp_path):
    flags = ("--cloud", "aws", "--region", account.region, "--cluster-name", account.name)
    flags += ("--interruption-queue", account.name, "--empty", "--batch-idle", "20ms")
    with Tenon(tmp_path, *flags) as tenon:
        yield tenon
    assert "Traceback" not in tenon.log, tenon.log


def spot_pool():
    spot = pool(types=["m5.large", "m5.xlarge"], after="0s")
    template = spot["spec"]["template"]
    template["metadata"]["labels"] = {"team": "web"}
    template["spec"]["requirements"][0]["values"] = ["spot"]
    template["spec"]["startupTaints"] = [{"key": "example.com/cni", "effect": "NoSchedule"}]
    return spot


def nodes_of(bus, replicas):
    """The nodes that hold the pods, if all are bound."""
    pods = bus.latest("placements", "pod").values()
    bound = [each["node"] for each in pods if each["status"] == "Bound"]
    return set(bound) if len(bound) == replicas else set()


async def test_a_workload_gets_instances_outlives_a_spot_warning_and_gives_them_back(
    system, account
):
    node_class = account.class_manifest(tags={"cost-centre": "7"}, userData="#!/bin/sh\necho hi\n")
    apart = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    workload = deployment("web", 2, "1", affinity=affinity)
    async with Listener(system.nats_url) as bus:
        await bus.publish(node_class, spot_pool(), workload)
        first = await bus.until(lambda: nodes_of(bus, 2))
        nodes, claims = {each["node"]: each for each in system.items("nodes")}, {}
        for instance_id, instance in account.instances().items():
            tags = {each["Key"]: each["Value"] for each in instance["Tags"]}
            node = nodes[tags["karpenter.sh/nodeclaim"]]
            claims[node["node"]] = instance_id
            assert (instance["InstanceType"], node["pricePerHour"]) == ("m5.large", 0.025)
            assert (instance["InstanceLifecycle"], instance["ImageId"]) == ("spot", account.image)
            assert instance["SubnetId"] == account.subnets[node["zone"][-1]]
            assert tags[f"kubernetes.io/cluster/{account.name}"] == "owned"
            assert (tags["karpenter.sh/nodepool"], tags["cost-centre"]) == ("default", "7")
            user_data = account.user_data(instance_id)
            for text in ("echo hi", account.cluster["endpoint"], "team=web", "example.com/cni"):
                assert text in user_data
        assert claims.keys() == first
        assert len(first) == 2

        warned, spared = sorted(first)
        account.send(spot_warning(claims[warned]))
        after = await bus.until(lambda: warned not in (now := nodes_of(bus, 2)) and now)
        assert spared in after
        await bus.until(lambda: "Terminated" in bus.phases(warned))
        assert list(account.instances("terminated")) == [claims[warned]]
        assert len(account.instances("running")) == 2
        eventually(lambda: account.queued() == 0)

        await bus.publish(deleted(workload))
        await bus.until(lambda: all("Terminated" in bus.phases(each) for each in after))
    assert len(account.instances("terminated")) == len(account.instances()) == 3


async def test_killing_the_launcher_during_create_fleet_leaves_exactly_one_instance(
    system, account
):
    account.gaps.lags = True  # So that only the token stands between it and a second instance.
    held, release = account.proxy.hold("ec2:CreateFleet")
    system.apply(account.class_manifest(), pool(types=["m5.large"]), deployment("web", 1))
    eventually(held.is_set)
    os.kill(system.children()["launcher"], signal.SIGKILL)
    release.set()
    eventually(lambda: any(each["phase"] == "Launched" for each in system.items("nodes")))
    account.gaps.unlisted.clear()
    system.bound(1)
    first, again = account.proxy.sent("ec2:CreateFleet")
    assert first == again
    assert system.request("GET", "/v1/clusters/default/sim/instances")[0] == 404
    assert len(account.instances()) == 1


async def test_a_class_says_why_it_is_not_ready_and_a_new_image_replaces_its_node(system, account):
    def status():
        return system.get("/v1/clusters/default/objects/ec2nodeclasses/default")["status"]

    def class_events():
        return [
            (e["reason"], e["message"]) for e in bus.heard["events"] if e["kind"] == "EC2NodeClass"
        ]

    async with Listener(system.nats_url) as bus:
        unselected = account.class_manifest(subnetSelectorTerms=[{"id": "subnet-0"}])
        await bus.publish(unselected, pool(types=["m5.large"]), deployment("web", 1))
        await bus.pods("Unschedulable", 1)
        assert await bus.until(class_events) == [
            ("NodeClassNotReady", "spec.subnetSelectorTerms selects nothing")
        ]
        assert account.instances() == {}
        explained = system.get("/v1/clusters/default/explain/pods/default/web-0")
        assert explained["message"].endswith("spec.subnetSelectorTerms selects nothing")
        assert status()["conditions"][-1]["status"] == "False"

        await bus.publish(account.class_manifest())
        [old] = await bus.until(lambda: nodes_of(bus, 1))
        assert class_events()[-1][0] == "NodeClassReady"
        assert {each["id"] for each in status()["subnets"]} == set(account.subnets.values())
        assert status()["conditions"][-1] == {"type": "Ready", "status": "True"}

        release = "amazon-eks-node-al2023-x86_64-standard-1.33-v20250704"
        image = account.publish(f"{AL2023}/x86_64/standard/{release}/image_id")
        await bus.publish(account.class_manifest(amiSelectorTerms=[{"alias": "al2023@v20250704"}]))
        await bus.until(lambda: "Terminated" in bus.phases(old) and nodes_of(bus, 1))
        assert {each["reason"] for each in bus.heard["disruptions"]} == {"Drifted"}
    assert [each["ImageId"] for each in account.instances("running").values()] == [image]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cloud aws --region us-east-1", "needs --cluster-name"),
        ("--cloud aws --cluster-name shop", "no AWS region is set"),
        ("--cloud aws --cluster-name shop* --region us-east-1", "not the name of an EKS cluster"),
        ("--interruption-queue shop", "need --cloud aws"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(tmp_path, flags, cause):
    command = [*TENON, "up", "--data-dir", tmp_path, *flags.split()]
    result = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert result.returncode == 2
    assert cause in result.stderr
