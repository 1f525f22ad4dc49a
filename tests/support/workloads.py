"""Seeded benchmark workloads, as lists of Kubernetes objects.

Each workload comes with its NodePools and DaemonSets, and all of its pods can be
scheduled on the catalog `tests/benchmarks/ec2-us-east-1.json`.
`trace` replays a CSV file of your own, with the columns cpu_milli, memory_mib, gpus and count.
"""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

Object = dict[str, Any]

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
GENERATION = "karpenter.k8s.aws/instance-generation"
GPU = "nvidia.com/gpu"
PODS_PER_SERVICE = 20

# Each maps a value to the percentage of services that ask for it.
SERVICE_MILLICPU = {50: 6, 100: 18, 200: 10, 250: 18, 500: 24, 1000: 13, 1500: 3, 2000: 6, 4000: 2}
SERVICE_MEBIBYTES_PER_CPU = {512: 6, 1024: 16, 2048: 28, 4096: 28, 8192: 16, 16384: 6}


# Kubernetes objects


def _object(api_version: str, kind: str, spec: Object, **metadata: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _container(name: str, millicpu: int, mebibytes: int, gpus: int = 0) -> Object:
    resources: Object = {"requests": {"cpu": f"{millicpu}m"}}
    if mebibytes:
        resources["requests"]["memory"] = f"{mebibytes}Mi"
    if gpus:
        resources["requests"][GPU] = str(gpus)
        resources["limits"] = {GPU: str(gpus)}
    return {"name": name, "image": f"example.com/{name}:1", "resources": resources}


def _pod_spec(millicpu: int, mebibytes: int, gpus: int = 0) -> Object:
    spec: Object = {"containers": [_container("app", millicpu, mebibytes, gpus)]}
    if gpus:
        spec["tolerations"] = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    return spec


def _pod(name: str, labels: dict[str, str], spec: Object) -> Object:
    return _object("v1", "Pod", spec, name=name, namespace="default", labels=labels)


def _template(app: str, spec: Object) -> Object:
    return {"metadata": {"labels": {"app": app}}, "spec": spec}


def _deployment(name: str, replicas: int, pod_spec: Object) -> Object:
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": _template(name, pod_spec),
    }
    return _object("apps/v1", "Deployment", spec, name=name, namespace="default")


def _job(name: str, pods: int, pod_spec: Object) -> Object:
    template = _template(name, pod_spec | {"restartPolicy": "Never"})
    spec = {"parallelism": pods, "completions": pods, "template": template}
    return _object("batch/v1", "Job", spec, name=name, namespace="default")


def _term(key: str, labels: dict[str, str]) -> Object:
    return {"topologyKey": key, "labelSelector": {"matchLabels": dict(labels)}}


def _spread(
    key: str, labels: dict[str, str], max_skew: int = 1, when: str = "DoNotSchedule"
) -> Object:
    return _term(key, labels) | {"maxSkew": max_skew, "whenUnsatisfiable": when}


def _required(term: Object) -> Object:
    return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}


def _preferred(**term: Object) -> Object:
    return {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, **term}]}


def _requirement(key: str, operator: str, *values: str) -> Object:
    return {"key": key, "operator": operator, "values": list(values)}


def _node_pool(name: str, categories: Sequence[str]) -> Object:
    node = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "expireAfter": "720h",
        "requirements": [
            _requirement("kubernetes.io/os", "In", "linux"),
            _requirement("kubernetes.io/arch", "In", "amd64"),
            _requirement("karpenter.sh/capacity-type", "In", "on-demand"),
            _requirement("karpenter.k8s.aws/instance-category", "In", *categories),
            _requirement(GENERATION, "Gt", "2"),
        ],
    }
    spec = {
        "template": {"spec": node},
        "limits": {"cpu": "10000000"},
        "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "1m"},
    }
    return _object("karpenter.sh/v1", "NodePool", spec, name=name)


def _gpu_node_pool() -> Object:
    pool = _node_pool("gpu", ("g", "p"))
    node = pool["spec"]["template"]["spec"]
    node["requirements"].append(
        _requirement("karpenter.k8s.aws/instance-gpu-manufacturer", "In", "nvidia")
    )
    node["taints"] = [{"key": GPU, "value": "true", "effect": "NoSchedule"}]
    return pool


def _daemon_set(name: str, millicpu: int, mebibytes: int) -> Object:
    pod_spec = _pod_spec(millicpu, mebibytes) | {"tolerations": [{"operator": "Exists"}]}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": _template(name, pod_spec)}
    return _object("apps/v1", "DaemonSet", spec, name=name, namespace="kube-system")


def _cluster() -> list[Object]:
    return [
        _node_pool("default", ("c", "m", "r")),
        _daemon_set("aws-node", 50, 0),
        _daemon_set("kube-proxy", 100, 0),
        _daemon_set("ebs-csi-node", 30, 120),
        _daemon_set("log-shipper", 50, 128),
    ]


# Random draws


def _weighted(rng: Random, weights: dict[int, int]) -> int:
    return rng.choices(list(weights), list(weights.values()))[0]


def _split(rng: Random, total: int, parts: int, sigma: float) -> list[int]:
    """Split `total` into at most `parts` positive, log-normally distributed counts."""
    parts = min(parts, total)
    weights = [rng.lognormvariate(0, sigma) for _ in range(parts)]
    counts = [1] * parts
    for index in rng.choices(range(parts), weights, k=total - parts):
        counts[index] += 1
    return counts


def _even_draws(rng: Random, count: int) -> list[float]:
    """Evenly spaced numbers in (0, 1), shuffled, so that every seed gets the same shares."""
    return [(index + 0.5) / count for index in rng.sample(range(count), count)]


def _service_spec(
    rng: Random, name: str, replicas: int, sidecar: float, zone_rule: float, node_rule: float
) -> Object:
    """A long-running service. The three draws in (0, 1) pick its sidecar and its rules."""
    millicpu = _weighted(rng, SERVICE_MILLICPU)
    mebibytes_per_cpu = _weighted(rng, SERVICE_MEBIBYTES_PER_CPU)
    mebibytes = max(1, round(millicpu * mebibytes_per_cpu / 64_000)) * 64
    spec = _pod_spec(millicpu, mebibytes)

    if sidecar < 0.08:
        spec["containers"].append(_container("proxy", 100, 128))
    elif sidecar < 0.12:
        spec["initContainers"] = [_container("agent", 50, 64) | {"restartPolicy": "Always"}]

    own = {"app": name}
    spreads: list[Object] = []
    if zone_rule < 0.50:
        spreads.append(_spread(ZONE, own))
    elif zone_rule < 0.53:
        spreads.append(_spread(ZONE, own, when="ScheduleAnyway"))

    # Only smaller services get a per-node rule: on a large one, that rule alone
    # would set the node count and leave nothing to pack.
    if replicas > 40:
        node_rule = 1.0
    if node_rule < 0.11:
        spec["affinity"] = {"podAntiAffinity": _required(_term(HOSTNAME, own))}
    elif node_rule < 0.22:
        spreads.append(_spread(HOSTNAME, own, max_skew=rng.choice((1, 1, 2, 3))))
    elif node_rule < 0.26:
        spec["affinity"] = {"podAntiAffinity": _preferred(podAffinityTerm=_term(HOSTNAME, own))}
    elif node_rule < 0.28:
        recent = {"matchExpressions": [_requirement(GENERATION, "Gt", "5")]}
        spec["affinity"] = {"nodeAffinity": _preferred(preference=recent)}

    if spreads:
        spec["topologySpreadConstraints"] = spreads
    return spec


def _deployments(rng: Random, counts: Sequence[int]) -> list[Object]:
    sidecars, zone_rules, node_rules = (_even_draws(rng, len(counts)) for _ in range(3))
    objects = []
    for i, replicas in enumerate(counts):
        name = f"svc{i:04d}"
        spec = _service_spec(rng, name, replicas, sidecars[i], zone_rules[i], node_rules[i])
        objects.append(_deployment(name, replicas, spec))
    return objects


# Workloads


def _small(rng: Random, pods: int) -> list[Object]:
    return _deployments(rng, _split(rng, pods, 8, sigma=0.7))


def _services(rng: Random, pods: int) -> list[Object]:
    return _deployments(rng, _split(rng, pods, max(1, pods // PODS_PER_SERVICE), sigma=1.3))


def _batch(rng: Random, pods: int) -> list[Object]:
    """Twelve executor shapes: in turn CPU-heavy, memory-heavy and balanced."""
    cores = (2, 3, 4, 5, 6, 7, 8, 12, 15, 16)
    families = [
        rng.sample([(cpu, ratio) for cpu in cores for ratio in gibibytes_per_cpu], 4)
        for gibibytes_per_cpu in ((0.75, 1, 1.5, 2), (6, 7, 8, 12), (3, 4))
    ]
    shapes = [shape for group in zip(*families, strict=True) for shape in group]
    jobs = []
    for index, count in enumerate(_split(rng, pods, len(shapes), sigma=0.6)):
        cpu, ratio = shapes[index]
        mebibytes = round(cpu * ratio * 1024 * 1.1)  # the heap, and a tenth more off it
        jobs.append(_job(f"job{index:02d}", count, _pod_spec(cpu * 1000, mebibytes)))
    return jobs


def _diverse(rng: Random, pods: int) -> list[Object]:
    """Five equal kinds of pod. A spread's selector is drawn apart from the pod's own label."""

    def label(key: str) -> dict[str, str]:
        return {key: rng.choice("abcdefg")}

    kinds = ("plain", "zone-spread", "host-spread", "zone-affinity", "host-anti-affinity")
    order = [kind for kind in kinds for _ in range(pods // 5)] + ["plain"] * (pods % 5)
    objects = []
    for index, kind in enumerate(order):
        millicpu = rng.choice((100, 250, 500, 1000, 1500))
        spec = _pod_spec(millicpu, rng.choice((100, 256, 512, 1024, 2048, 4096)))
        if kind == "zone-affinity":
            labels = label("cohort")
            spec["affinity"] = {"podAffinity": _required(_term(ZONE, labels))}
        elif kind == "host-anti-affinity":
            labels = {"app": "solo"}
            spec["affinity"] = {"podAntiAffinity": _required(_term(HOSTNAME, labels))}
        else:
            labels = label("group")
            if kind != "plain":
                key = ZONE if kind == "zone-spread" else HOSTNAME
                spec["topologySpreadConstraints"] = [_spread(key, label("group"))]
        objects.append(_pod(f"{kind}-{index:05d}", labels, spec))
    return objects


def _unique(rng: Random, pods: int) -> list[Object]:
    """No two pods ask for the same CPU and memory."""
    shapes: dict[tuple[int, int], None] = {}
    while len(shapes) < pods:
        millicpu = round(400 * rng.lognormvariate(0, 1.0))
        mebibytes = round(3 * millicpu * rng.lognormvariate(0, 0.8))
        if 25 <= millicpu <= 16_000 and 64 <= mebibytes <= 131_072:
            shapes[millicpu, mebibytes] = None
    return [
        _pod(f"pod-{index:05d}", {"app": "tuned"}, _pod_spec(*shape))
        for index, shape in enumerate(shapes)
    ]


def _trace(rng: Random, pods: int | None, path: Path) -> list[Object]:
    """The whole trace, shuffled; or `pods` of its pods, repeating it as often as needed."""
    lines = (line for line in path.read_text("utf-8").splitlines() if not line.startswith("#"))
    shapes = [
        (int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpus"]))
        for row in csv.DictReader(lines)
        for _ in range(int(row["count"]))
    ]
    if not shapes:
        raise ValueError(f"{path} holds no pods")
    rng.shuffle(shapes)
    return [_gpu_node_pool()] + [
        _pod(f"task-{index:05d}", {"app": "trace"}, _pod_spec(*shapes[index % len(shapes)]))
        for index in range(pods or len(shapes))
    ]


_SYNTHETIC = {
    "small": (_small, 40),
    "services": (_services, 3000),
    "batch": (_batch, 5000),
    "diverse": (_diverse, 5000),
    "unique": (_unique, 2000),
}
NAMES = (*_SYNTHETIC, "trace")


def generate(
    name: str, seed: int = 0, pods: int | None = None, trace: Path | str | None = None
) -> list[Object]:
    """Return the named workload with exactly `pods` pending pods (None: its usual size)."""
    if name not in NAMES:
        raise ValueError(f"unknown workload {name!r}: choose from {', '.join(NAMES)}")
    if pods is not None and pods < 1:
        raise ValueError("the number of pods must be at least 1")
    rng = Random(f"{name}/{seed}")
    if name == "trace":
        if trace is None:
            raise ValueError("the workload `trace` needs a file of pod shapes: give --trace FILE")
        return _cluster() + _trace(rng, pods, Path(trace))
    build, usual_pods = _SYNTHETIC[name]
    return _cluster() + build(rng, pods or usual_pods)
