"""Manifests that only a real cluster has a use for."""

from datetime import UTC, datetime

from tests.support.objects import deployment, manifest

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
HOLD = "tenon.sh/hold"
FINALIZER = "karpenter.sh/termination"


def daemon_set(name, cpu="100m"):
    made = deployment(name, 1, cpu, kind="DaemonSet")
    del made["spec"]["replicas"]
    made["metadata"]["namespace"] = "kube-system"
    return made


def spread(name, replicas, cpu):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": name}}
    return deployment(name, replicas, cpu, topologySpreadConstraints=[rule])


def one_a_node(name, replicas, cpu):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return deployment(name, replicas, cpu, affinity={"podAntiAffinity": apart})


def budget(app, **amount):
    spec = {"selector": {"matchLabels": {"app": app}}, **amount}
    return manifest("PodDisruptionBudget", app, "policy/v1", spec=spec)


def attachment(node):
    spec = {"attacher": "ebs.csi.aws.com", "nodeName": node}
    spec["source"] = {"persistentVolumeName": "data"}
    return manifest("VolumeAttachment", "data", "storage.k8s.io/v1", spec=spec)


def karpenter_lease():
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "karpenter-0", "leaseDurationSeconds": 3600, "renewTime": now}
    name, version = "karpenter-leader-election", "coordination.k8s.io/v1"
    return manifest("Lease", name, version, namespace="kube-system", spec=spec)


def karpenter_machine(name, provider_id):
    """A NodeClaim with its status, and its Node, as Karpenter leaves an m5.2xlarge."""
    labels = {
        "karpenter.sh/nodepool": "default",
        "karpenter.sh/capacity-type": "on-demand",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.2xlarge",
        ZONE: "us-east-1a",
    }
    room = {"cpu": "7910m", "memory": "29317Mi", "pods": "58"}
    sizes = {"capacity": room, "allocatable": room}
    ref = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    spec = {"nodeClassRef": ref, "requirements": []}
    claim = manifest("NodeClaim", name, "karpenter.sh/v1", labels=labels, spec=spec)
    stages = ("Launched", "Registered", "Initialized", "Ready")
    claim["status"] = sizes | {"providerID": provider_id, "nodeName": f"ip-{name}"}
    claim["status"]["conditions"] = [{"type": each, "status": "True"} for each in stages]
    joined = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    node = manifest("Node", f"ip-{name}", labels=labels | joined | {HOSTNAME: f"ip-{name}"})
    node["spec"] = {"providerID": provider_id}
    node["status"] = sizes | {"conditions": [{"type": "Ready", "status": "True"}]}
    for each in (claim, node):
        each["metadata"]["finalizers"] = [FINALIZER]
        each["metadata"]["annotations"] = {"karpenter.sh/nodepool-hash": "1234567890"}
    return claim, node
