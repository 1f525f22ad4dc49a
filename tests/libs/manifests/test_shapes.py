import pytest

from tenon_model.labels import NODE_NAME
from tenon_model.pod import AffinityTerm, HostPort, PodSet, Preference, Spread
from tenon_model.requirement import Requirement
from tests.support.builders import (
    LONG_AGO,
    PREFERRED,
    REQUIRED,
    ZONE,
    a_claim,
    a_container,
    a_node,
    a_pod,
    a_spread,
    a_storage_class,
    a_term,
    a_workload,
    an_object,
    node_affinity,
    owned_by,
    shape,
    snapshot,
    where,
)

WEB = Requirement("app", ("web",))
WEB_PODS = PodSet((WEB,), ("default",))
MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
IS_DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}


def only_in(*zones):
    return (((Requirement(ZONE, zones),),),)


def a_volume(name, zone):
    required = {"nodeSelectorTerms": [{"matchExpressions": [where(ZONE, "In", zone)]}]}
    spec = {"csi": {"driver": "ebs.csi.aws.com"}, "nodeAffinity": {"required": required}}
    return an_object("v1", "PersistentVolume", name, spec=spec)


def a_zonal_class(name, zone, metadata=None):
    topology = {"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}
    return a_storage_class(name, metadata, allowedTopologies=[topology])


def test_the_selector_and_one_of_the_terms_must_hold_and_an_empty_term_never_does():
    by_name = {"matchFields": [where("metadata.name", "In", "n1")]}
    affinity = node_affinity({}, by_name, {"matchExpressions": [where("size", "Gt", "2")]})
    old = "beta.kubernetes.io/os"
    assert shape(a_pod(nodeSelector={old: "linux"}, affinity=affinity)).rules.node_choices == (
        ((Requirement(old, ("linux",)),),),
        ((Requirement(NODE_NAME, ("n1",)),), (Requirement.of("size", "Gt", ["2"]),)),
    )


@pytest.mark.parametrize(
    ("term", "pods"),
    [
        ({}, WEB_PODS),
        ({"labelSelector": None}, PodSet(None, ("default",))),
        ({"labelSelector": {}}, PodSet((), ("default",))),
        ({"namespaces": ["b", "a"]}, PodSet((WEB,), ("a", "b"))),
        ({"namespaceSelector": {}}, PodSet((WEB,), (), ())),
        (
            {"matchLabelKeys": ["rev", "absent"]},
            PodSet((WEB, Requirement("rev", ("2",))), ("default",)),
        ),
        (
            {"mismatchLabelKeys": ["rev"]},
            PodSet((WEB, Requirement.of("rev", "NotIn", ["2"])), ("default",)),
        ),
    ],
)
def test_the_pods_that_a_term_picks(term, pods):
    affinity = {"podAffinity": {REQUIRED: [a_term(**term)]}}
    found = shape(a_pod(metadata={"labels": {"rev": "2"}}, affinity=affinity))
    assert found.rules.affinity == (AffinityTerm(pods, ZONE),)


def test_a_spread_is_read_with_its_policies():
    spread = a_spread(
        maxSkew=2, minDomains=3, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor"
    )
    found = shape(a_pod(topologySpreadConstraints=[spread]))
    assert found.rules.spreads == (Spread(WEB_PODS, ZONE, 2, 3, False, True),)


def test_a_spread_with_an_empty_selector_counts_no_pod():
    found = shape(a_pod(topologySpreadConstraints=[a_spread(labelSelector={})]))
    assert found.rules.spreads[0].pods.selector is None


def test_soft_rules_are_preferences():
    nodes = [{"weight": 3, "preference": {"matchExpressions": [where("app", "In", "web")]}}]
    pods = {PREFERRED: [{"weight": 5, "podAffinityTerm": a_term()}]}
    affinity = {"nodeAffinity": {PREFERRED: nodes}, "podAffinity": pods, "podAntiAffinity": pods}
    soft = [a_spread(whenUnsatisfiable="ScheduleAnyway")]
    rules = shape(a_pod(affinity=affinity, topologySpreadConstraints=soft)).rules
    assert rules.node_choices == rules.affinity == rules.anti_affinity == rules.spreads == ()
    assert rules.preferences == (
        Preference(3, nodes=(WEB,)),
        Preference(5, affinity=AffinityTerm(WEB_PODS, ZONE)),
        Preference(5, anti_affinity=AffinityTerm(WEB_PODS, ZONE)),
        Preference(0, spread=Spread(WEB_PODS, ZONE, 1)),
    )


def test_host_ports_are_held_by_containers_and_sidecars():
    def on(name, number, **fields):
        return a_container(name, ports=[{"containerPort": number}], **fields)

    spec = {
        "containers": [on("app", 80)],
        "initContainers": [on("once", 81), on("proxy", 82, restartPolicy="Always")],
    }
    assert shape(a_pod(**spec)).rules.ports == ()
    assert shape(a_pod(**spec, hostNetwork=True)).rules.ports == (HostPort(80), HostPort(82))


@pytest.mark.parametrize(
    ("value", "protected", "seconds"),
    [("true", True, None), ("30m", True, 1800), ("false", False, None), ("0s", False, None)],
)
def test_do_not_disrupt(value, protected, seconds):
    found = shape(a_pod(metadata={"annotations": {"karpenter.sh/do-not-disrupt": value}}))
    assert (found.do_not_disrupt, found.do_not_disrupt_seconds) == (protected, seconds)


def test_what_disruption_reads_of_a_pod():
    cost = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-7"}}
    found = shape(a_pod(metadata=cost, terminationGracePeriodSeconds=90, schedulerName="batch"))
    assert (found.deletion_cost, found.grace_seconds, found.needs_scheduler) == (-7, 90, True)


@pytest.mark.parametrize(
    ("spec", "others", "reason", "words"),
    [
        ({"schedulingGates": [{"name": "quota"}]}, [], "SchedulingGated", "quota"),
        ({"resourceClaims": [{"name": "gpu"}]}, [], "Unsupported", "resourceClaims"),
        ({"volumes": MOUNT}, [], "VolumeNotFound", "default/data is not found"),
        ({"volumes": MOUNT}, [a_claim(volumeName="pv")], "VolumeNotFound", "PersistentVolume pv"),
        (
            {"volumes": MOUNT},
            [a_claim(metadata={"deletionTimestamp": LONG_AGO})],
            "VolumeNotFound",
            "being deleted",
        ),
    ],
)
def test_what_keeps_a_pod_off_every_node(spec, others, reason, words):
    obstacle = shape(a_pod(**spec), *others).obstacle
    assert obstacle.reason == reason
    assert words in obstacle.message


def test_a_bound_volume_decides_the_zone_and_takes_an_attachment():
    found = shape(a_pod(volumes=MOUNT), a_claim(volumeName="pv"), a_volume("pv", "b"))
    assert (found.rules.volume_choices, found.attachments) == (only_in("b"), {"ebs.csi.aws.com": 1})
    assert not found.needs_scheduler


def test_an_old_volume_names_its_zones_in_a_label():
    labels = {"labels": {"failure-domain.beta.kubernetes.io/zone": "a__b"}}
    volume = an_object("v1", "PersistentVolume", "pv", labels, spec={"awsElasticBlockStore": {}})
    found = shape(a_pod(volumes=MOUNT), a_claim(volumeName="pv"), volume)
    assert found.rules.volume_choices == only_in("a", "b")
    assert found.attachments == {"ebs.csi.aws.com": 1}


@pytest.mark.parametrize(
    ("name", "choices"), [(None, only_in("a")), ("other", only_in("b")), ("", ()), ("absent", ())]
)
def test_an_unbound_claim_goes_where_its_class_allows(name, choices):
    classes = a_zonal_class("usual", "a", IS_DEFAULT), a_zonal_class("other", "b")
    found = shape(a_pod(volumes=MOUNT), a_claim(storageClassName=name), *classes)
    assert (found.rules.volume_choices, found.obstacle) == (choices, None)
    assert found.needs_scheduler


def test_an_ephemeral_volume_follows_its_template_until_its_claim_exists():
    template = {"volumeClaimTemplate": {"spec": {"storageClassName": "disks"}}}
    objects = a_pod(volumes=[{"name": "tmp", "ephemeral": template}]), a_zonal_class("disks", "a")
    assert shape(*objects).rules.volume_choices == only_in("a")
    made = a_claim("web-tmp", volumeName="pv"), a_volume("pv", "b")
    assert shape(*objects, *made).rules.volume_choices == only_in("b")


def test_each_pod_of_a_stateful_set_follows_its_own_claim():
    templates = [{"metadata": {"name": "data"}, "spec": {"storageClassName": "disks"}}]
    found = snapshot(
        a_workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=templates),
        a_zonal_class("disks", "a"),
        a_claim("data-db-1", volumeName="pv"),
        a_volume("pv", "b"),
    )
    assert {group.shape.rules.volume_choices: group.pods for group in found.pending} == {
        only_in("a"): ["default/db-0", "default/db-2"],
        only_in("b"): ["default/db-1"],
    }


def test_a_claim_for_one_pod_is_given_to_only_one():
    claim = a_claim(accessModes=["ReadWriteOncePod"])
    first, rest = snapshot(claim, a_workload(replicas=3, pod={"volumes": MOUNT})).pending
    assert (len(first.pods), first.shape.obstacle) == (1, None)
    assert (len(rest.pods), rest.shape.obstacle.reason) == (2, "VolumeInUse")


def test_pods_that_are_alike_are_one_group_and_equal_rules_are_one_object():
    alike = [a_pod(name, requests={"cpu": text}) for name, text in (("a", "1"), ("b", "1000m"))]
    first, second = snapshot(*alike, a_pod("c", requests={"cpu": "2"})).pending
    assert (first.pods, second.pods) == (["default/a", "default/b"], ["default/c"])
    assert first.shape.rules is second.shape.rules


def test_a_daemon_sets_running_pods_share_a_shape_despite_their_pins():
    def on(node):
        pin = node_affinity({"matchFields": [where("metadata.name", "In", node)]})
        return a_pod(node, metadata=owned_by("DaemonSet", "agent"), nodeName=node, affinity=pin)

    first, second = snapshot(a_node("n1"), a_node("n2"), on("n1"), on("n2")).running
    assert first.shape is second.shape
    assert first.shape.node_bound


def test_a_daemon_pod_and_its_unowned_twin_have_different_shapes():
    daemon = a_pod("a", metadata=owned_by("DaemonSet", "agent"), nodeName="n1")
    running = snapshot(a_node(), daemon, a_pod("b", nodeName="n1")).running
    assert [each.shape.node_bound for each in running] == [True, False]
