"""Where the pods must be in every valid plan, and how many of them can share a node."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.inter_pod_rule import InterPodRule


class Cap(NamedTuple):
    """No node holds more than `most` of the pods that have this cap."""

    name: Hashable
    most: int


class Confined(NamedTuple):
    """Some identical pods, the candidates that they must be on, and their caps."""

    size: Size
    candidates: BitSet
    caps: tuple[Cap, ...]
    pods: int


def spread_keys(pods: Mapping[PodClass, int]) -> list[str]:
    """Returns the topology keys, other than the hostname, over which these pods must spread."""
    return sorted({rule.counted.topology.key for each in pods for rule in _spreads(each.profile)})


def confine(demand: Demand, pods: Mapping[PodClass, int], key: str = "") -> Iterator[Confined]:
    """Yields that many pods of each class, with as many in each domain of `key` as must be there.

    It takes one key at a time, because spreads over two say nothing of how their domains pair up.
    """
    caps = {each: tuple(_host_caps(each)) for each in {pods.profile for pods in pods}}
    for each, count in pods.items():
        profile = each.profile
        whole = Confined(each.size, profile.candidates, caps[profile], count)
        rule = next((r for r in _spreads(profile) if r.counted.topology.key == key), None)
        yield from _by_domain(demand, each, rule, whole) if rule else (whole,)


def _host_caps(profile: Profile) -> Iterator[Cap]:
    """Yields a cap for each required rule that limits such pods on one node."""
    for rule in profile.rules:
        counted = rule.counted
        if counted not in profile.counted_in or profile.candidates & ~counted.topology.scope:
            continue
        if rule.repels and counted.exclusive:
            yield Cap(counted, 1)
        elif rule.balances and not rule.balanced_domains:  # The emptiest domain counts as 0.
            yield Cap(counted, rule.max_skew)


def _spreads(profile: Profile) -> Iterator[InterPodRule]:
    """Yields the required spreads that count the pod itself, among a fixed list of domains."""
    for rule in profile.rules:
        counted = rule.counted
        if (
            rule.balanced_domains
            and rule.counts_owner
            and not (counted.per_host or counted.daemons)
        ):
            yield rule


def _by_domain(
    demand: Demand, pods: PodClass, rule: InterPodRule, whole: Confined
) -> list[Confined]:
    """Splits off the fewest pods that each domain can have. The rest may be in any."""
    counted, candidates = rule.counted, demand.candidates
    running = [counted.running.get(each, 0) for each in rule.balanced_domains]
    counted_classes = (c for p in demand.counted_profiles[counted] for c in p.classes)
    others = sum(len(each.pods) for each in counted_classes if each is not pods)
    roomy = candidates.fitting(pods.size) | candidates.nodes
    parts, most_in_one = [], 0
    for index, domain in enumerate(rule.balanced_domains):
        fewest, most = _range_in(index, running, whole.pods, others, rule.max_skew)
        there = whole.candidates & counted.topology.candidates_in(domain)
        if fewest and not there & roomy:
            return [whole]  # Running pods may be spread in a way that no plan could repeat.
        parts.append(whole._replace(candidates=there, pods=fewest))
        most_in_one = max(most_in_one, most - fewest)
    rest = whole.pods - sum(each.pods for each in parts)
    caps = (Cap(pods, most_in_one),) if 0 < most_in_one < rest else ()
    parts.append(whole._replace(caps=whole.caps + caps, pods=rest))
    return [each for each in parts if each.pods] if rest >= 0 else [whole]


def _range_in(
    domain: int, running: list[int], pods: int, others: int, skew: int
) -> tuple[int, int]:
    """Returns the fewest and the most of these pods that a spread lets one domain have.

    A domain that gets one of them ends at most `skew` above every other. `others` are pending pods
    that the spread counts too, and they are assumed to be wherever they help most.
    """
    own, elsewhere = running[domain], running[:domain] + running[domain + 1 :]

    def is_enough(here: int) -> bool:
        ceiling = own + here + others + skew
        return here + sum(max(ceiling - each, 0) for each in elsewhere) >= pods

    def is_too_many(here: int) -> bool:
        floor = own + here - skew
        return here + sum(max(floor - each, 0) for each in elsewhere) > pods + others

    counts = range(pods + 1)
    return bisect_left(counts, True, key=is_enough), bisect_left(counts, True, key=is_too_many) - 1
