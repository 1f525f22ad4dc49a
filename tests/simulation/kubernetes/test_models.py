"""The simulated control plane does what Kubernetes does. Tenon has no part in these tests."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from tests.support import clock
from tests.support.simulated_kubernetes.api_server import ApiServer, Refused
from tests.support.simulated_kubernetes.controllers import (
    DELETION_COST,
    Controllers,
    scale_down_order,
)
from tests.support.simulated_kubernetes.objects import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    ZONE,
    condition_of,
    is_active,
    is_deleting,
    is_ready,
    key_of,
    labels_of,
    name_of,
    node_of,
    timestamp,
    uid_of,
)
from tests.support.simulated_kubernetes.plugins import Cache, Filters, PodInfo, scores
from tests.support.simulated_kubernetes.scheduler import Scheduler

WEB = {"matchLabels": {"app": "web"}}
SAME_HOST = {"topologyKey": HOSTNAME, "labelSelector": WEB}
NOW = clock.START


def a_node(name, zone="a", cpu=4, **spec):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: zone}},
        "spec": spec,
        "status": {"allocatable": {"cpu": cpu, "memory": f"{cpu}Gi", "pods": 110}},
    }


def a_template(app="web", cpu="1", memory="1Gi", image="1", ports=(), **spec):
    requests = {"cpu": cpu, "memory": memory}
    container = {"image": image, "ports": ports, "resources": {"requests": requests}}
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container], **spec}}


def a_deployment(replicas, **template):
    spec = {"replicas": replicas, "selector": WEB, "template": a_template(**template)}
    return {"kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec}


def cache_with(nodes, pods_by_node):
    cache = Cache()
    for node in nodes:
        cache.set_node(node)
    for name, pod in pods_by_node.items():
        cache.add_pod(PodInfo(pod), name)
    return cache


def scored(pod, nodes, pods_by_node, siblings=None):
    cache = cache_with(nodes, pods_by_node)
    return scores(cache, PodInfo(pod), list(cache.nodes.values()), siblings)


@asynccontextmanager
async def control_plane(**options):
    """Its kubelets start and stop every pod in a second."""
    server = ApiServer(**options)

    def kubelet(key):
        if (pod := server.objects["pods"].get(key)) and is_deleting(pod):
            server.delete("pods", key, {"gracePeriodSeconds": 0})
        elif pod and node_of(pod) and not is_ready(pod):
            server.set_condition(pod, {"type": "Ready", "status": "True"}, phase="Running")

    later = asyncio.get_running_loop().call_later
    server.watchers["pods"].append(lambda _, pod: pod and later(1, kubelet, key_of(pod)))
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each(server).run()) for each in (Scheduler, Controllers)]
        yield server, server.objects["pods"].values()
        for task in tasks:
            task.cancel()


async def apply(server, *objects, seconds=30):
    for each in objects:
        server.apply(each)
    await asyncio.sleep(seconds)


def test_an_emptier_and_better_balanced_node_scores_higher():
    busy = {"n2": a_template("db", cpu="2", memory="0")}
    # Taints and spreading give each node 500. The rest is LeastAllocated and BalancedAllocation.
    assert scored(a_template(), [a_node("n1"), a_node("n2")], busy) == [
        500 + 75 + 100,
        500 + 50 + 75,
    ]


def test_a_soft_taint_outweighs_free_room():
    tainted = a_node("n1", cpu=64, taints=[{"key": "leaving", "effect": "PreferNoSchedule"}])
    empty, full = scored(a_template(), [tainted, a_node("n2", cpu=1)], {})
    assert full > empty


@pytest.mark.parametrize(
    ("affinity", "siblings"),
    [
        ({}, WEB),
        ({"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": SAME_HOST}]}}, None),
    ],
)
def test_a_replica_prefers_a_node_without_its_siblings(affinity, siblings):
    nodes, pods = [a_node("n1"), a_node("n2")], {"n1": a_template(), "n2": a_template("db")}
    beside, apart = scored(a_template(affinity=affinity), nodes, pods, siblings)
    assert apart > beside


@pytest.mark.parametrize(
    ("pod", "plugin"),
    [
        (a_template(cpu="3"), None),
        (a_template(cpu="3001m"), "NodeResourcesFit"),
        (a_template(nodeSelector={ZONE: "b"}), "NodeAffinity"),
        (a_template(ports=[{"hostPort": 80}]), "NodePorts"),
        (a_template(affinity={"podAntiAffinity": {REQUIRED: [SAME_HOST]}}), "InterPodAffinity"),
        (
            a_template(
                topologySpreadConstraints=[
                    SAME_HOST | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                ]
            ),
            "PodTopologySpread",
        ),
    ],
)
def test_a_filter_refuses_a_node(pod, plugin):
    nodes = [a_node("n1"), a_node("n2", "b", unschedulable=True)]  # A cordoned node is a domain.
    cache = cache_with(nodes, {"n1": a_template(ports=[{"hostPort": 80}])})
    refusals = map(Filters(cache, PodInfo(pod)).refusal, cache.nodes.values())
    assert list(refusals) == [plugin, "NodeUnschedulable"]


def a_replica(name, node, age=100, phase="Running", ready="True", cost=0):
    since = timestamp(NOW - age)
    metadata = {"name": name, "uid": name, "creationTimestamp": since}
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": since}]
    return {
        "metadata": metadata | {"annotations": {DELETION_COST: str(cost)}},
        "spec": {"nodeName": node},
        "status": {"phase": phase, "conditions": conditions},
    }


def test_a_replica_set_scales_down_in_kubernetes_order():
    pods = [
        a_replica("unassigned", "", phase="Pending", ready="False"),
        a_replica("pending", "n1", phase="Pending", ready="False"),
        a_replica("not-ready", "n2", ready="False"),
        a_replica("cheap", "n3", cost=-1),
        a_replica("crowded-1", "n4"),
        a_replica("crowded-2", "n4", age=1000),
        a_replica("young", "n5", age=10),
        # Ages from 69 s to 137 s are equal, and the UID decides.
        a_replica("a-older", "n6", age=130),
        a_replica("b-newer", "n7", age=70),
    ]
    assert list(map(name_of, scale_down_order(pods[::-1], pods, NOW))) == list(map(name_of, pods))


def test_pods_are_created_at_the_controllers_pace_and_wait_for_a_node():
    async def scene():
        async with control_plane(topology_labels=True) as (server, pods):
            await apply(server, a_deployment(100, cpu="10m", memory="1Mi"), seconds=2)
            assert 30 < len(pods) <= 30 + 2 * 20
            await apply(server, a_node("n1", unschedulable=True))
            reasons = Counter(condition_of(each, "PodScheduled")["reason"] for each in pods)
            assert reasons == {"Unschedulable": 100}
            await apply(server, a_node("n1", unschedulable=None), seconds=5)
            assert Counter((node_of(e), labels_of(e)[ZONE]) for e in pods) == {("n1", "a"): 100}

    clock.run(scene())


def test_a_rolling_update_keeps_within_its_surge_and_unavailability():
    async def scene():
        async with control_plane() as (server, pods):
            await apply(server, a_node("n1", cpu=64), a_deployment(8))
            old, counts = set(map(uid_of, pods)), []

            def count(*_):
                active = list(filter(is_active, pods))
                counts.append((len(active), sum(map(is_ready, active))))

            server.watchers["pods"].append(count)
            await apply(server, a_deployment(8, image="2"))
            assert old.isdisjoint(map(uid_of, pods))
            assert counts[-1] == (8, 8)
            assert max(active for active, _ in counts) == 10
            assert min(ready for _, ready in counts) == 6

    clock.run(scene())


def test_a_budget_refuses_an_eviction_until_the_last_pod_is_replaced():
    async def scene():
        budget = a_deployment(0) | {"kind": "PodDisruptionBudget"}
        budget["spec"] = {"selector": WEB, "maxUnavailable": 1}
        async with control_plane() as (server, pods):
            await apply(server, a_node("n1"), a_deployment(3), budget)
            first, second, _ = map(key_of, pods)
            assert is_deleting(server.evict(first, {}))
            for _ in range(2):  # Before the controller has seen the first eviction, and after.
                with pytest.raises(Refused, match="disruption budget"):
                    server.evict(second, {})
                await asyncio.sleep(0.5)
            await asyncio.sleep(5)
            assert is_deleting(server.evict(second, {}))

    clock.run(scene())


def test_a_finalizer_keeps_a_deleted_object_and_a_stale_write_is_refused():
    async def scene():
        server = ApiServer()
        node = server.apply(a_node("n1") | {"metadata": {"name": "n1", "finalizers": ["keep"]}})
        server.delete("nodes", "n1")
        with pytest.raises(Refused, match="resourceVersion"):
            server.patch("nodes", "n1", {"metadata": node["metadata"] | {"finalizers": []}})
        assert is_deleting(server.get("nodes", "n1"))
        server.patch("nodes", "n1", {"metadata": {"finalizers": []}})
        assert not server.objects["nodes"]

    clock.run(scene())
