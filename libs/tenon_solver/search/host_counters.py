"""Turns per-host rules into counters on each node, so that the packer never sees a selector.

A counter has a cap. A pod adds one to some counters, and may need others to be zero on its node.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import EVERYTHING, BitSet, to_flags
from tenon_solver.cluster.candidates import Size
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.draft.pod_classes import CompiledPreference, Demand, PodClass, Profile
from tenon_solver.rules.counts import CountedPods
from tenon_solver.rules.inter_pod_rule import REQUIRED, InterPodRule

UNCAPPED = 1 << 30


class Phase(IntEnum):
    """When a pod is bound. A spread is not affected by pods that are bound after its owners."""

    PINNED = 0  # Its zone, or another domain of many nodes, is chosen before packing.
    HOST_SPREAD = 1  # It has a required hostname spread.
    RULED = 2  # It has another required inter-pod rule, or a rule that is no spread counts it.
    FREE = 3


class Constraints(NamedTuple):
    """What the packer must respect for a pod: its required rules and some of its preferences."""

    candidates: BitSet = EVERYTHING
    increments: tuple[int, ...] = ()  # The counters that it adds one to, for each time listed.
    must_be_zero: tuple[int, ...] = ()  # The counters that must stay at zero on its node.
    weight: int = 0  # One more than the weight of the heaviest preference included, or 0.
    evenly: bool = False  # A preference to be on separate nodes was dropped, so share the pods out.

    def plus(self, other: "Constraints") -> "Constraints":
        added = tuple(each for each in other.increments if each not in self.increments)
        return Constraints(
            self.candidates & other.candidates,
            self.increments + added,
            self.must_be_zero + other.must_be_zero,
        )


@dataclass(eq=False, slots=True)
class SpreadCounts:
    """The spread of a single class, whose pods the packer may move between domains to save cost."""

    per_domain: dict[str, int]  # Running and pinned pods together.
    max_skew: int


@dataclass(eq=False, slots=True)
class PodBatch:
    """Some pods of one class that are packed under the same constraints."""

    pods: PodClass
    constraints: list[Constraints]  # To try in turn: from all its preferences down to none.
    count: int = 0  # The pods that are not placed yet.
    nodes: list[DraftNode] = field(default_factory=list)  # One for each placed pod.
    spread: SpreadCounts | None = None
    domain: str = ""  # Its domain in `spread`.


class Counters:
    """The counters of one attempt, and each profile's constraints in terms of them."""

    def __init__(self, draft: PlanDraft, phases: dict[Profile, Phase]) -> None:
        self.caps: list[int] = []
        self.running: list[CountedPods | None] = []  # The running pods that each counter includes.
        self._demand, self._candidates, self._phases = draft.demand, draft.candidates, phases
        self._selector = draft.selector
        self._buyable = draft.selector.available & draft.affordable()
        self._ids: dict[object, int] = {}
        self._owners: dict[CountedPods, set[Profile]] = {}
        self._spreads: dict[CountedPods, dict[int, Phase]] = {}
        self._compiled = {each: self._compile(each, phases[each]) for each in draft.demand.profiles}

    def combine(self, bundle: Profile, members: Sequence[Profile]) -> None:
        """Gives a bundle, which must have a phase, the constraints of all its pods together."""
        increments: tuple[int, ...] = ()
        must_be_zero: tuple[int, ...] = ()
        preferences: list[Constraints] = []
        for member, count in Counter(members).items():
            required, preferred = self._compile(member, self._phases[bundle])
            increments += required.increments * count
            must_be_zero += required.must_be_zero
            preferences += (x._replace(increments=x.increments * count) for x in preferred)
        preferences.sort(key=lambda each: -each.weight)
        required = Constraints(bundle.candidates, increments, must_be_zero)
        self._compiled[bundle] = required, preferences

    def reachable(self, size: Size, allowed: BitSet) -> BitSet:
        """Returns the allowed candidates that could take one pod of this size, alone."""
        offers = allowed & self._buyable & self._candidates.fitting(size)
        if self._selector.with_min_values:
            offers = self._selector.meeting_min_values(offers)
        return offers | allowed & self._candidates.nodes_with_room(size)

    def free_places(self, size: Size, reachable: BitSet, cap: int) -> int:
        """Estimates how many such pods fit on these candidates' existing nodes, `cap` on each."""
        candidates = self._candidates
        if not (nodes := reachable >> candidates.first_node):
            return 0
        room = candidates.free[to_flags(nodes, len(candidates.free))]
        fits = np.min([room[:, n] // x for n, x in enumerate(size) if x], axis=0)
        return int(np.minimum(fits, cap).sum())

    def most_on_a_node(self, increments: Sequence[int]) -> int:
        return min((self.caps[x] // increments.count(x) for x in increments), default=UNCAPPED)

    def constraints(self, pods: PodClass, allowed: BitSet) -> list[Constraints]:
        """Returns the constraints to try in turn, each with one preference fewer than the last.

        A preference that cannot be met together with the heavier ones is in none of them.
        """
        required, preferences = self._compiled[pods.profile]
        levels = [
            Constraints(required.candidates & allowed, required.increments, required.must_be_zero)
        ]
        for preference in preferences:
            both = levels[0].plus(preference)
            is_stricter = both[:3] != levels[0][:3]
            if is_stricter and self.reachable(pods.size, both.candidates):
                if preference.increments:
                    levels = [each._replace(evenly=True) for each in levels]
                levels.insert(0, both._replace(weight=max(levels[0].weight, preference.weight)))
        return levels

    def _compile(self, profile: Profile, phase: Phase) -> tuple[Constraints, list[Constraints]]:
        """Returns the constraints of a profile's required rules, and of each of its preferences."""
        required = Constraints(profile.candidates)
        for rule in profile.rules:
            if (rule.counted.per_host and rule.balances) or is_anchored(rule, self._demand):
                required = required.plus(Constraints(self._open_before_plan(rule)))
        soft = {rule.exclusive_pods for _, _, rule in profile.preferences if rule and rule.repels}
        for counted in dict.fromkeys((*profile.counted_in, *profile.reads)):
            if not counted.per_host or counted in soft:
                continue
            if counted.exclusive:
                required = required.plus(self._apart(profile, counted))
            elif counted in profile.counted_in:
                for max_skew, last in self._required_spreads(counted).items():
                    if phase <= last:
                        required = required.plus(self._capped(counted, max_skew))
        return required, [
            self._preferred(profile, each)._replace(weight=each.weight + 1)
            for each in profile.preferences
        ]

    def _preferred(self, profile: Profile, preference: CompiledPreference) -> Constraints:
        rule = preference.rule
        if rule and is_anchored(rule, self._demand):
            return Constraints(self._open_before_plan(rule))
        if rule and rule.counted.per_host:
            if rule.repels:
                apart = self._apart(profile, rule.exclusive_pods)
                return apart._replace(candidates=preference.candidates)
            if rule.balances:
                allowed = Constraints(self._open_before_plan(rule))
                if rule.counts_owner:
                    return allowed.plus(self._capped(rule.counted, rule.max_skew))
                return allowed
        return Constraints(preference.candidates)

    def _open_before_plan(self, rule: InterPodRule) -> BitSet:
        return rule.open_candidates(self._demand.running, self._candidates)

    def _apart(self, profile: Profile, counted: CountedPods) -> Constraints:
        """Turns a hostname anti-affinity or a host port into counters.

        A pod whose rule reads `counted` may not share a node with a counted pod. A pod that both
        reads and is counted may share a node with neither kind, and so not with its own.
        """
        if counted not in self._owners:
            self._owners[counted] = {owner for owner, _ in self._demand.owners.get(counted, ())}
        readers, members = self._owners[counted], self._demand.counted_profiles.get(counted, ())
        if not readers or not members:
            return Constraints()
        both = self._counter((counted, "both"), 1)
        if len(readers) == len(members) and readers.issuperset(members):
            return Constraints(increments=(both,))
        only_reads = self._counter((counted, "reads"), UNCAPPED)
        only_counted = self._counter((counted, "counted"), UNCAPPED)
        if profile not in readers:
            return Constraints(increments=(only_counted,), must_be_zero=(both, only_reads))
        if counted not in profile.counted_in:
            return Constraints(increments=(only_reads,), must_be_zero=(both, only_counted))
        return Constraints(increments=(both,), must_be_zero=(only_reads, only_counted))

    def _required_spreads(self, counted: CountedPods) -> dict[int, Phase]:
        """Returns, for each `maxSkew` required of these pods, the last phase that has an owner."""
        if counted not in self._spreads:
            found = self._spreads[counted] = {}
            for owner, rule in self._demand.owners.get(counted, ()):
                if rule.balances and rule.weight == REQUIRED:
                    last = found.get(rule.max_skew, Phase.PINNED)
                    found[rule.max_skew] = max(last, self._phases[owner])
        return self._spreads[counted]

    def _capped(self, counted: CountedPods, max_skew: int) -> Constraints:
        """Turns a hostname spread into a cap on each node, as if the emptiest node had none."""
        cap = max(min(max_skew, UNCAPPED) - counted.daemons, 0)
        return Constraints(increments=(self._counter((counted, max_skew), cap, counted),))

    def _counter(self, key: object, cap: int, running: CountedPods | None = None) -> int:
        if key not in self._ids:
            self._ids[key] = len(self.caps)
            self.caps.append(cap)
            self.running.append(running)
        return self._ids[key]


def is_anchored(rule: InterPodRule, demand: Demand) -> bool:
    """Returns whether this is an affinity that no pending pod can open a new domain to.

    Running pods and DaemonSets alone then decide where it is met, whatever the plan does.
    """
    if not rule.attracts:
        return False
    counted = rule.counted
    if not (pending := demand.counted_profiles.get(counted)):
        return True
    if not counted.running and not counted.daemon_offers:
        return False
    # A pod that reads the same counts to keep away from its kind is free to open a domain.
    return {owner for owner, each in demand.owners[counted] if each.attracts}.issuperset(pending)
