"""Each object here is taken or refused as kube-apiserver 1.34 takes or refuses it."""

import pytest

from tests.support.builders import (
    LONG_AGO,
    PREFERRED,
    REQUIRED,
    a_budget,
    a_claim,
    a_container,
    a_limit_range,
    a_node,
    a_pod,
    a_priority_class,
    a_runtime_class,
    a_spread,
    a_storage_class,
    a_term,
    a_workload,
    an_object,
    load,
    node_affinity,
    pending,
    refusal,
    where,
)

GPU = "nvidia.com/gpu"
WEB = {"labels": {"app": "web"}}


def selecting(*expressions):
    return a_pod(affinity=node_affinity({"matchExpressions": list(expressions)}))


def preferring(weight, *expressions):
    preferred = [{"weight": weight, "preference": {"matchExpressions": list(expressions)}}]
    return a_pod(affinity={"nodeAffinity": {PREFERRED: preferred}})


def repelling(**term):
    return a_pod(metadata=WEB, affinity={"podAntiAffinity": {REQUIRED: [a_term(**term)]}})


def spreading(*spreads):
    return a_pod(metadata=WEB, topologySpreadConstraints=[a_spread(**each) for each in spreads])


def listening(*ports, **spec):
    return a_pod(containers=[a_container(ports=list(ports))], **spec)


def tolerating(**toleration):
    return a_pod(tolerations=[toleration])


ACCEPTED = {
    "a name with dots": a_pod("web.v1"),
    "an empty label value": a_pod(metadata={"labels": {"app": ""}}),
    "a generated name": a_pod("", metadata={"generateName": "web-"}),
    "a GPU limit alone": a_pod(limits={GPU: 1}),
    "a GPU spelt two ways": a_pod(requests={GPU: "1000m"}, limits={GPU: "1"}),
    "a request of zero": a_pod(requests={"cpu": "0"}),
    "huge pages with memory": a_pod(limits={"hugepages-2Mi": "4Mi", "memory": "1Gi"}),
    "pod-level resources": a_pod(requests={"cpu": "1"}, resources={"limits": {"cpu": "2"}}),
    "an empty node selector term": a_pod(affinity=node_affinity({})),
    "Gt with a word": selecting(where("size", "Gt", "four")),
    "an odd value in a node preference": preferring(1, where("team", "In", "a b")),
    "a term with no selector": repelling(labelSelector=None),
    "a spread key that is no label key": spreading({"topologyKey": "not a key"}),
    "hard and soft spread on one key": spreading({}, {"whenUnsatisfiable": "ScheduleAnyway"}),
    "a label key that the pod lacks": spreading({"matchLabelKeys": ["pod-template-hash"]}),
    "one port for two protocols": listening(
        {"containerPort": 53, "hostPort": 53},
        {"containerPort": 53, "hostPort": 53, "protocol": "UDP"},
    ),
    "a toleration of everything": tolerating(operator="Exists"),
    "a toleration of a key alone": tolerating(key="team"),
    "no replicas": a_workload(replicas=0),
    "a selector by expression": a_workload(selector={"matchExpressions": [where("app", "Exists")]}),
    "a controller with no selector": a_workload("ReplicationController"),
    "a range with no items": a_limit_range(),
    "a ratio of max over min": a_limit_range(
        {"min": {"cpu": "1"}, "max": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "2"}}
    ),
    "a budget with no amount": a_budget(),
    "a budget of all": a_budget(minAvailable="100%"),
    "a negative priority": a_priority_class("low", -10),
}

REFUSED = {
    "no name": (a_pod(""), "metadata.name"),
    "a capital in a name": (a_pod("Web"), "metadata.name"),
    "a long name": (a_pod("a" * 254), "metadata.name"),
    "a dot in a namespace": (an_object("v1", "Namespace", "a.b"), "metadata.name"),
    "a bad label key": (a_pod(metadata={"labels": {"a/b/c": "d"}}), "a/b/c"),
    "a long label value": (a_pod(metadata={"labels": {"app": "a" * 64}}), "labels.app"),
    "an accent in a label value": (a_pod(metadata={"labels": {"app": "caf\xe9"}}), "labels.app"),
    "a newline after a label value": (a_pod(metadata={"labels": {"app": "a\n"}}), "labels.app"),
    "no containers": (a_pod(containers=[]), "spec.containers"),
    "two containers of one name": (a_pod(initContainers=[a_container()]), "duplicate"),
    "a negative request": (a_pod(requests={"cpu": "-1"}), "greater than or equal to 0"),
    "a request over its limit": (
        a_pod(requests={"cpu": "2"}, limits={"cpu": "1"}),
        "cpu limit of 1",
    ),
    "an unqualified resource": (a_pod(limits={"gpu": "1"}), "fully qualified"),
    "a misspelt resource": (a_pod(requests={"memroy": "1Gi"}), 'did you mean "memory"'),
    "a GPU request with no limit": (a_pod(requests={GPU: "1"}), "a limit must be set"),
    "a GPU request under its limit": (a_pod(requests={GPU: "1"}, limits={GPU: "2"}), "equal to"),
    "half a GPU": (a_pod(limits={GPU: "500m"}), "must be an integer"),
    "huge pages alone": (a_pod(limits={"hugepages-2Mi": "4Mi"}), "require cpu or memory"),
    "half a page": (a_pod(limits={"hugepages-2Mi": "3Mi", "cpu": "1"}), "whole number of pages"),
    "a pod-level GPU": (a_pod(resources={"limits": {GPU: "1"}}), "spec.resources"),
    "containers over the pod's request": (
        a_pod(requests={"cpu": "2"}, resources={"requests": {"cpu": "1"}}),
        "aggregate requests",
    ),
    "containers over the pod's limit": (
        a_pod(requests={"cpu": "2"}, resources={"limits": {"cpu": "1"}}),
        "cpu limit of 1",
    ),
    "a bad nodeSelector": (a_pod(nodeSelector={"team": "${TEAM}"}), "spec.nodeSelector.team"),
    "no node selector terms": (a_pod(affinity=node_affinity()), "at least one"),
    "In with no values": (selecting(where("team", "In")), "must be specified"),
    "Exists with values": (selecting(where("team", "Exists", "a")), "may not be specified"),
    "Gt with two values": (selecting(where("size", "Gt", "1", "2")), "single value"),
    "Gte on a pod": (selecting(where("size", "Gte", "1")), "operator"),
    "a lower-case operator": (selecting(where("team", "in", "a")), 'did you mean "In"'),
    "an odd value in node affinity": (selecting(where("team", "In", "a b")), "label value"),
    "another field": (
        a_pod(affinity=node_affinity({"matchFields": [where("spec.x", "In", "a")]})),
        "metadata.name",
    ),
    "a weight of 0": (preferring(0, where("team", "Exists")), "weight"),
    "a weight of 101": (preferring(101, where("team", "Exists")), "weight"),
    "an empty topology key": (repelling(topologyKey=""), "topologyKey"),
    "a bad namespace in a term": (repelling(namespaces=["A"]), "namespaces"),
    "Gt in a label selector": (
        repelling(labelSelector={"matchExpressions": [where("a", "Gt", "1")]}),
        "operator",
    ),
    "label keys with no selector": (
        repelling(labelSelector=None, matchLabelKeys=["a"]),
        "labelSelector is not set",
    ),
    "a label key in the selector too": (repelling(matchLabelKeys=["app"]), "exists in both"),
    "a key to match and mismatch": (
        repelling(matchLabelKeys=["a"], mismatchLabelKeys=["a"]),
        "exists in both",
    ),
    "no skew": (spreading({"maxSkew": 0}), "maxSkew"),
    "no whenUnsatisfiable": (spreading({"whenUnsatisfiable": None}), "whenUnsatisfiable"),
    "a repeated spread": (spreading({}, {"maxSkew": 2}), "duplicate"),
    "minDomains of 0": (spreading({"minDomains": 0}), "minDomains"),
    "soft minDomains": (
        spreading({"minDomains": 2, "whenUnsatisfiable": "ScheduleAnyway"}),
        "minDomains",
    ),
    "an unknown policy": (spreading({"nodeTaintsPolicy": "Honour"}), 'did you mean "Honor"'),
    "a spread key in the selector too": (spreading({"matchLabelKeys": ["app"]}), "exists in both"),
    "a port out of range": (listening({"containerPort": 80, "hostPort": 65536}), "hostPort"),
    "no container port": (listening({"hostPort": 80}), "containerPort"),
    "a lower-case protocol": (listening({"containerPort": 80, "protocol": "tcp"}), "protocol"),
    "one host port twice": (
        listening({"containerPort": 80, "hostPort": 80}, {"containerPort": 81, "hostPort": 80}),
        "duplicate",
    ),
    "a mapped port on the host network": (
        listening({"containerPort": 80, "hostPort": 81}, hostNetwork=True),
        "hostNetwork",
    ),
    "Equal with no key": (tolerating(value="a"), "must be Exists"),
    "Exists with a value": (tolerating(key="a", operator="Exists", value="b"), "must be empty"),
    "an unknown effect": (tolerating(key="a", effect="NoScheduled"), 'did you mean "NoSchedule"'),
    "seconds on NoSchedule": (
        tolerating(key="a", effect="NoSchedule", tolerationSeconds=1),
        "NoExecute",
    ),
    "a claim with no name": (
        a_pod(volumes=[{"name": "data", "persistentVolumeClaim": {}}]),
        "claimName",
    ),
    "negative replicas": (a_workload(replicas=-1), "spec.replicas"),
    "no selector": (a_workload(selector=None), "spec.selector"),
    "a selector of other pods": (
        a_workload("DaemonSet", selector={"matchLabels": {"app": "api"}}),
        "does not match",
    ),
    "a bad template": (
        a_workload("StatefulSet", pod={"requests": {"cpu": "-1"}}),
        "spec.template.spec.containers[0].resources.requests.cpu",
    ),
    "negative parallelism": (a_workload("Job", parallelism=-1), "parallelism"),
    "min over max": (a_limit_range({"min": {"cpu": "2"}, "max": {"cpu": "1"}}), "min value 2"),
    "a default over max": (
        a_limit_range({"default": {"cpu": "2"}, "max": {"cpu": "1"}}),
        "greater than max",
    ),
    "a default request over the default": (
        a_limit_range({"default": {"cpu": "1"}, "defaultRequest": {"cpu": "2"}}),
        "greater than default limit",
    ),
    "a default for a Pod": (a_limit_range({"type": "Pod", "default": {"cpu": "1"}}), "type is Pod"),
    "one type twice": (a_limit_range({}, {}), "duplicate"),
    "an unknown type": (a_limit_range({"type": "container"}), 'did you mean "Container"'),
    "a ratio under one": (a_limit_range({"maxLimitRequestRatio": {"cpu": "0.5"}}), "less than 1"),
    "a ratio over max/min": (
        a_limit_range({"min": {"cpu": 1}, "max": {"cpu": 2}, "maxLimitRequestRatio": {"cpu": 3}}),
        "max/min",
    ),
    "an overcommitted GPU default": (
        a_limit_range({"default": {GPU: "2"}, "defaultRequest": {GPU: "1"}}),
        "must equal",
    ),
    "a claim range with no storage": (a_limit_range({"type": "PersistentVolumeClaim"}), "storage"),
    "both budget amounts": (a_budget(minAvailable=1, maxUnavailable=1), "both"),
    "a quoted budget count": (a_budget(minAvailable="1"), "minAvailable"),
    "a budget over all": (a_budget(maxUnavailable="101%"), "maxUnavailable"),
    "a reserved class name": (a_priority_class("system-mine", 1), "reserved"),
    "too high a priority": (a_priority_class("high", 10**9 + 1), "maximum"),
    "negative overhead": (a_runtime_class(overhead={"podFixed": {"cpu": "-1"}}), "podFixed"),
    "a claim with no size": (a_claim(size=0), "storage"),
    "a claim with no access mode": (a_claim(accessModes=[]), "accessModes"),
    "a null toleration": (a_pod(tolerations=[None]), "tolerations[0]"),
    "no provisioner": (a_storage_class(provisioner=""), "provisioner"),
    "a taint with no effect": (a_node(taints=[{"key": "a"}]), "effect"),
}


@pytest.mark.parametrize("obj", ACCEPTED.values(), ids=ACCEPTED)
def test_what_the_api_server_takes_is_taken(obj):
    loaded = load(obj)
    assert loaded.rejected == []
    assert len(loaded.objects[obj["kind"]]) == 1


@pytest.mark.parametrize(("obj", "words"), REFUSED.values(), ids=REFUSED)
def test_what_the_api_server_refuses_is_rejected(obj, words):
    assert words in refusal(obj)


def test_a_rejected_object_leaves_the_rest_to_be_planned():
    loaded = load(a_pod("bad", requests={"cpu": "-1"}), a_pod("good"))
    assert [(each.kind, each.name) for each in loaded.rejected] == [("Pod", "default/bad")]
    assert list(loaded.objects["Pod"]) == ["default/good"]


def test_each_copy_of_a_bad_pod_is_rejected_and_a_good_pod_does_not_excuse_a_bad_name():
    bad = [a_pod(name, requests={"cpu": "-1"}) for name in ("a", "b")]
    names = [each.name for each in load(*bad, a_pod("c"), a_pod("D")).rejected]
    assert names == ["default/D", "default/a", "default/b"]


def test_a_pod_that_an_older_api_server_admitted_is_not_judged_again():
    odd = [a_spread(labelSelector={"matchLabels": {"app": "{{ name }}"}})]
    stored = {"uid": "1", "creationTimestamp": LONG_AGO}
    assert pending(a_pod(metadata=stored, topologySpreadConstraints=odd)) == ["default/web"]


def test_a_message_stays_short_and_printable_whatever_the_input():
    labels = {f"k{index}": "\x1b[2J" * 500 for index in range(200)}
    message = refusal(a_pod(metadata={"labels": labels}))
    assert message.isprintable()
    assert message.endswith("and more")
    assert len(message) < 8000


def test_too_many_labels_are_refused_by_name():
    labels = {f"k{index}": "" for index in range(1001)}
    assert "over the limit of 1,000" in refusal(a_pod(metadata={"labels": labels}))
