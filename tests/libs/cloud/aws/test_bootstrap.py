import email
import tomllib

import pytest
import yaml
from msgspec.structs import replace

from tenon_cloud.aws.bootstrap.node import BadUserData, NodeSetup
from tenon_cloud.aws.bootstrap.user_data import user_data
from tenon_model.class_status import ControlPlane
from tenon_model.taint import Taint
from tests.support.aws.account import read_class
from tests.support.builders import a_node_class

PLANE = ControlPlane("shop", "https://shop.eks.example", "Q0E+/w==", "172.20.0.0/16", "1.33")
LABELS = {"team": "web", "karpenter.sh/nodepool": "default"}
TAINTS = (Taint("gpu", "NoSchedule", "true"), Taint("gpu", "NoExecute"))
KUBELET = {
    "clusterDNS": ["10.0.0.10"],
    "kubeReserved": {"cpu": "200m", "memory": "1Gi", "pid": "1000"},
    "evictionHard": {"memory.available": "500Mi", "nodefs.available": "7.5%"},
    "evictionSoft": {"nodefs.inodesFree": "2048"},
    "evictionSoftGracePeriod": {"nodefs.inodesFree": "1m30s"},
    "evictionMaxPodGracePeriod": 0,
    "imageGCHighThresholdPercent": 85,
    "imageGCLowThresholdPercent": 0,
    "cpuCFSQuota": False,
}
FAMILIES = ("AL2023", "Bottlerocket", "Windows2022", "Custom")
ARCHIVE = """\
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"

--//
Content-Type: text/x-shellscript; charset="utf-8"

#!/bin/bash
echo "héllo ✓"

--//
Content-Type: text/cloud-config
Content-Transfer-Encoding: base64

cGFja2FnZXM6IFtqcV0=
--//--
"""


def rendered(family, labels=LABELS, taints=TAINTS, plane=PLANE, **spec):
    obj = a_node_class(amiFamily=family, amiSelectorTerms=[{"id": "ami-1"}], **spec)
    return user_data(NodeSetup(read_class(obj), plane, labels, taints, 29)).decode()


def parts(text):
    archive = email.message_from_bytes(text.encode())
    return [
        (each.get_content_type(), each.get_payload(decode=True).decode())
        for each in archive.get_payload()
    ]


def test_al2023_gets_a_node_config_with_the_cluster_and_every_kubelet_setting():
    [(kind, body)] = parts(rendered("AL2023", kubelet=KUBELET, instanceStorePolicy="RAID0"))
    assert kind == "application/node.eks.aws"
    taints = [
        {"key": "gpu", "effect": "NoSchedule", "value": "true"},
        {"key": "gpu", "effect": "NoExecute"},
    ]
    assert yaml.safe_load(body) == {
        "apiVersion": "node.eks.aws/v1alpha1",
        "kind": "NodeConfig",
        "spec": {
            "cluster": {
                "name": "shop",
                "apiServerEndpoint": "https://shop.eks.example",
                "certificateAuthority": "Q0E+/w==",
                "cidr": "172.20.0.0/16",
            },
            "instance": {"localStorage": {"strategy": "RAID0"}},
            "kubelet": {
                "config": KUBELET | {"maxPods": 29, "registerWithTaints": taints},
                "flags": ["--node-labels=karpenter.sh/nodepool=default,team=web"],
            },
        },
    }


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ("#!/bin/bash\necho 'kind: NodeConfig' ✓\n", "text/x-shellscript"),
        ("echo no shebang", "text/x-shellscript"),
        ("#cloud-config\npackages: [jq]\n", "text/cloud-config"),
        ("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n", "application/node.eks.aws"),
        ('{"kind": "NodeConfig"}', "application/node.eks.aws"),
    ],
)
def test_al2023_puts_the_users_data_first_and_unchanged(given, kind):
    first, last = parts(rendered("AL2023", userData=given))
    assert (first, last[0]) == ((kind, given), "application/node.eks.aws")


def test_al2023_keeps_each_part_of_the_users_archive():
    assert parts(rendered("AL2023", userData=ARCHIVE))[:-1] == [
        ("text/x-shellscript", '#!/bin/bash\necho "héllo ✓"\n'),
        ("text/cloud-config", "packages: [jq]"),
    ]


@pytest.mark.parametrize("end", ["--//", "--//\n", "--//\r\n\n"])
def test_al2023_takes_an_archive_that_ends_on_a_plain_delimiter_as_karpenters_example_does(end):
    unclosed = ARCHIVE.replace("--//--\n", end)
    assert rendered("AL2023", userData=unclosed) == rendered("AL2023", userData=ARCHIVE)


def test_bottlerocket_merges_the_users_settings_under_its_own():
    given = """
        [settings.kubernetes]
        max-pods = 500
        cluster-name = "another"
        node-labels = {rack = "7", team = "other"}
        [settings.host-containers.admin]
        enabled = true
    """
    text = rendered("Bottlerocket", userData=given, kubelet=KUBELET, instanceStorePolicy="RAID0")
    settings = tomllib.loads(text)["settings"]
    assert settings["host-containers"] == {"admin": {"enabled": True}}
    [mount] = settings["bootstrap-commands"].values()
    assert mount["commands"][0] == ["apiclient", "ephemeral-storage", "init"]
    assert settings["kubernetes"] == {
        "cluster-name": "shop",
        "api-server": "https://shop.eks.example",
        "cluster-certificate": "Q0E+/w==",
        "node-labels": LABELS | {"rack": "7"},
        "node-taints": {"gpu": ["true:NoSchedule", ":NoExecute"]},
        "max-pods": 29,
        "cluster-dns-ip": ["10.0.0.10"],
        "kube-reserved": KUBELET["kubeReserved"],
        "eviction-hard": KUBELET["evictionHard"],
        "eviction-soft": KUBELET["evictionSoft"],
        "eviction-soft-grace-period": KUBELET["evictionSoftGracePeriod"],
        "eviction-max-pod-grace-period": 0,
        "image-gc-high-threshold-percent": 85,
        "image-gc-low-threshold-percent": 0,
        "cpu-cfs-quota-enforced": False,
    }


def test_windows_runs_the_users_script_and_then_joins():
    kubelet = {name: KUBELET[name] for name in ("clusterDNS", "evictionHard", "cpuCFSQuota")}
    text = rendered(
        "Windows2022", userData="<powershell>\nGet-Date\n</powershell>", kubelet=kubelet
    )
    assert text.splitlines() == [
        "<powershell>",
        "Get-Date",
        r'& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" '
        "-EKSClusterName 'shop' -APIServerEndpoint 'https://shop.eks.example' "
        "-Base64ClusterCA 'Q0E+/w==' -KubeletExtraArgs '"
        '--node-labels="karpenter.sh/nodepool=default,team=web" '
        '--register-with-taints="gpu=true:NoSchedule,gpu:NoExecute" --max-pods=29 '
        '--eviction-hard="memory.available<500Mi,nodefs.available<7.5%" '
        "--cpu-cfs-quota=false' -DNSClusterIP '10.0.0.10' -ServiceCIDR '172.20.0.0/16'",
        "</powershell>",
    ]


def test_windows_is_told_of_a_service_range_that_is_not_the_default():
    text = rendered("Windows2022", plane=replace(PLANE, service_cidr="172.21.4.0/22"))
    assert "-DNSClusterIP '172.21.4.10' -ServiceCIDR '172.21.4.0/22'" in text


@pytest.mark.parametrize(
    ("services", "given", "address"),
    [
        ("172.21.4.0/22", "", "172.21.4.10"),
        ("fd12:3456::/108", "", "fd12:3456::a"),
        ("172.21.4.0/22", 'settings.kubernetes.cluster-dns-ip = "169.254.20.10"', "169.254.20.10"),
    ],
)
def test_bottlerocket_gets_the_clusters_dns_unless_the_user_names_one(services, given, address):
    text = rendered("Bottlerocket", plane=replace(PLANE, service_cidr=services), userData=given)
    assert tomllib.loads(text)["settings"]["kubernetes"]["cluster-dns-ip"] == address


@pytest.mark.parametrize("word", ["y", "N", "true", "1e3", "12e4567", "0o7", "08"])
def test_al2023_quotes_a_taint_that_go_would_read_as_a_number_or_a_boolean(word):
    text = rendered("AL2023", taints=(Taint(word, "NoSchedule", word),))
    assert f"key: '{word}'\n" in text
    assert f"value: '{word}'\n" in text


def test_custom_user_data_is_left_alone():
    assert rendered("Custom", userData="#!/bin/sh\njoin\n") == "#!/bin/sh\njoin\n"


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_labels_that_a_kubelet_may_not_set_are_left_for_registration(family):
    refused = ("node-role.kubernetes.io/a", "node-restriction.kubernetes.io/b", "k8s.io/c")
    allowed = ("node.kubernetes.io/d", "x.kubelet.kubernetes.io/e", "notk8s.io/f")
    text = rendered(family, labels=dict.fromkeys((*refused, *allowed), "v"))
    assert [key for key in (*refused, *allowed) if key in text] == list(allowed)


@pytest.mark.parametrize(
    "text", ["a'; reboot; '", "$(reboot)", "a b", "a\n", 'a"', "a,b=c", "\u2019"]
)
def test_a_label_or_taint_cannot_break_out_into_a_command(text):
    for labels, taint in [
        ({"key": text}, TAINTS[0]),
        ({text: "value"}, TAINTS[0]),
        ({}, Taint(text, "NoSchedule")),
        ({}, Taint("key", "NoSchedule", text)),
        ({}, Taint("key", text)),
    ]:
        with pytest.raises(BadUserData, match="is not a"):
            rendered("Windows2022", labels, (taint,))


@pytest.mark.parametrize("address", ["1.1.1.1'; reboot; '", "\u2019; reboot", "</powershell"])
def test_nor_can_a_kubelet_setting(address):
    with pytest.raises(BadUserData, match="cannot be passed"):
        rendered("Windows2022", kubelet={"clusterDNS": [address]})


def test_user_data_may_fill_16_kib_and_no_more():
    assert len(rendered("Custom", userData="é" * 8192).encode()) == 16384
    with pytest.raises(BadUserData, match="16,385 bytes"):
        rendered("Custom", userData="é" * 8192 + "x")
    with pytest.raises(BadUserData, match="with the node's own settings"):
        rendered("AL2023", userData="x" * 16000)


@pytest.mark.parametrize(
    ("family", "given", "cause"),
    [
        ("Bottlerocket", "#!/bin/bash\necho hi", "TOML"),
        ("Bottlerocket", "settings = 1", "settings must be a table"),
        ("AL2023", ARCHIVE.removesuffix("--//--\n"), "MIME"),
        ("AL2023", "kind: NodeConfig\nspec: [", "not valid YAML"),
        ("AL2", "", "AL2 family is not supported"),
    ],
)
def test_user_data_that_the_family_cannot_read_is_refused(family, given, cause):
    with pytest.raises(BadUserData, match=cause):
        rendered(family, userData=given)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_order_of_labels_does_not_change_the_bytes(family):
    assert rendered(family) == rendered(family, labels=dict(reversed(LABELS.items())))
