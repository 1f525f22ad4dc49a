"""The pools, workloads and running nodes of which the cluster shapes are made."""

from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

Object = dict[str, Any]

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
ARCH = "kubernetes.io/arch"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
CATEGORY = "karpenter.k8s.aws/instance-category"
FAMILY = "karpenter.k8s.aws/instance-family"
GENERATION = "karpenter.k8s.aws/instance-generation"
TEAM = "example.com/team"
EBS = "ebs.csi.aws.com"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
BOTH_MARKETS = ("spot", "on-demand")
BOTH_ARCHES = ("amd64", "arm64")

MILLICPUS = (100, 100, 200, 250, 250, 500, 500, 500, 1000, 1000, 2000)
MEAN_CPUS = sum(MILLICPUS) / len(MILLICPUS) / 1000
REPLICAS = (2, 2, 3, 3, 3, 4, 6, 8, 12, 20, 47)
PODS_PER_TEAM = 50
PODS_PER_NODE = 8


# Kubernetes objects


def manifest(api_version: str, kind: str, name: str, spec: Object, **metadata: Any) -> Object:
    metadata = {"name": name, **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def among(key: str, *values: str, **more: Any) -> Object:
    return {"key": key, "operator": "In", "values": list(values), **more}


def pool(
    name: str = "default",
    *extra: Object,
    markets: tuple[str, ...] = ("on-demand",),
    arches: tuple[str, ...] = ("amd64",),
    team: str = "",
    **spec: Any,
) -> Object:
    requirements = [
        among(CAPACITY_TYPE, *markets),
        among(ARCH, *arches),
        among("kubernetes.io/os", "linux"),
        among(CATEGORY, "c", "m", "r"),
        {"key": GENERATION, "operator": "Gt", "values": ["2"]},
        *extra,
    ]
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    template: Object = {"spec": {"requirements": requirements, "nodeClassRef": node_class}}
    if team:
        template["metadata"] = {"labels": {TEAM: team}}
        template["spec"]["taints"] = [team_taint(team)]
    return manifest("karpenter.sh/v1", "NodePool", name, {"template": template, **spec})


def team_taint(team: str) -> Object:
    return {"key": TEAM, "value": team, "effect": "NoSchedule"}


def on_team(team: str) -> Object:
    return {"nodeSelector": {TEAM: team}, "tolerations": [team_taint(team)]}


def sized(millicpu: int, mebibytes: int) -> Object:
    resources = {"requests": {"cpu": f"{millicpu}m", "memory": f"{mebibytes}Mi"}}
    return {"containers": [{"name": "app", "image": "example.com/app:1", "resources": resources}]}


def any_size(rng: Random) -> Object:
    millicpu = rng.choice(MILLICPUS)
    return sized(millicpu, millicpu * rng.choice((1, 2, 2, 4, 4, 8)))


def workload(name: str, replicas: int | None, pod: Object, kind: str = "Deployment") -> Object:
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec: Object = {"selector": {"matchLabels": {"app": name}}, "template": template}
    if replicas is not None:
        spec["replicas"] = replicas
    return manifest("apps/v1", kind, name, spec, namespace="default")


def daemon_set(name: str, millicpu: int = 50, **spec: Any) -> Object:
    pod = sized(millicpu, 64) | {"tolerations": [{"operator": "Exists"}], **spec}
    return workload(name, None, pod, "DaemonSet")


def usual_daemons() -> list[Object]:
    return [daemon_set(name) for name in ("cni", "proxy", "logs")]


def term(key: str, app: str) -> Object:
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def spread(key: str, app: str, when: str = "DoNotSchedule", skew: int = 1) -> Object:
    return term(key, app) | {"maxSkew": skew, "whenUnsatisfiable": when}


def rather_apart(app: str, key: str = HOSTNAME) -> Object:
    wish = {"weight": 100, "podAffinityTerm": term(key, app)}
    return {"affinity": {"podAntiAffinity": {PREFERRED: [wish]}}}


def priority_class(name: str, value: int) -> Object:
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return header | {"metadata": {"name": name}, "value": value}


def apps(rng: Random, pods: int, prefix: str = "app") -> Iterator[tuple[str, int]]:
    """Names and replica counts that add up to `pods`. Most are small, and the mean is ten."""
    for index in count():
        if pods <= 0:
            return
        replicas = min(pods, rng.choice(REPLICAS))
        pods -= replicas
        yield f"{prefix}-{index}", replicas


# Kinds of workload


def services(rng: Random, pods: int, prefix: str = "app", **spec: Any) -> list[Object]:
    """Deployments, half of which spread over zones."""
    made = []
    for name, replicas in apps(rng, pods, prefix):
        rules = {"topologySpreadConstraints": [spread(ZONE, name)]} if rng.random() < 0.5 else {}
        made.append(workload(name, replicas, any_size(rng) | rules | spec))
    return made


def spread_services(rng: Random, pods: int, prefix: str = "web", **spec: Any) -> list[Object]:
    def rules(app: str) -> Object:
        constraints = [spread(key, app) for key in (ZONE, HOSTNAME, CAPACITY_TYPE)]
        return {"topologySpreadConstraints": constraints} | rather_apart(app)

    return [
        workload(name, replicas, any_size(rng) | rules(name) | spec)
        for name, replicas in apps(rng, pods, prefix)
    ]


def pairs(rng: Random, pods: int, prefix: str = "pair", **spec: Any) -> list[Object]:
    """The Kubernetes manual's example: one cache to a node, and one server beside each cache."""
    made = []
    for name, replicas in apps(rng, pods // 2, prefix):
        cache = f"{name}-cache"
        alone = {"podAntiAffinity": {REQUIRED: [term(HOSTNAME, cache)]}}
        beside = {
            "podAntiAffinity": {REQUIRED: [term(HOSTNAME, name)]},
            "podAffinity": {REQUIRED: [term(HOSTNAME, cache)]},
        }
        made.append(workload(cache, replicas, any_size(rng) | {"affinity": alone} | spec))
        made.append(workload(name, replicas, any_size(rng) | {"affinity": beside} | spec))
    return made


def databases(rng: Random, pods: int, prefix: str = "db", **spec: Any) -> list[Object]:
    """StatefulSets with one pod to a node, whose volumes are bound in zones by turns."""
    made = []
    for name, replicas in apps(rng, pods, prefix):
        alone = {"affinity": {"podAntiAffinity": {REQUIRED: [term(HOSTNAME, name)]}}}
        database = workload(name, replicas, any_size(rng) | alone | spec, "StatefulSet")
        claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
        database["spec"] |= {"serviceName": name, "volumeClaimTemplates": claims}
        made.append(database)
        for index in range(replicas):
            made += bound_volume(f"data-{name}-{index}", ZONES[index % len(ZONES)])
    return made


def claim_spec() -> Object:
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}


def bound_volume(name: str, zone: str) -> list[Object]:
    volume = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "csi": {"driver": EBS, "volumeHandle": name},
        "nodeAffinity": {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [among(ZONE, zone)]}]}
        },
    }
    claim = claim_spec() | {"volumeName": name}
    return [
        manifest("v1", "PersistentVolume", name, volume),
        manifest("v1", "PersistentVolumeClaim", name, claim, namespace="default"),
    ]


def stuck(rng: Random, pods: int, prefix: str = "stuck") -> list[Object]:
    """Deployments that can never run, each for one of four reasons."""
    made = []
    for name, replicas in apps(rng, pods, prefix):
        faults = (
            {"nodeSelector": {TEAM: name}},
            {"nodeSelector": {ZONE: "eu-west-1a"}},
            sized(900_000, 1024),
            {"affinity": {"podAffinity": {REQUIRED: [term(ZONE, f"{name}-missing")]}}},
        )
        made.append(workload(name, replicas, any_size(rng) | rng.choice(faults)))
    return made


def selective_daemons(rng: Random) -> list[Object]:
    """27 DaemonSets that each run on some nodes only."""
    selectors = [
        *({ARCH: each} for each in BOTH_ARCHES),
        *({CAPACITY_TYPE: each} for each in BOTH_MARKETS),
        *({ZONE: each} for each in ZONES),
        *({CATEGORY: each} for each in "cmr"),
        *({GENERATION: each} for each in "5678"),
        *({FAMILY: each} for each in ("c5", "c6a", "c6g", "m5", "m6a", "m6g", "r5", "r6a")),
        *({TEAM: f"team-{each}"} for each in range(5)),
    ]
    return [
        daemon_set(f"agent-{index}", rng.choice((10, 25, 50)), nodeSelector=selector)
        for index, selector in enumerate(selectors)
    ]


def prioritised(rng: Random, objects: list[Object], levels: int = 20) -> list[Object]:
    for each in objects:
        if each["kind"] in ("Deployment", "StatefulSet"):
            each["spec"]["template"]["spec"]["priorityClassName"] = f"p{rng.randrange(levels)}"
    return [*(priority_class(f"p{level}", 100 * level) for level in range(levels)), *objects]


def cpu_limit(pods: int, share: float) -> Object:
    return {"cpu": str(round(pods * MEAN_CPUS * share))}


def varied() -> list[Object]:
    return [
        {"key": FAMILY, "operator": "Exists", "minValues": 5},
        {"key": INSTANCE_TYPE, "operator": "Exists", "minValues": 10},
    ]


def team_objects(rng: Random, pools: int, **spec: Any) -> list[Object]:
    made = usual_daemons()
    for team in (f"team-{index}" for index in range(pools)):
        made.append(pool(team, team=team, **spec))
        made += services(rng, PODS_PER_TEAM, team, **on_team(team))
    return made


# Running clusters


def running(objects: list[Object]) -> list[Object]:
    """Deals each workload's pods round its pool's nodes, whose zones and markets go by turns."""
    pools = {each["metadata"]["name"]: each for each in objects if each["kind"] == "NodePool"}
    owners: dict[str, list[Object]] = {name: [] for name in pools}
    for each in objects:
        name = each["metadata"]["name"]
        if each["kind"] in ("Deployment", "StatefulSet") and not name.startswith("stuck"):
            selector = each["spec"]["template"]["spec"].get("nodeSelector", {})
            owners[selector.get(TEAM, "default")].append(each)
    made = list(objects)
    for name, workloads in owners.items():
        replicas = [each["spec"]["replicas"] for each in workloads]
        rounds = max(1, round(sum(replicas) / PODS_PER_NODE / 6))
        nodes = [node(pools[name], index) for index in range(6 * rounds)]
        made += nodes
        turn = 0
        for each in workloads:
            for index in range(each["spec"]["replicas"]):
                made.append(pod_of(each, index, nodes[(turn + index) % len(nodes)]))
            if not each["metadata"]["name"].endswith("-cache"):  # Its server comes next.
                turn += -(-each["spec"]["replicas"] // len(ZONES)) * len(ZONES)
    return made


def node(node_pool: Object, index: int) -> Object:
    pool_name, template = node_pool["metadata"]["name"], node_pool["spec"]["template"]
    name, sold_as = f"{pool_name}-node-{index}", template["spec"]["requirements"][0]["values"]
    labels = template.get("metadata", {}).get("labels", {}) | {
        HOSTNAME: name,
        ZONE: ZONES[index % len(ZONES)],
        CAPACITY_TYPE: sold_as[index % len(sold_as)],
        INSTANCE_TYPE: "m5.4xlarge",
        ARCH: "amd64",
        CATEGORY: "m",
        FAMILY: "m5",
        GENERATION: "5",
        "kubernetes.io/os": "linux",
        "karpenter.sh/nodepool": pool_name,
        "karpenter.sh/registered": "true",
        "karpenter.sh/initialized": "true",
    }
    spec = {"taints": template["spec"].get("taints", [])}
    status = {
        "capacity": {"cpu": "16", "memory": "60620Mi", "pods": "234"},
        "allocatable": {"cpu": "15890m", "memory": "57691Mi", "pods": "234"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return manifest("v1", "Node", name, spec, labels=labels) | {"status": status}


def pod_of(owner: Object, index: int, host: Object) -> Object:
    owner_name, template = owner["metadata"]["name"], owner["spec"]["template"]
    name = f"{owner_name}-{index}"
    spec = template["spec"] | {"nodeName": host["metadata"]["name"]}
    if owner["kind"] == "StatefulSet":
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
    reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "name": owner_name}
    metadata = template["metadata"] | {
        "namespace": "default",
        "ownerReferences": [reference | {"uid": owner_name, "controller": True}],
    }
    return manifest("v1", "Pod", name, spec, **metadata) | {"status": {"phase": "Running"}}
