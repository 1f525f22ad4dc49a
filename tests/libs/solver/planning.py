"""Plans Kubernetes objects in process, and holds every plan to the independent checker."""

import json
from collections import Counter

import msgspec

from tenon_manifests.catalog_file import read_catalog
from tenon_manifests.load import load_bytes
from tenon_model.plan import SolveOptions
from tenon_solver.report.plan_report import plan_report
from tests.support.checker.check_plan import check
from tests.support.shorthand import make_node, make_pods, make_pool

ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
TYPE = "node.kubernetes.io/instance-type"
CAPACITY = "karpenter.sh/capacity-type"
POOL = "karpenter.sh/nodepool"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ZONES = ("a", "b", "c")


def a_type(name, cpu, price, *, memory=None, pods=30, zones=ZONES, spot=None, extra=None, more=()):
    size = {"cpu": str(cpu), "memory": f"{memory or cpu * 4}Gi", "pods": str(pods)} | (extra or {})
    prices = {"on-demand": price} | ({"spot": spot} if spot else {})
    offerings = [
        {"zone": zone, "capacityType": sale, "price": amount}
        for zone in zones
        for sale, amount in prices.items()
    ]
    return {
        "name": name,
        "operatingSystems": ["linux"],
        "labels": {"kubernetes.io/arch": "amd64"},
        "capacity": size,
        "allocatable": size,
        "offerings": [*offerings, *more],
    }


def a_catalog(*types):
    zones = [{"name": zone, "id": f"id-{zone}"} for zone in ZONES]
    return {"region": "here", "zones": zones, "instanceTypes": list(types)}


LADDER = a_catalog(*(a_type(f"cpu{n}", n, n * 0.05) for n in (2, 4, 8, 16)))


def a_pool(name="default", **fields):
    return make_pool({"name": name, **fields})


def some_pods(name, count=1, cpu="1", **fields):
    defaults = {"labels": {"app": name}, "requests": {"cpu": cpu}}
    return list(make_pods({"name": name, "count": count} | defaults | fields))


def a_node(name, **fields):
    return make_node({"name": name, **fields})


def a_pool_node(name, catalog, kind, zone="a", sale="on-demand", pool="default", labels=None):
    spec = next(each for each in catalog["instanceTypes"] if each["name"] == kind)
    own = {POOL: pool, TYPE: kind, ZONE: zone, CAPACITY: sale, "kubernetes.io/os": "linux"}
    own |= {"karpenter.sh/initialized": "true", "karpenter.sh/registered": "true"}
    return a_node(
        name, labels=spec["labels"] | own | (labels or {}), allocatable=spec["allocatable"]
    )


def a_daemon_set(name, cpu, labels=None, **spec):
    labels = labels or {"app": name}
    container = {"name": "agent", "image": "agent", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]} | spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def one_of(key, *values, **more):
    return {"key": key, "operator": "In", "values": list(values)} | more


def term(key, app):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def spread(key, app, skew=1, when="DoNotSchedule", **more):
    return term(key, app) | {"maxSkew": skew, "whenUnsatisfiable": when} | more


def snapshot_of(objects, catalog):
    document = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
    loaded = load_bytes(document, "test")
    assert not loaded.rejected, loaded.rejected
    prices = read_catalog(json.dumps(catalog).encode(), "catalog")
    return loaded.snapshot(lambda _: prices)


def plan(objects, catalog=LADDER, consolidate=None, **options):
    report = plan_report(
        snapshot_of(objects, catalog), SolveOptions(**options), consolidate=consolidate
    )
    printed = json.loads(msgspec.json.encode(report))
    violations = check(objects, printed, catalog)
    assert not violations, violations[:3]
    return printed


def placed(printed):
    """How many pods of each group have a place."""
    return Counter(each["pod"].split("/")[1].rpartition("-")[0] for each in printed["placements"])


def claims_by(printed, field):
    return Counter(claim[field] for claim in printed["nodeClaims"])


def nodes_of(printed, group):
    prefix = f"default/{group}-"
    return [each["node"] for each in printed["placements"] if each["pod"].startswith(prefix)]
