import msgspec
import pytest

from tenon_manifests.admission import AdmissionControl
from tenon_manifests.errors import Refused
from tenon_manifests.reader import read_event
from tenon_model.pod import ContainerResources
from tenon_model.quantity import MEBIBYTE
from tenon_model.requirement import Requirement
from tenon_model.taint import Taint, untolerated
from tests.support.builders import (
    LONG_AGO,
    a_claim,
    a_container,
    a_limit_range,
    a_node,
    a_pod,
    a_priority_class,
    a_runtime_class,
    a_workload,
    encoded,
    load,
    refusal,
    shape,
    snapshot,
)


def cpu(millicores):
    return {"cpu": f"{millicores}m"}


def init(name, millicores):
    return a_container(name, cpu(millicores))


def sidecar(name, millicores):
    return a_container(name, cpu(millicores), restartPolicy="Always")


def stored(*objects):
    return read_event(encoded(*objects)).changes


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"limits": cpu(300)}, 300),
        ({"requests": cpu(100), "limits": cpu(300)}, 100),
        ({"containers": [a_container("a", cpu(100)), a_container("b", cpu(200))]}, 300),
        ({"requests": cpu(100), "initContainers": [init("a", 500), init("b", 400)]}, 500),
        ({"requests": cpu(100), "initContainers": [sidecar("a", 50)]}, 150),
        ({"requests": cpu(100), "initContainers": [sidecar("a", 50), init("b", 400)]}, 450),
        ({"requests": cpu(100), "initContainers": [init("a", 400), sidecar("b", 50)]}, 400),
        ({"requests": cpu(100), "overhead": cpu(25)}, 125),
        ({"requests": cpu(100), "resources": {"requests": cpu(700)}, "overhead": cpu(25)}, 725),
        ({"requests": cpu(100), "resources": {"limits": cpu(700)}}, 100),
        ({"resources": {"limits": cpu(700)}}, 700),
    ],
)
def test_the_effective_request(spec, millicores):
    assert shape(a_pod(**spec)).requests == {"cpu": millicores}


def test_extended_resources_and_huge_pages_are_requests_and_zeros_are_not():
    limits = {"cpu": 0, "nvidia.com/gpu": 2, "hugepages-2Mi": "4Mi"}
    wanted = {"nvidia.com/gpu": 2000, "hugepages-2Mi": 4 * MEBIBYTE}
    assert shape(a_pod(limits=limits)).requests == wanted


@pytest.mark.parametrize(
    ("item", "own", "requests", "limits"),
    [
        ({"default": cpu(500), "defaultRequest": cpu(100)}, {}, 100, 500),
        ({"default": cpu(500), "defaultRequest": cpu(100)}, {"limits": cpu(300)}, 300, 300),
        ({"default": cpu(500), "defaultRequest": cpu(100)}, {"requests": cpu(200)}, 200, 500),
        ({"max": cpu(400)}, {}, 400, 400),
        ({"min": cpu(50)}, {}, 50, None),
        ({"min": cpu(50), "default": cpu(300)}, {}, 300, 300),
    ],
)
def test_a_limit_range_fills_only_the_gaps(item, own, requests, limits):
    wanted = ContainerResources("app", {"cpu": requests}, {"cpu": limits} if limits else {})
    assert shape(a_pod(**own), a_limit_range(item)).containers == (wanted,)


@pytest.mark.parametrize(
    ("item", "spec", "words"),
    [
        ({"min": cpu(50)}, {"requests": cpu(49)}, "minimum cpu usage per Container is 50m, but"),
        ({"min": cpu(50)}, {"initContainers": [init("a", 1)]}, "container a: minimum cpu"),
        ({"max": cpu(500)}, {"limits": cpu(501)}, "is 500m, but limit is 501m"),
        ({"default": cpu(500)}, {"requests": cpu(700)}, "less than or equal to cpu limit of 500m"),
        ({"maxLimitRequestRatio": {"cpu": 2}}, {"requests": cpu(100)}, "no limit is specified"),
        (
            {"maxLimitRequestRatio": {"cpu": 2}},
            {"requests": cpu(100), "limits": cpu(201)},
            "provided ratio is 2.010000",
        ),
        ({"type": "Pod", "min": cpu(50)}, {}, "per Pod is 50m.  No request is specified"),
        ({"type": "Pod", "max": cpu(500)}, {"requests": cpu(1)}, "No limit is specified"),
        ({"type": "Pod", "max": cpu(500)}, {"resources": {"limits": cpu(600)}}, "limit is 600m"),
    ],
)
def test_a_pod_outside_a_limit_range_is_refused(item, spec, words):
    assert words in refusal(a_pod(**spec), a_limit_range(item))


def test_a_refusal_lists_every_bound_that_is_broken():
    bounds = a_limit_range({"min": {"cpu": "1", "memory": "1Gi"}})
    message = refusal(a_pod(requests={"cpu": "1m", "memory": "1Mi"}), bounds)
    assert "minimum cpu" in message
    assert "minimum memory" in message


def test_of_two_ranges_the_first_by_name_gives_the_default():
    ranges = [a_limit_range({"default": cpu(n)}, name=name) for name, n in (("b", 2), ("a", 1))]
    assert shape(a_pod(), *ranges).requests == {"cpu": 1}


def test_a_limit_range_leaves_other_namespaces_and_admitted_pods_alone():
    bounds = a_limit_range({"min": cpu(50)})
    assert shape(bounds, a_pod(metadata={"namespace": "other"})).requests == {}
    assert shape(bounds, a_pod(metadata={"uid": "1", "creationTimestamp": LONG_AGO})).requests == {}
    assert snapshot(bounds, a_node(), a_pod(nodeName="n1")).running[0].shape.requests == {}


def test_a_limit_range_refuses_a_workloads_pods_and_not_the_workload():
    loaded = load(a_limit_range({"max": cpu(1)}), a_workload(replicas=2, pod={"limits": cpu(2)}))
    names = [(each.kind, each.name) for each in loaded.rejected]
    assert names == [("Pod", "default/web-0"), ("Pod", "default/web-1")]


def test_a_daemon_set_whose_pods_are_refused_is_rejected():
    daemon_set = a_workload("DaemonSet", pod={"limits": cpu(2)})
    assert "its pods are refused" in refusal(a_limit_range({"max": cpu(1)}), daemon_set)


def test_a_limit_range_bounds_the_size_of_a_claim():
    bounds = a_limit_range({"type": "PersistentVolumeClaim", "max": {"storage": "2Gi"}})
    assert load(bounds, a_claim(size="2Gi")).rejected == []
    assert "maximum storage" in refusal(bounds, a_claim(size="3Gi"))


def test_a_change_of_limit_range_takes_effect_on_the_next_pod():
    admission, (pod,) = AdmissionControl(), stored(a_pod(requests=cpu(10)))
    admission.put(*stored(a_limit_range({"min": cpu(50)})))
    with pytest.raises(Refused, match="minimum cpu"):
        admission.admit(pod)
    admission.put(*stored(a_limit_range({"min": cpu(5), "default": cpu(20)})))
    assert admission.shape(admission.admit(pod)).containers[0].limits == {"cpu": 20}
    admission.drop("LimitRange", "default/range")
    assert admission.shape(admission.admit(pod)).containers[0].limits == {}


def test_stored_objects_show_their_defaults_in_kubernetes_shape():
    bounds, pod = stored(a_limit_range({"max": {"cpu": 0.5}, "min": {"memory": "1Mi"}}), a_pod())
    (item,) = msgspec.to_builtins(bounds)["spec"]["limits"]
    assert (item["default"], item["defaultRequest"]) == (cpu(500), cpu(500) | {"memory": "1Mi"})
    (container,) = msgspec.to_builtins(AdmissionControl([bounds]).admit(pod))["spec"]["containers"]
    assert container["resources"] == {"requests": item["defaultRequest"], "limits": cpu(500)}


@pytest.mark.parametrize(
    ("spec", "priority"),
    [
        ({}, 5),
        ({"priorityClassName": "high"}, 100),
        ({"priorityClassName": "system-cluster-critical"}, 2_000_000_000),
        ({"priorityClassName": "system-node-critical"}, 2_000_001_000),
        ({"priorityClassName": "left-out", "priority": 7}, 7),
        ({"priority": 0}, 0),
    ],
)
def test_priority_comes_from_the_class_or_the_lowest_default(spec, priority):
    defaults = [a_priority_class(f"usual-{n}", n, globalDefault=True) for n in (9, 5)]
    assert shape(a_pod(**spec), a_priority_class("high", 100), *defaults).priority == priority


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"priorityClassName": "hihg"}, 'no PriorityClass with name "hihg" was found; did you'),
        ({"priorityClassName": "high", "priority": 1}, "spec.priority"),
        ({"runtimeClassName": "kata"}, "no RuntimeClass"),
        ({"runtimeClassName": "sandbox", "overhead": cpu(1)}, "spec.overhead"),
        ({"runtimeClassName": "sandbox", "nodeSelector": {"runtime": "runc"}}, "conflict"),
    ],
)
def test_a_pod_at_odds_with_its_classes_is_refused(spec, words):
    runtime = a_runtime_class(scheduling={"nodeSelector": {"runtime": "gvisor"}})
    assert words in refusal(a_pod(**spec), a_priority_class("high", 100), runtime)


@pytest.mark.parametrize("own", [{}, {"overhead": cpu(250)}])
def test_a_runtime_class_adds_overhead_once_and_its_own_scheduling(own):
    scheduling = {"nodeSelector": {"runtime": "gvisor"}, "tolerations": [{"key": "sandbox"}]}
    runtime = a_runtime_class(overhead={"podFixed": cpu(250)}, scheduling=scheduling)
    found = shape(a_pod(requests=cpu(100), runtimeClassName="sandbox", **own), runtime)
    assert found.requests == {"cpu": 350}
    assert found.rules.node_choices == (((Requirement("runtime", ("gvisor",)),),),)
    assert not untolerated([Taint("sandbox", "NoSchedule")], found.rules.tolerations)


@pytest.mark.parametrize(
    ("condition", "effect", "tolerated_by"),
    [
        ("not-ready", "NoExecute", {"pod", "daemon", "host daemon"}),
        ("unreachable", "NoExecute", {"pod", "daemon", "host daemon"}),
        ("not-ready", "NoSchedule", set()),
        ("unschedulable", "NoSchedule", {"daemon", "host daemon"}),
        ("disk-pressure", "NoSchedule", {"daemon", "host daemon"}),
        ("network-unavailable", "NoSchedule", {"host daemon"}),
    ],
)
def test_default_tolerations(condition, effect, tolerated_by):
    on_host = a_workload("DaemonSet", "b", pod={"hostNetwork": True})
    daemon, host_daemon = snapshot(a_workload("DaemonSet", "a"), on_host).setup.daemon_sets
    shapes = {"pod": shape(a_pod()), "daemon": daemon.shape, "host daemon": host_daemon.shape}
    taints = [Taint(f"node.kubernetes.io/{condition}", effect)]
    found = {
        name for name, each in shapes.items() if not untolerated(taints, each.rules.tolerations)
    }
    assert found == tolerated_by
