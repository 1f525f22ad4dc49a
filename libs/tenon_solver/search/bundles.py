"""Ties pods that must share a node into bundles, which later steps treat as one large pod.

Counters can keep pods apart but cannot bring them together. So each pod with a required per-host
affinity, a *follower*, is given its partner before any node is chosen.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from operator import add

from tenon_solver.bits import EVERYTHING, BitSet
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.plan_draft import BindingRun
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.counts import NEW_NODE, CountedPods
from tenon_solver.rules.inter_pod_rule import REQUIRED, InterPodRule
from tenon_solver.search.host_counters import Counters, is_anchored


@dataclass(eq=False, slots=True)
class Bundle(PodClass):
    """Some pods that go to one node, with the size and the rules of them all. It has no names."""

    members: tuple[PodClass, ...]  # The class of each pod, in an order in which they can be bound.


def unbundled(runs: Iterable[BindingRun]) -> Iterator[BindingRun]:
    """Replaces each run of bundles by a run for each member."""
    for run in runs:
        if isinstance(run.pods, Bundle):
            yield from (BindingRun(member, run.nodes) for member in run.pods.members)
        else:
            yield run


def joining_rules(profile: Profile, demand: Demand) -> list[InterPodRule]:
    """Returns a pod's per-host affinities, required or preferred, that pending pods can meet."""
    rules = (*profile.rules, *(each.rule for each in profile.preferences if each.rule))
    return [x for x in rules if x.attracts and x.counted.per_host and not is_anchored(x, demand)]


@dataclass(eq=False, slots=True)
class _Group:
    """`copies` equal sets of pods, each of which shares a node."""

    members: tuple[PodClass, ...]
    size: Size
    candidates: BitSet
    counts: Counter[CountedPods]  # How many of the members each count includes.
    copies: int

    def __lt__(self, other: "_Group") -> bool:
        return len(self.members) < len(other.members)


class Bundler:
    """Deals followers to their partners, as evenly as it can, since small bundles pack best.

    `loose` counts the pods that end in no bundle. A follower among them has found no partner.
    """

    def __init__(self, demand: Demand, counters: Counters, pods: dict[PodClass, int]) -> None:
        self.loose = dict(pods)
        self._demand, self._counters = demand, counters
        self._groups: list[_Group] = []
        self._groups_with: dict[CountedPods, list[_Group]] = defaultdict(list)  # Heaps.
        rules = {each: joining_rules(each, demand) for each in demand.profiles}
        # A preference has to be weighed against others on each node, which only insertion does.
        classes = [x for x in pods if all(rule.weight == REQUIRED for rule in rules[x.profile])]
        # One pod must match all the required terms, so any of them says who the partners are.
        self._followers = {x: rules[x.profile][0] for x in classes if rules[x.profile]}
        self._wanted = {rule.counted for rule in self._followers.values()}
        for each in classes:
            if each not in self._followers and not self._wanted.isdisjoint(each.profile.counted_in):
                self._start(each, EVERYTHING, self.loose[each])

    def bundles(self) -> dict[Bundle, int]:
        """Returns how many there are of each bundle."""
        firsts = []
        for pods, rule in self._followers.items():
            if rule.admits(self._demand.running, NEW_NODE):
                firsts.append(pods)
            else:
                self._join_running(pods, rule)
        self._deal_all()
        for pods in firsts:
            if self.loose[pods] and self._goes_first(pods):
                self._start(pods, EVERYTHING, 1)
                self._deal(pods)
        self._deal_all()
        found: dict[Bundle, int] = {}
        for group in self._groups:
            if len(group.members) == 1 and group.members[0] not in self._followers:
                self.loose[group.members[0]] += group.copies
            elif group.copies:
                found[_bundle(group)] = group.copies
        return found

    def _goes_first(self, pods: PodClass) -> bool:
        """A pod with affinity to itself may go anywhere, but only before any other that matches."""
        counted = self._followers[pods].counted
        matching = self._demand.counted_profiles[counted]
        return not self._groups_with[counted] and all(counted in each.reads for each in matching)

    def _join_running(self, pods: PodClass, rule: InterPodRule) -> None:
        """Sets aside as many followers as fit beside running partners, or beside a DaemonSet."""
        counters, candidates = self._counters, self._demand.candidates
        allowed = rule.open_candidates(self._demand.running, candidates)
        strictest = counters.constraints(pods, allowed)[0]
        reachable, copies = counters.reachable(pods.size, strictest.candidates), self.loose[pods]
        if not reachable & candidates.offers:
            cap = counters.most_on_a_node(strictest.increments)
            copies = min(copies, counters.free_places(pods.size, reachable, cap))
        self._start(pods, allowed, copies)

    def _deal_all(self) -> None:
        """Goes round until nothing changes, since a follower may be another's partner."""
        while sum(self._deal(pods) for pods in self._followers if self.loose[pods]):
            pass

    def _deal(self, pods: PodClass) -> int:
        """Adds followers to the smallest groups that have a partner. Returns how many it added."""
        before, partners = self.loose[pods], self._groups_with[self._followers[pods].counted]
        refusing = []
        while partners and self.loose[pods]:
            group = partners[0]
            if not group.copies:
                heappop(partners)
            elif self._admits(group, pods):
                copies = min(group.copies, self.loose[pods])
                group.copies -= copies
                self._add(group, pods, copies)
            else:
                refusing.append(heappop(partners))
        for group in refusing:
            heappush(partners, group)
        return before - self.loose[pods]

    def _admits(self, group: _Group, pods: PodClass) -> bool:
        """Returns whether some node could take the group and one more such pod."""
        for rule in pods.profile.rules:
            present = group.counts[rule.counted]
            if rule.repels and present:
                return False
            is_capped = rule.balances and rule.counted.per_host
            if is_capped and present + rule.counts_owner + rule.counted.daemons > rule.max_skew:
                return False
        size = tuple(map(add, group.size, pods.size))
        return bool(self._counters.reachable(size, group.candidates & self._allowed(pods)))

    def _allowed(self, pods: PodClass) -> BitSet:
        return self._counters.constraints(pods, EVERYTHING)[-1].candidates

    def _start(self, pods: PodClass, allowed: BitSet, copies: int) -> None:
        if copies:
            self._add(_Group((), (0,) * len(pods.size), allowed, Counter(), 0), pods, copies)

    def _add(self, group: _Group, pods: PodClass, copies: int) -> None:
        """Makes a group that has one more pod than this one."""
        grown = _Group(
            members=(*group.members, pods),
            size=tuple(map(add, group.size, pods.size)),
            candidates=group.candidates & self._allowed(pods),
            counts=group.counts + Counter(pods.profile.counted_in),
            copies=copies,
        )
        self.loose[pods] -= copies
        self._groups.append(grown)
        for counted in grown.counts:
            if counted in self._wanted:
                heappush(self._groups_with[counted], grown)


def _bundle(group: _Group) -> Bundle:
    first = group.members[0]
    profile = Profile(first.profile.spec, group.candidates, list(group.counts.elements()))
    earlier: set[CountedPods] = set()
    for each in dict.fromkeys(member.profile for member in group.members):
        # An affinity that the bundle meets by itself has no say in where it goes.
        profile.rules += (x for x in each.rules if not (x.attracts and x.counted in earlier))
        profile.preferences += each.preferences
        earlier.update(each.counted_in)
    profile.preferences.sort(key=lambda each: -each.weight)
    preferred = (each.rule for each in profile.preferences if each.rule)
    profile.reads = [rule.counted for rule in (*profile.rules, *preferred)]
    priority = max(each.priority for each in group.members)
    return Bundle(first.index, profile, group.size, priority, [], group.members)
