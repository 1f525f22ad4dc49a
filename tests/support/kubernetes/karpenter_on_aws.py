"""What Karpenter v1 and its AWS provider leave in a cluster and an account, at each stage."""

from datetime import UTC, datetime

from tests.support.harness import eventually
from tests.support.kubernetes.cluster import CLAIMS, NODES, POOLS
from tests.support.kubernetes.objects import FINALIZER, HOSTNAME, ZONE, karpenter_lease
from tests.support.objects import deployment, manifest, pool

CLASSES = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"
STAGES = ("created", "bought", "launched", "registered", "tagged")
"""A claim is created, its instance is bought, the claim is given its provider ID, the Node
registers and initializes, and only then is the instance tagged with the claim's name."""

_TYPE, _CAPACITY_TYPE = "node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"
_UNREGISTERED = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
_POOL_HASH = {
    "karpenter.sh/nodepool-hash": "6821555240594823858",
    "karpenter.sh/nodepool-hash-version": "v3",
}
_CLASS_HASH = {
    "karpenter.k8s.aws/ec2nodeclass-hash": "11440934537287432016",
    "karpenter.k8s.aws/ec2nodeclass-hash-version": "v4",
}
_TAGGED = {
    "karpenter.k8s.aws/tagged": "true",
    "compatibility.karpenter.k8s.aws/cluster-name-tagged": "true",
}
_OWNED = {"karpenter.sh/nodepool": "default", "karpenter.k8s.aws/ec2nodeclass": "default"}
_ROOM = {"cpu": "1930m", "memory": "6903Mi", "pods": "29", "ephemeral-storage": "17Gi"}
_SIZES = {"capacity": _ROOM | {"cpu": "2", "memory": "7577Mi"}, "allocatable": _ROOM}


class Karpenter:
    """It has one pool of m5 types, and holds its lease."""

    def __init__(self, kube, account, **class_spec):
        self.kube, self.account = kube, account
        self.instances = {}  # IDs, by claim.
        self.profile = f"{account.name}_4929283746510293847"
        account.iam.create_instance_profile(InstanceProfileName=self.profile)
        node_pool, node_class = pool(), account.class_manifest(**class_spec)
        family = {"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["m5"]}
        node_pool["spec"]["template"]["spec"]["requirements"].append(family)
        node_pool["metadata"]["annotations"] = _POOL_HASH
        node_class["metadata"]["annotations"] = _CLASS_HASH
        node_class["metadata"]["finalizers"] = ["karpenter.k8s.aws/termination"]
        self._pool = kube.request("POST", POOLS, node_pool)
        kube.request("POST", CLASSES, node_class)
        status = {"instanceProfile": self.profile, "conditions": _true("Ready")}
        kube.request("PATCH", f"{CLASSES}/default/status", {"status": status})
        kube.apply(karpenter_lease())

    def deploy(self, **variables):
        """Its Deployment, with the variables that its chart always sets and these."""
        made = deployment("karpenter", 2, nodeSelector={"runs": "nowhere"})
        variables = {
            "KARPENTER_SERVICE": "karpenter",
            "CLUSTER_NAME": self.account.name,
        } | variables
        env = [{"name": name, "value": value} for name, value in variables.items()]
        made["spec"]["template"]["spec"]["containers"][0] |= {"env": env}
        self.kube.apply(made)

    def machine(self, name, stage="tagged", *, image=None):
        """Takes an m5.large as far as the stage."""
        reached = STAGES[: STAGES.index(stage) + 1]
        self._create_claim(name)
        if "bought" in reached:
            self.buy(name, image)
        if "launched" in reached:
            self._record_launch(name)
        if "registered" in reached:
            self._register(name)
        if "tagged" in reached:
            self._tag(name)

    def _create_claim(self, name):
        template = self._pool["spec"]["template"]["spec"]
        chosen = {_TYPE: ["m5.large", "m5.xlarge"]} | {k: [v] for k, v in _OWNED.items()}
        more = [{"key": key, "operator": "In", "values": each} for key, each in chosen.items()]
        spec = template | {"requirements": template["requirements"] + more, "expireAfter": "720h"}
        spec["resources"] = {"requests": {"cpu": "1500m", "pods": "1"}}
        claim = manifest("NodeClaim", name, "karpenter.sh/v1", labels=_OWNED, spec=spec)
        claim["metadata"] |= {"annotations": _POOL_HASH, "finalizers": [FINALIZER]}
        claim["metadata"]["ownerReferences"] = [_owner(self._pool)]
        self.kube.request("POST", CLAIMS, claim)

    def buy(self, name, image=None):
        account = self.account
        [instance] = account.ec2.run_instances(
            ImageId=image or account.image,
            InstanceType="m5.large",
            SubnetId=account.subnets["a"],
            SecurityGroupIds=[account.group],
            MinCount=1,
            MaxCount=1,
            TagSpecifications=self._launch_tags("instance"),
        )["Instances"]
        self.instances[name] = instance["InstanceId"]

    def leave_template(self):
        self.account.ec2.create_launch_template(
            LaunchTemplateName=f"karpenter.k8s.aws/{self.account.name}",
            LaunchTemplateData={"ImageId": self.account.image},
            TagSpecifications=self._launch_tags("launch-template"),
        )

    def _launch_tags(self, resource_type):
        name = self.account.name
        tags = {f"kubernetes.io/cluster/{name}": "owned", "eks:eks-cluster-name": name} | _OWNED
        return [{"ResourceType": resource_type, "Tags": _pairs(tags)}]

    def provider_id(self, name):
        return f"aws:///{self.account.region}a/{self.instances[name]}"

    def _machine_labels(self):
        described = {"category": "m", "family": "m5", "generation": "5", "size": "large"}
        described |= {"cpu": "2", "memory": "8192", "hypervisor": "nitro", "tenancy": "default"}
        return {f"karpenter.k8s.aws/instance-{key}": value for key, value in described.items()} | {
            _TYPE: "m5.large",
            _CAPACITY_TYPE: "on-demand",
            ZONE: f"{self.account.region}a",
            "topology.kubernetes.io/region": self.account.region,
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
        }

    def _record_launch(self, name):
        notes = _CLASS_HASH | {"karpenter.k8s.aws/instance-profile-name": self.profile}
        metadata = {"labels": self._machine_labels(), "annotations": notes}
        self.kube.request("PATCH", f"{CLAIMS}/{name}", {"metadata": metadata})
        status = _SIZES | {"providerID": self.provider_id(name), "conditions": _true("Launched")}
        self.kube.request("PATCH", f"{CLAIMS}/{name}/status", {"status": status})

    def boot(self, name):
        """The Node that the instance's kubelet makes, from Karpenter's user data."""
        labels = _OWNED | {_CAPACITY_TYPE: "on-demand", "karpenter.sh/do-not-sync-taints": "true"}
        labels |= {HOSTNAME: f"ip-{name}", "kubernetes.io/arch": "amd64"}
        node = manifest("Node", f"ip-{name}", labels=labels | {"kubernetes.io/os": "linux"})
        node["spec"] = {"providerID": self.provider_id(name), "taints": [_UNREGISTERED]}
        node["status"] = _SIZES | {"conditions": [{"type": "Ready", "status": "True"}]}
        self.kube.request("POST", NODES, node)

    def _register(self, name):
        self.boot(name)
        path, claim = f"{NODES}/ip-{name}", self.kube.request("GET", f"{CLAIMS}/{name}")
        joined = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
        metadata = {"labels": claim["metadata"]["labels"] | joined, "finalizers": [FINALIZER]}
        metadata |= {"annotations": claim["metadata"]["annotations"]}
        metadata["ownerReferences"] = [_owner(claim)]
        self.kube.request("PATCH", path, {"metadata": metadata, "spec": {"taints": None}})
        eventually(lambda: not self.kube.request("GET", path)["spec"].get("taints"))
        conditions = _true("Launched", "Registered", "Initialized", "ConsistentStateFound", "Ready")
        status = {"nodeName": f"ip-{name}", "conditions": conditions}
        self.kube.request("PATCH", f"{CLAIMS}/{name}/status", {"status": status})

    def _tag(self, name):
        tags = _pairs({"Name": f"ip-{name}", "karpenter.sh/nodeclaim": name})
        self.account.ec2.create_tags(Resources=[self.instances[name]], Tags=tags)
        self.kube.request("PATCH", f"{CLAIMS}/{name}", {"metadata": {"annotations": _TAGGED}})


def _owner(obj):
    named = {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "blockOwnerDeletion": True,
    } | named


def _pairs(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _true(*types):
    since = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    rest = {"status": "True", "message": "", "lastTransitionTime": since}
    return [{"type": each, "reason": each} | rest for each in types]
