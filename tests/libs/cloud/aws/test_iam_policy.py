import json
import os
import re
import subprocess
import sys
from string import Template
from urllib.parse import urlsplit

from tests.support.aws.launches import SPOT, fleet_of, launch
from tests.support.tools import ROOT

POLICY = (ROOT / "deploy/iam-policy.json").read_text()
# What AWS also checks when Tenon makes each of these calls.
IMPLIED = {
    "ec2:CreateFleet": {"ec2:RunInstances", "ec2:CreateTags", "iam:PassRole"},
    "ec2:CreateLaunchTemplate": {"ec2:CreateTags"},
    "iam:CreateInstanceProfile": {"iam:TagInstanceProfile"},
    "iam:AddRoleToInstanceProfile": {"iam:PassRole"},
}


def test_the_policy_names_exactly_the_actions_that_the_code_calls():
    source = "".join(path.read_text() for path in (ROOT / "libs/tenon_cloud/aws").rglob("*.py"))
    calls = re.findall(r"api\.(?:call|each|all)\(\s*([^,)\s]+)", source)
    assert all(re.fullmatch(r'"\w+:\w+"', each) for each in calls), "an action must be spelt out"
    called = {each.strip('"') for each in calls} - {"sts:GetCallerIdentity"}  # It needs no right.
    allowed = {action for each in json.loads(POLICY)["Statement"] for action in each["Action"]}
    assert allowed == called.union(*(IMPLIED.get(each, ()) for each in called))


def test_the_policy_fits_iams_limit_with_long_names():
    values = dict.fromkeys(("CLUSTER_NAME", "NODE_ROLE", "QUEUE"), "n" * 64)
    values |= {"PARTITION": "aws-us-gov", "REGION": "ap-southeast-1", "ACCOUNT": "1" * 12}
    assert len("".join(Template(POLICY).substitute(values).split())) <= 6144


def as_dict(tags):
    return {each["Key"]: each["Value"] for each in tags}


async def test_all_that_is_created_has_the_tags_that_karpenters_policy_demands(cloud, account):
    async with fleet_of(cloud, account.node_class(tags={"team": "shop"})) as fleet:
        await launch(fleet, SPOT)
    [template], [call] = map(account.proxy.sent, ("ec2:CreateLaunchTemplate", "ec2:CreateFleet"))
    tagged = {
        each["ResourceType"]: as_dict(each["Tags"])
        for source in (template, template["LaunchTemplateData"], call)
        for each in source["TagSpecifications"]
    }
    assert sorted(tagged) == [
        *("fleet", "instance", "launch-template", "network-interface"),
        *("spot-instances-request", "volume"),
    ]
    of_the_class = {
        f"kubernetes.io/cluster/{account.name}": "owned",
        "eks:eks-cluster-name": account.name,
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "team": "shop",
    }
    for tags in tagged.values():
        assert tags.items() >= (of_the_class | {"karpenter.sh/nodepool": "web"}).items()
    name = template["LaunchTemplateData"]["IamInstanceProfile"]["Name"]
    profile = account.iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]
    assert as_dict(profile["Tags"]) == of_the_class | {"topology.kubernetes.io/region": "us-east-1"}
    assert name.startswith(f"{account.name}_")


def test_no_test_and_no_child_of_one_can_reach_aws():
    script = "import boto3; print(boto3.client('ec2', 'us-east-1').meta.endpoint_url)"
    endpoint = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert urlsplit(endpoint.strip()).hostname == "127.0.0.1"
    assert os.environ["AWS_ACCESS_KEY_ID"] == "testing"
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"


def test_planning_and_the_simulated_cloud_do_not_import_the_sdk():
    script = """
import sys, tenon_cli.plan.command, tenon_cli.catalog.command, tenon_cli.run.up
import tenon_launcher.service
from tenon_runtime.clouds import open_cloud
from tenon_runtime.settings import Settings
open_cloud(Settings(), None)
print([name for name in sys.modules if "boto" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
