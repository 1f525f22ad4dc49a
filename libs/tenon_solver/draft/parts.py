"""Works out which pools some pods need, and which pods can be planned apart.

A solve lists the offers of only those pools, and plans each part on its own. Its cost then follows
the pending pods, and not the size of the platform around them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, reduce
from operator import or_

from tenon_model.pod import PodGroup, PodRules, PodSet, PodShape
from tenon_model.selectors import SelectorIndex, picks
from tenon_solver.bits import BitSet, joined, lowest, members
from tenon_solver.cluster.candidates import PER_HOST_KEYS
from tenon_solver.cluster.state import Cluster
from tenon_solver.spread_scope import spread_scopes


def pools_to_list(cluster: Cluster, specs: Collection[PodRules]) -> BitSet:
    """Returns the pools whose offers a plan for such pods depends on.

    A spread also counts the domains of pools that its pods cannot use. One pool is enough to stand
    for each such domain.
    """
    index = cluster.pools
    if len(index.pools) <= 1:
        return index.every
    pools = reduce(or_, _pools_of(cluster, specs, _Selectors(cluster, specs)).values(), 0)
    for scope in dict.fromkeys(scope for spec in specs for scope in spread_scopes(spec)):
        for launching in index.domains(scope).values():
            if not launching & pools:
                pools |= 1 << lowest(launching)
    return pools


def independent_parts(cluster: Cluster, groups: Sequence[PodGroup]) -> list[Sequence[PodGroup]]:
    """Splits pods into parts that share no pool, node, reservation or inter-pod rule.

    The parts come in the order of their first pools. They still share the price cap and the spot
    share, which the caller must see to.
    """
    index = cluster.pools
    if len(index.pools) <= 1 or len(groups) <= 1:
        return [groups]
    specs = dict.fromkeys(each.shape.rules for each in groups)
    selectors, admitting = _Selectors(cluster, specs), cache(cluster.admitting)
    pools = _pools_of(cluster, specs, selectors)
    # A link is a set of pools and, numbered after them, nodes, that must all be in one part.
    links = set(index.by_reservation.values())
    for spec in specs:
        nodes = admitting(spec.node_choices + spec.volume_choices, spec.tolerations)
        links.add(pools[spec] | (nodes & ~cluster.closed) << len(index.pools))
    if len(joined(links)) <= 1:
        return [groups]
    watching = {
        pods: reduce(or_, map(pools.__getitem__, owners))
        for pods, owners in selectors.owners.items()
    }
    for group in groups:
        links.update(pools[group.shape.rules] | watching[x] for x in selectors.picking(group.shape))
    part_of = {pool: lowest(each) for each in joined(links) for pool in members(each & index.every)}
    parts: dict[int, list[PodGroup]] = defaultdict(list)
    for group in groups:
        parts[part_of[lowest(pools[group.shape.rules])]].append(group)
    return [parts[first] for first in sorted(parts)]


class _Selectors:
    """The sets of pods that some specs' inter-pod rules look at, each with those specs."""

    def __init__(self, cluster: Cluster, specs: Iterable[PodRules]) -> None:
        self.owners: dict[PodSet, list[PodRules]] = defaultdict(list)
        self._namespaces = cluster.setup.namespaces
        self._index: SelectorIndex[PodSet] = SelectorIndex()
        for spec in specs:
            soft = (x.affinity or x.anti_affinity or x.spread for x in spec.preferences)
            for rule in filter(None, (*spec.affinity, *spec.anti_affinity, *spec.spreads, *soft)):
                self.owners[rule.pods].append(spec)
        for pods in self.owners:
            self._index.add(pods, pods)

    def picking(self, shape: PodShape) -> Iterator[PodSet]:
        return (x for x in self._index.candidates(shape) if picks(x, shape, self._namespaces))


def _pools_of(
    cluster: Cluster, specs: Iterable[PodRules], selectors: _Selectors
) -> dict[PodRules, BitSet]:
    """Returns, for each spec, the pools whose new nodes can change where its pods may go."""
    index = cluster.pools
    pools = {spec: index.for_pod(spec) for spec in specs}
    for spec in pools:
        for scope in spread_scopes(spec):
            pools[spec] |= index.domains(scope).get(None, 0)
    for shape in (each.shape for each in cluster.setup.daemon_sets):
        affected = [spec for pods in selectors.picking(shape) for spec in selectors.owners[pods]]
        if any(term.key not in PER_HOST_KEYS for term in shape.rules.anti_affinity):
            affected = list(pools)
        for spec in affected:
            pools[spec] |= index.usable(shape.rules.node_choices, shape.rules.tolerations)
    return pools
