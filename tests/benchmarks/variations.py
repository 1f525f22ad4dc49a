"""The benchmark workloads in harder settings: uneven prices, several pools, a running cluster."""

import copy
from random import Random

from tests.support.catalog import on_demand_catalog
from tests.support.workloads import HOSTNAME, generate

_CAPACITY_TYPE = "karpenter.sh/capacity-type"
_CATEGORY = "karpenter.k8s.aws/instance-category"


def spot_catalog(seed):
    """Adds spot offerings at 25% to 70% of on-demand, by family and then by size and zone."""
    catalog, random, rates = copy.deepcopy(on_demand_catalog()), Random(seed), {}
    for kind in catalog["instanceTypes"]:
        rate = rates.setdefault(kind["name"].partition(".")[0], random.uniform(0.32, 0.56))
        kind["offerings"] += [
            each
            | {
                "capacityType": "spot",
                "price": round(each["price"] * rate * random.uniform(0.8, 1.25), 5),
            }
            for each in kind["offerings"]
        ]
    return catalog


def _require(pool, key, *values):
    requirements = pool["spec"]["template"]["spec"]["requirements"]
    requirements[:] = [each for each in requirements if each["key"] != key]
    requirements.append({"key": key, "operator": "In", "values": list(values)})


def on_spot(objects):
    for each in objects:
        if each["kind"] == "NodePool":
            _require(each, _CAPACITY_TYPE, "spot", "on-demand")
    return objects


def with_pools(objects, cpus):
    """Puts two heavier pools before the default one, each limited to so many CPUs."""
    default = next(each for each in objects if each["kind"] == "NodePool")
    for name, weight, categories in (("first", 20, ("m",)), ("second", 10, ("c", "r"))):
        pool = copy.deepcopy(default)
        pool["metadata"]["name"] = name
        pool["spec"] |= {"weight": weight, "limits": {"cpu": str(cpus)}}
        _require(pool, _CATEGORY, *categories)
        objects.append(pool)
    return objects


def running_cluster(nodes, pods, pending, seed):
    """`services` running on nodes of one type, dealt out in turn, and a batch of new ones."""
    kind = next(
        each for each in on_demand_catalog()["instanceTypes"] if each["name"] == "m6a.8xlarge"
    )
    objects = generate("services", seed, pods)
    deployments = [each for each in objects if each["kind"] == "Deployment"]
    objects += [_node(kind, index) for index in range(nodes)]
    turn = 0
    for deployment in deployments:
        name, template = deployment["metadata"]["name"], deployment["spec"]["template"]
        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": f"{name}-1",
            "uid": name,
            "controller": True,
        }
        for replica in range(deployment["spec"]["replicas"]):
            metadata = {
                "name": f"{name}-1-{replica}",
                "namespace": "default",
                "ownerReferences": [owner],
            }
            objects.append(
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": metadata | template["metadata"],
                    "spec": template["spec"] | {"nodeName": f"node-{turn % nodes}"},
                    "status": {"phase": "Running"},
                }
            )
            turn += 1
    random = Random(seed)
    for deployment in random.choices(deployments, k=pending):
        deployment["spec"]["replicas"] += 1
    return objects


def _node(kind, index):
    labels = kind["labels"] | {
        HOSTNAME: f"node-{index}",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": kind["name"],
        "topology.kubernetes.io/zone": f"us-east-1{'abc'[index % 3]}",
        _CAPACITY_TYPE: "on-demand",
        "karpenter.sh/nodepool": "default",
        "karpenter.sh/initialized": "true",
    }
    status = {part: kind[part] for part in ("capacity", "allocatable")}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    metadata = {"name": f"node-{index}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
