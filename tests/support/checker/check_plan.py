"""An independent judge of the plans that `tenon plan -o json` prints.

Replays the placements through a model of kube-scheduler's hard filters, and holds the node claims
to their NodePools and the catalog. It judges whether a plan is valid, never whether it is good: a
plan may call any pod unschedulable, and is believed about which objects are rejected.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from tests.support.checker import admission, kube
from tests.support.checker.admission import Objects
from tests.support.checker.claims import ClaimChecker, Load, Pool, same_price
from tests.support.checker.filters import Cluster, Node
from tests.support.checker.kube import Json, dig
from tests.support.checker.market import Catalog, Launch
from tests.support.checker.shapes import Pod, Shape, Shapes

_Filter = Callable[[Cluster, Pod, Node], Iterator[str]]

# Which of its two extreme fallbacks the nth claim takes. In turn, these break an anti-affinity, a
# spread and an affinity that lean on a zone or capacity type which the requirements leave open.
_FALLBACK_PATTERNS: dict[str, Callable[[int], int]] = {
    "together": lambda n: 0,
    "together but for one": lambda n: int(n == 0),
    "two ways by turns": lambda n: n % 2,
}
_BOOT_TAINT_KEYS = (
    "node.kubernetes.io/not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
)


def check(objects: Iterable[Json], plan: Json, catalog: Json | None = None) -> list[str]:
    """Every way in which the plan is invalid for these objects; empty for a valid plan."""
    try:
        return _Judge(Objects(objects), plan, catalog).violations()
    except KeyError as error:
        return [f"the plan or its input lacks the field {error}"]


class _Judge:
    def __init__(self, objects: Objects, plan: Json, catalog_file: Json | None) -> None:
        self._objects, self._plan = objects, plan
        builtin_pool = not objects["NodePool"] and not objects["Node"]
        self._listed = Counter(e["pod"] for e in (*plan["placements"], *plan["unschedulable"]))
        self._gone = {name for each in plan.get("disruptions") or () for name in each["nodes"]}
        _create_and_reject(objects, plan, self._listed)
        self._existing = {k: v for k, v in _existing_nodes(objects) if k not in self._gone}
        self._shapes = Shapes(objects)
        self._daemons = [
            self._shapes.shape(admission.pod_from(daemon_set, name))
            for name, daemon_set in objects["DaemonSet"].items()
        ]
        catalog = Catalog(catalog_file, objects, self._daemons) if catalog_file else None
        self._claims = ClaimChecker(_pools(objects, plan, builtin_pool), catalog)
        self._pending = {
            name: self._shapes.pod(pod)
            for name, pod in objects["Pod"].items()
            if self._needs_node(pod)
        }
        self._running = list(self._running_pods())

    def violations(self) -> list[str]:
        found = [
            *self._listing_violations(),
            *self._disruption_violations(),
            *self._replay(self._plan["nodeClaims"], Cluster.objections),
            *self._claim_violations(),
            *_summary_violations(self._plan),
        ]
        return found or list(self._fallback_violations())

    def _needs_node(self, pod: Json) -> bool:
        node = pod["spec"].get("nodeName")
        return (
            (not node or node in self._gone)
            and admission.is_live(pod)
            and not admission.belongs_to_node(pod)
            and not pod["spec"].get("schedulingGates")
        )

    def _listing_violations(self) -> Iterator[str]:
        for name in self._pending:
            if self._listed[name] != 1:
                yield f"pod {name}: listed {self._listed[name]} times as placed or unschedulable"
        for entry in self._plan["unschedulable"]:
            pod = self._objects["Pod"].get(entry["pod"])
            if pod is None:
                yield f"pod {entry['pod']}: unschedulable, but not an admitted pod of the input"
            elif node := pod["spec"].get("nodeName"):
                yield f"pod {entry['pod']}: unschedulable, but was running on {node}"

    def _disruption_violations(self) -> Iterator[str]:
        claims = {claim["name"] for claim in self._plan["nodeClaims"]}
        for name in sorted(self._gone - self._objects["Node"].keys()):
            yield f"disruption: node {name} is not in the input"
        for name in sorted(self._gone & self._objects["Node"].keys()):
            if kube.POOL not in kube.labels_of(self._objects["Node"][name]):
                yield f"disruption: node {name} belongs to no pool"
        listed: Counter[str] = Counter()
        for disruption in self._plan.get("disruptions") or ():
            replacements = disruption.get("replacements") or ()
            listed.update([*disruption["nodes"], *replacements])
            for name in sorted(set(replacements) - claims):
                yield f"disruption: replacement {name} is not a node claim"
        yield from (f"disruption: {name} appears {n} times" for name, n in listed.items() if n > 1)

    def _replay(self, claims: list[Json], objections: _Filter) -> Iterator[str]:
        nodes, cluster = self._cluster(claims)
        for placement in self._plan["placements"]:
            pod, node = self._pending.get(placement["pod"]), nodes.get(placement["node"])
            where = f"pod {placement['pod']} on {placement['node']}"
            if pod is None or node is None:
                yield f"{where}: no such {'pending pod' if pod is None else 'node'}"
                continue
            yield from (f"{where}: {each}" for each in objections(cluster, pod, node))
            cluster.bind(pod.shape, node)

    def _cluster(self, claims: list[Json]) -> tuple[dict[str, Node], Cluster]:
        """The input's nodes and the claims', with the pods that precede every placement."""
        nodes = {name: _read_node(name, each) for name, each in self._existing.items()}
        nodes |= {claim["name"]: _claim_node(claim) for claim in claims}
        running = self._running + [
            (daemon, name, False)
            for name, node in nodes.items()
            for daemon in self._daemons
            if name not in self._objects["Node"] and daemon.suits(name, node.labels, node.taints)
        ]
        pending = {pod.shape for pod in self._pending.values()}
        cluster = Cluster(nodes.values(), pending, {shape for shape, _, _ in running})
        for shape, name, terminating in running:
            cluster.bind(shape, nodes[name], terminating)
        return nodes, cluster

    def _running_pods(self) -> Iterator[tuple[Shape, str, bool]]:
        for pod in self._objects["Pod"].values():
            node = pod["spec"].get("nodeName")
            if node in self._existing and not admission.is_terminal(pod):
                yield self._shapes.shape(pod), node, admission.is_terminating(pod)

    def _claim_violations(self) -> Iterator[str]:
        claims = self._plan["nodeClaims"]
        names = Counter([*self._objects["Node"], *(claim["name"] for claim in claims)])
        yield from (f"claim {name}: the name is taken" for name, n in names.items() if n > 1)
        loads: dict[str, Load] = defaultdict(Load)
        for placement in self._plan["placements"]:
            if pod := self._pending.get(placement["pod"]):
                loads[placement["node"]].add(pod)
        for claim in claims:
            problems = self._claims.problems(claim, loads[claim["name"]])
            yield from (f"claim {claim['name']}: {problem}" for problem in problems)
        yield from self._claims.total_problems(self._existing.values())

    def _fallback_violations(self) -> Iterator[str]:
        """Replays a few of the ways in which the claims may all fall back at once."""
        extremes = self._claims.extremes
        if not extremes or not any(pod.shape.has_topology for pod in self._pending.values()):
            return
        first_use = dict.fromkeys(each["node"] for each in self._plan["placements"])
        turn = {name: index for index, name in enumerate(first_use)}
        claims = sorted(self._plan["nodeClaims"], key=lambda each: -turn.get(each["name"], 0))
        for how, side in _FALLBACK_PATTERNS.items():
            moved = [_as(each, extremes[each["name"]][side(n)]) for n, each in enumerate(claims)]
            for violation in self._replay(moved, Cluster.topology_objections):
                yield f"if the claims fall back {how}: {violation}"


def _as(claim: Json, launch: Launch) -> Json:
    return claim | {"labels": {**launch.labels, kube.HOSTNAME: claim["name"]}}


def _pools(objects: Objects, plan: Json, builtin_pool: bool) -> dict[str, Pool]:
    """The built-in pool is whichever one the plan names first, and is held to no rules."""
    if builtin_pool:
        return {claim["nodePool"]: Pool.read({}) for claim in plan["nodeClaims"][:1]}
    return {name: Pool.read(pool) for name, pool in objects["NodePool"].items()}


def _create_and_reject(objects: Objects, plan: Json, listed: Counter[str]) -> None:
    """Adds the pods and volume claims that workloads create, and drops what the plan rejects."""
    rejected = [(each["kind"], each["name"]) for each in plan["rejected"]]
    for kind, name in rejected:
        objects[kind].pop(name, None)
    for workload, pod in list(admission.expand(objects, preferred=listed)):
        objects["Pod"][kube.name_of(pod)] = pod
        for claim in admission.claims_from(workload, pod):
            objects["PersistentVolumeClaim"].setdefault(kube.name_of(claim), claim)
    for kind, name in rejected:
        objects[kind].pop(name, None)


def _existing_nodes(objects: Objects) -> Iterator[tuple[str, Json]]:
    """The input's Nodes as they will be once started, and its NodeClaims that have no Node yet."""
    waiting = dict(objects["NodeClaim"])
    by_link = {link: name for name, claim in waiting.items() for link in _links(name, claim)}
    for name, node in objects["Node"].items():
        link = by_link.get(name) or by_link.get(dig(node, "spec", "providerID"))
        claim = waiting.pop(link or "", None)
        labels = kube.labels_of(node)
        if kube.POOL in labels and labels.get(kube.INITIALIZED) != "true":
            pool = dig(objects["NodePool"].get(labels[kube.POOL]), "spec", "template")
            node = _once_started(node, claim or pool)
        yield name, node
    yield from waiting.items()


def _links(name: str, claim: Json) -> list[str]:
    links = (name, dig(claim, "status", "nodeName"), dig(claim, "status", "providerID"))
    return [link for link in links if link]


def _once_started(node: Json, claim: Json | None) -> Json:
    """The node without its startup taints, and with the resources that its claim promises."""
    passing = {*_BOOT_TAINT_KEYS, *(t["key"] for t in dig(claim, "spec", "startupTaints") or ())}
    kept = [taint for taint in dig(node, "spec", "taints") or () if taint["key"] not in passing]
    reported = dig(node, "status", "allocatable") or {}
    promised = dig(claim, "status", "allocatable") or {}
    allocatable = promised | {k: v for k, v in reported.items() if kube.quantity(v)}
    return node | {
        "spec": (node.get("spec") or {}) | {"taints": kept},
        "status": (node.get("status") or {}) | {"allocatable": allocatable},
    }


def _read_node(name: str, node: Json) -> Node:
    implied = {kube.HOSTNAME: name} if node["kind"] == "NodeClaim" else {}
    return Node(
        name=name,
        labels=kube.with_aliases(implied | kube.labels_of(node)),
        taints=kube.taints(dig(node, "spec", "taints")),
        allocatable=kube.resources(dig(node, "status", "allocatable")),
        cordoned=bool(dig(node, "spec", "unschedulable")),
    )


def _claim_node(claim: Json) -> Node:
    labels, taints = kube.with_aliases(claim["labels"]), kube.taints(claim.get("taints"))
    return Node(claim["name"], labels, taints, kube.resources(claim["allocatable"]))


def _summary_violations(plan: Json) -> Iterator[str]:
    summary, claims, placed = plan["summary"], plan["nodeClaims"], len(plan["placements"])
    counts = {"pods": placed + len(plan["unschedulable"]), "placed": placed, "nodes": len(claims)}
    for key, count in counts.items():
        if summary[key] != count:
            yield f"summary: {key} is {summary[key]}, but the plan lists {count}"
    price = sum(claim["pricePerHour"] for claim in claims)
    if not same_price(summary["pricePerHour"], price):
        yield f"summary: pricePerHour is {summary['pricePerHour']}, but the claims cost {price}"
    bound = summary.get("lowerBoundPerHour")
    if bound is not None and bound > price and not same_price(bound, price):
        yield f"summary: lowerBoundPerHour {bound} is above the plan's own price {price}"
