"""Every order and place for a few pods, judged by the independent checker's filters.

Spare nodes of every offer stand in the cluster from the start, so that each domain that a pool
could supply counts as an empty one, as it does in a plan.
"""

from collections import Counter
from typing import NamedTuple

from tests.support.checker import admission, kube
from tests.support.checker.claims import Pool
from tests.support.checker.filters import Cluster, Node
from tests.support.checker.market import Catalog, Launch
from tests.support.checker.shapes import Shapes


class Spare(NamedTuple):
    pool: str
    launch: Launch
    copies: list[Node]


class Search:
    """`cheapest` maps each set of pods that can be placed together to its lowest price."""

    def __init__(self, items, catalog):
        objects = admission.Objects(items)
        shapes = Shapes(objects)
        pods = objects["Pod"]
        self.pending = {k: shapes.pod(v) for k, v in pods.items() if not v["spec"].get("nodeName")}
        self.priority = {name: pods[name]["spec"].get("priority", 0) for name in self.pending}
        self._pools = {name: Pool.read(pool) for name, pool in objects["NodePool"].items()}
        existing = {name: _existing(name, node) for name, node in objects["Node"].items()}
        self._existing = list(existing.values())
        self._spares = list(self._spare_nodes(objects, shapes, catalog))
        running = [
            (shapes.shape(v), v["spec"]["nodeName"])
            for k, v in pods.items()
            if k not in self.pending
        ]
        self._cluster = Cluster(
            [*self._existing, *(node for spare in self._spares for node in spare.copies)],
            {pod.shape for pod in self.pending.values()},
            {shape for shape, _ in running},
        )
        for shape, node in running:
            self._cluster.bind(shape, existing[node])
        self.cheapest = {}
        self._seen = set()
        self._descend({}, [])

    def score(self, names):
        counts = Counter(self.priority[name] for name in names)
        return [counts[level] for level in sorted(set(self.priority.values()), reverse=True)]

    def _spare_nodes(self, objects, shapes, catalog):
        daemons = [shapes.shape(admission.pod_from(v, k)) for k, v in objects["DaemonSet"].items()]
        offers = Catalog(catalog, objects, daemons)
        for name, pool in self._pools.items():
            taints = pool.template.get("taints")
            market = offers.market({"labels": {kube.POOL: name}, "taints": taints}, pool.labels)
            for launch in (each for kind in offers.types for each in market.launches(kind)):
                if kube.selects(pool.requirements, launch.labels):
                    names = [f"{name}/{launch}/{n}" for n in range(len(self.pending) + 1)]
                    labels = [{**launch.labels, kube.HOSTNAME: each} for each in names]
                    copies = [
                        Node(n, own, kube.taints(taints), launch.room)
                        for n, own in zip(names, labels, strict=True)
                    ]
                    yield Spare(name, launch, copies)

    def _descend(self, where, bought):
        if (state := frozenset(where.items())) in self._seen:
            return
        self._seen.add(state)
        price = sum(spare.launch.prices[0] for spare, _ in bought)
        self.cheapest[frozenset(where)] = min(price, self.cheapest.get(frozenset(where), price))
        places = [(node, bought) for node in (*self._existing, *(node for _, node in bought))]
        for spare in self._spares:
            node = spare.copies[sum(each is spare for each, _ in bought)]
            if self._affordable([*bought, (spare, node)]):
                places.append((node, [*bought, (spare, node)]))
        for name, pod in self.pending.items():
            for node, nodes in places if name not in where else ():
                if not any(self._cluster.objections(pod, node)):
                    undo = self._bind(pod, node)
                    self._descend(where | {name: node.name}, nodes)
                    undo()

    def _affordable(self, bought):
        newest = bought[-1][0]
        used = {}
        for spare, _ in bought:
            if spare.pool == newest.pool:
                kube.add_to(used, spare.launch.capacity | {"nodes": kube.ONE})
        drawn = sum(str(spare.launch) == str(newest.launch) for spare, _ in bought)
        within = all(used.get(k, 0) <= v for k, v in self._pools[newest.pool].limits.items())
        return within and (newest.launch.reserved is None or drawn <= newest.launch.reserved)

    def _bind(self, pod, node):
        tallies = [*self._cluster._tallies.values(), *self._cluster._repellers.values()]
        saved = [(t.counts.copy(), t._reached.copy(), t._floor) for t in tallies]
        used, ports = dict(node.used), list(node.ports)
        self._cluster.bind(pod.shape, node)

        def undo():
            node.used, node.ports = used, ports
            for tally, state in zip(tallies, saved, strict=True):
                tally.counts, tally._reached, tally._floor = state

        return undo


def _existing(name, node):
    return Node(
        name,
        kube.with_aliases(kube.labels_of(node)),
        kube.taints(node["spec"].get("taints")),
        kube.resources(node["status"]["allocatable"]),
        cordoned=bool(node["spec"].get("unschedulable")),
    )
