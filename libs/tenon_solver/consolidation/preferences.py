"""Which preferences of running pods are met, so that a move never gives one up."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache, reduce
from operator import and_, or_

from tenon_model.labels import HOSTNAME
from tenon_model.pod import NodeChoice, PodSet, PodShape, Preference, Spread
from tenon_model.requirement import selects
from tenon_model.selectors import SelectorIndex, picks
from tenon_model.taint import PREFER_NO_SCHEDULE, untolerated
from tenon_solver.cluster.state import Cluster, NodeState

MetPreferences = Counter[tuple[str, int]]
"""How many pods have a preference met, by their shape's id once moved and its index there."""

_SOFT_TAINTS = -1


def shapes_at_risk(
    cluster: Cluster, moved: Collection[PodShape], *, respect_preferences: bool
) -> list[PodShape]:
    """The shapes whose preferences a move could spoil: its own pods', and those about them."""
    effects = {taint.effect for taints in cluster.by_taints for taint in taints}
    effects |= {taint.effect for pool in cluster.setup.pools for taint in pool.taints}
    soft_taints = PREFER_NO_SCHEDULE in effects
    found = {
        each.id: each
        for each in moved
        if soft_taints or (respect_preferences and each.rules.preferences)
    }
    succeeded = cluster.pod_index.with_successors.values()
    found |= {each.id: each for each in succeeded if each.once_moved.id in found}
    index: SelectorIndex[str] = SelectorIndex()
    for shape in cluster.pod_index.with_pod_preferences.values() if respect_preferences else ():
        for each in shape.rules.preferences:
            if rule := each.affinity or each.anti_affinity or each.spread:
                index.add(rule.pods, shape.id)
    watching = (key for shape in moved for key in index.candidates(shape))
    return list(
        (found | {key: cluster.pod_index.with_pod_preferences[key] for key in watching}).values()
    )


def met_preferences(
    cluster: Cluster,
    shapes: Iterable[PodShape],
    *,
    respect_preferences: bool,
    leaving: Iterable[str] = (),
) -> MetPreferences:
    """Without `respect_preferences`, only `PreferNoSchedule` taints are looked at.

    `leaving` are the nodes of the move that is being judged. Their domains still count in a spread,
    or a move could meet the spread by removing every domain but one.
    """
    met: MetPreferences = Counter()
    counting = cluster.present & ~cluster.closed
    counting |= sum(1 << cluster.nodes[name].row for name in set(leaving))

    @cache
    def domains(spread: Spread, choices: tuple[NodeChoice, ...]) -> list[str]:
        eligible = counting
        for choice in choices if spread.honors_node_affinity else ():
            terms = (reduce(and_, map(cluster.where, term), cluster.present) for term in choice)
            eligible &= reduce(or_, terms, 0)
        return [value for value, nodes in cluster.values(spread.key).items() if nodes & eligible]

    counts: dict[tuple[PodSet, str], Counter[str | None]] = {}

    def by_domain(wanted: PodSet, key: str) -> Counter[str | None]:
        if (wanted, key) not in counts:
            found = cluster.pod_index.matching(
                [wanted], cluster.setup.namespaces, terminating=False
            )
            counts[wanted, key] = Counter()
            for row, count in found.items():
                counts[wanted, key][cluster.state_at(row).labels.get(key)] += count
        return counts[wanted, key]

    def is_met(preference: Preference, state: NodeState, shape: PodShape) -> bool:
        rule = preference.affinity or preference.anti_affinity or preference.spread
        if rule is None:
            return selects(preference.nodes, state.labels)
        per_domain, domain = by_domain(rule.pods, rule.key), state.labels.get(rule.key)
        if spread := preference.spread:
            known = () if spread.key == HOSTNAME else domains(spread, shape.rules.node_choices)
            least = min((per_domain[each] for each in known), default=0)
            return domain is not None and per_domain[domain] - least <= spread.max_skew
        others = per_domain[domain] - picks(rule.pods, shape, cluster.setup.namespaces)
        return (domain is not None and others > 0) == (preference.affinity is not None)

    places = ((s, *each) for s in shapes for each in cluster.pod_index.places(s).items())
    for shape, row, count in places:
        state = cluster.state_at(row)
        if not untolerated(state.node.taints, shape.rules.tolerations, soft=True):
            met[shape.once_moved.id, _SOFT_TAINTS] += count
        for index, preference in enumerate(shape.rules.preferences if respect_preferences else ()):
            if is_met(preference, state, shape):
                met[shape.once_moved.id, index] += count
    return met
