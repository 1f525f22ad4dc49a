"""Which preferences of running pods are met, so that a move never gives one up."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from tenon_model.labels import HOSTNAME
from tenon_model.pod import PodSet, PodShape, Preference
from tenon_model.requirement import selects
from tenon_model.selectors import SelectorIndex, picks
from tenon_model.taint import PREFER_NO_SCHEDULE, untolerated
from tenon_solver.cluster.state import Cluster, NodeState

MetPreferences = Counter[tuple[str, int]]
"""For a shape's id and the index of one of its preferences, the pods for which that is met."""

_SOFT_TAINTS = -1


def concerned(cluster: Cluster, moved: Collection[PodShape], *, stated: bool) -> list[PodShape]:
    """The shapes whose preferences a move could spoil: its own pods', and those about them."""
    effects = {taint.effect for taints in cluster.by_taints for taint in taints}
    effects |= {taint.effect for pool in cluster.setup.pools for taint in pool.taints}
    soft_taints = PREFER_NO_SCHEDULE in effects
    found = {each.id: each for each in moved if soft_taints or (stated and each.rules.preferences)}
    index: SelectorIndex[str] = SelectorIndex()
    for shape in cluster.pod_index.with_pod_preferences.values() if stated else ():
        for each in shape.rules.preferences:
            if rule := each.affinity or each.anti_affinity or each.spread:
                index.add(rule.pods, shape.id)
    watching = (key for shape in moved for key in index.candidates(shape))
    return list(
        (found | {key: cluster.pod_index.with_pod_preferences[key] for key in watching}).values()
    )


def met_preferences(
    cluster: Cluster, shapes: Iterable[PodShape], *, stated: bool
) -> MetPreferences:
    """Without `stated`, only `PreferNoSchedule` taints are looked at."""
    met: MetPreferences = Counter()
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
        if preference.spread:
            least = min(_open_counts(cluster, rule.key, per_domain), default=0)
            return domain is not None and per_domain[domain] - least <= preference.spread.max_skew
        others = per_domain[domain] - picks(rule.pods, shape, cluster.setup.namespaces)
        return (domain is not None and others > 0) == (preference.affinity is not None)

    places = ((s, *each) for s in shapes for each in cluster.pod_index.places(s).items())
    for shape, row, count in places:
        state = cluster.state_at(row)
        if not untolerated(state.node.taints, shape.rules.tolerations, soft=True):
            met[shape.id, _SOFT_TAINTS] += count
        for index, preference in enumerate(shape.rules.preferences if stated else ()):
            if is_met(preference, state, shape):
                met[shape.id, index] += count
    return met


def _open_counts(cluster: Cluster, key: str, per_domain: Counter[str | None]) -> Iterator[int]:
    if key == HOSTNAME:
        return iter([0])
    return (
        per_domain[value] for value, nodes in cluster.values(key).items() if nodes & ~cluster.closed
    )
