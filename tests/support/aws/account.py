"""An EKS cluster of a test's own in moto, with what Karpenter's set-up guide gives it."""

import json
import secrets
from base64 import b64decode

from tenon_manifests.node_classes import node_class_of
from tenon_manifests.reader import read_event
from tests.support.aws.gaps import template_data
from tests.support.objects import manifest

VERSION = "1.33"
AL2023 = f"/aws/service/eks/optimized-ami/{VERSION}/amazon-linux-2023"


class Account:
    def __init__(self, proxy, region="us-east-1"):
        self.proxy, self.gaps, self.region = proxy, proxy.gaps, region
        self.name = f"eks-{secrets.token_hex(4)}"
        self.role = f"KarpenterNodeRole-{self.name}"
        self.discovery = {"karpenter.sh/discovery": self.name}
        self.ec2, self.iam, self.sqs = (self.client(each) for each in ("ec2", "iam", "sqs"))
        self._vpc = self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self._blocks = iter(range(256))
        self.subnets = {zone: self.add_subnet(zone) for zone in "ab"}
        self.group = self.add_security_group("nodes")
        role = self.iam.create_role(RoleName=self.role, AssumeRolePolicyDocument="{}")["Role"]
        self.cluster = self.client("eks").create_cluster(
            name=self.name,
            version=VERSION,
            roleArn=role["Arn"],
            resourcesVpcConfig={},
            kubernetesNetworkConfig={"serviceIpv4Cidr": "172.20.0.0/16"},
        )["cluster"]
        self.queue = self.sqs.create_queue(QueueName=self.name)["QueueUrl"]
        self.image = self.publish(f"{AL2023}/x86_64/standard/recommended/image_id")

    def client(self, service):
        return self.proxy.moto.client(service, self.region)

    def _tagged(self, resource, tags):
        tags = self.discovery if tags is None else tags
        if tags:
            pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
            self.ec2.create_tags(Resources=[resource], Tags=pairs)
        return resource

    def add_subnet(self, zone, prefix=24, tags=None):
        block = f"10.0.{next(self._blocks) * 4}.0/{prefix}"
        subnet = self.ec2.create_subnet(
            VpcId=self._vpc, CidrBlock=block, AvailabilityZone=self.region + zone
        )
        return self._tagged(subnet["Subnet"]["SubnetId"], tags)

    def add_security_group(self, name, tags=None):
        group = self.ec2.create_security_group(
            GroupName=f"{self.name}-{name}", Description=name, VpcId=self._vpc
        )
        return self._tagged(group["GroupId"], tags)

    def add_image(self, name=None, arch="x86_64", tags=(), **fields):
        image = self.ec2.register_image(Name=name or secrets.token_hex(8))["ImageId"]
        self.gaps.images[image] = {"Architecture": arch, **fields}
        return self._tagged(image, dict(tags))

    def publish(self, parameter):
        image = self.add_image(arch="arm64" if "arm64" in parameter else "x86_64")
        self.gaps.parameters[parameter] = image
        return image

    def reserve(self, instance_type, count, **fields):
        name = f"cr-{secrets.token_hex(8)}"
        self.gaps.reservations[name] = {
            "CapacityReservationId": name,
            "OwnerId": "123456789012",
            "InstanceType": instance_type,
            "InstancePlatform": "Linux/UNIX",
            "AvailabilityZone": f"{self.region}a",
            "Tenancy": "default",
            "AvailableInstanceCount": count,
            "State": "active",
            "InstanceMatchCriteria": "targeted",
            "Tags": [{"Key": key, "Value": value} for key, value in self.discovery.items()],
        } | fields
        return name

    def class_manifest(self, **spec):
        """A field given as None is left out."""
        spec = {
            "role": self.role,
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"tags": self.discovery}],
            "securityGroupSelectorTerms": [{"tags": self.discovery}],
        } | spec
        given = {name: value for name, value in spec.items() if value is not None}
        return manifest("EC2NodeClass", "default", "karpenter.k8s.aws/v1", spec=given)

    def node_class(self, **spec):
        return read_class(self.class_manifest(**spec))

    def instances(self, *states):
        """As moto has them, by ID."""
        wanted = [{"Name": "tag:eks:eks-cluster-name", "Values": [self.name]}]
        return {
            each["InstanceId"]: each
            for launch in self.ec2.describe_instances(Filters=wanted)["Reservations"]
            for each in launch["Instances"]
            if not states or each["State"]["Name"] in states
        }

    def user_data(self, instance_id):
        answer = self.ec2.describe_instance_attribute(InstanceId=instance_id, Attribute="userData")
        return b64decode(answer["UserData"]["Value"]).decode()

    def templates(self):
        """The data of each launch template, by name."""
        wanted = [{"Name": "tag:eks:eks-cluster-name", "Values": [self.name]}]
        found = self.ec2.describe_launch_templates(Filters=wanted)["LaunchTemplates"]
        names = (each["LaunchTemplateName"] for each in found)
        return {name: template_data(self.ec2, name) for name in names}

    def send(self, body):
        text = body if isinstance(body, str) else json.dumps(body)
        self.sqs.send_message(QueueUrl=self.queue, MessageBody=text)

    def queued(self):
        """How many messages have not been deleted."""
        counts = self.sqs.get_queue_attributes(QueueUrl=self.queue, AttributeNames=["All"])
        names = ("ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible")
        return sum(int(counts["Attributes"][name]) for name in names)


def read_class(obj):
    batch = read_event(json.dumps(obj).encode())
    assert not batch.rejected, batch.rejected
    return node_class_of(batch.changes[0])


def interfaces(*listed):
    """The part of a class's spec that lists these cards, devices and types."""
    names = ("networkCardIndex", "deviceIndex", "interfaceType")
    return {"networkInterfaces": [dict(zip(names, each, strict=True)) for each in listed]}


def ec2_event(detail_type, instance_id, **detail):
    return {
        "version": "0",
        "source": "aws.ec2",
        "detail-type": detail_type,
        "resources": [f"arn:aws:ec2:us-east-1a:instance/{instance_id}"],
        "detail": {"instance-id": instance_id, **detail},
    }


def spot_warning(instance_id):
    kind = "EC2 Spot Instance Interruption Warning"
    return ec2_event(kind, instance_id, **{"instance-action": "terminate"})
