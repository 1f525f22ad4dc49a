"""Turns per-host rules into counters on a node, so that the packer never sees a selector.

A lot is some pods of one class that are held to one set of sites. It has a list of wants, from all
its preferences down to none, and the packer tries them in turn.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from tenon_solver.draft.offer_selector import OfferSelector
from tenon_solver.draft.plan_draft import DraftNode
from tenon_solver.draft.pod_classes import CompiledPreference, Demand, PodClass, Profile
from tenon_solver.rules.inter_pod import DomainCounts, Exclusion, PodAffinity, TopologySpread

UNCAPPED = 1 << 30


class Phase(IntEnum):
    """The order of binding. A spread sees only the pods that are bound before its last owner."""

    PINNED = 0  # Pods whose zone, or other shared domain, is chosen before packing.
    HOST_SPREAD = 1
    RULED = 2
    FREE = 3


class Constraints(NamedTuple):
    candidates: int
    increments: tuple[int, ...] = ()  # Counters that each pod adds one to, up to the counter's cap.
    must_be_zero: tuple[int, ...] = ()  # Counters that must stay at zero on its node.
    weight: int = 0  # One more than that of the heaviest preference in it, or 0.
    evenly: bool = False  # Whether it stands in for a preference to be on many nodes.

    def plus(self, other: "Constraints") -> "Constraints":
        increments = self.increments + tuple(
            each for each in other.increments if each not in self.increments
        )
        return Constraints(
            self.candidates & other.candidates, increments, self.must_be_zero + other.must_be_zero
        )


@dataclass(eq=False, slots=True)
class SpreadCounts:
    """One class's own spread, which the packer may even out another way if that is cheaper."""

    per_domain: dict[str, int]  # In every domain, running and pinned pods together.
    max_skew: int


@dataclass(eq=False, slots=True)
class PodBatch:
    pods: PodClass
    constraints: list[Constraints]
    count: int = 0  # Still to place.
    nodes: list[DraftNode] = field(default_factory=list)  # One for each placed pod.
    spread: SpreadCounts | None = None
    domain: str = ""  # Its place in the quota.


class Counters:
    """The counters of one plan, and which profiles take and shun them."""

    def __init__(
        self, demand: Demand, selector: OfferSelector, phases: dict[Profile, Phase]
    ) -> None:
        self.caps: list[int] = []
        self.running: list[
            DomainCounts | None
        ] = []  # Where a counter starts from on existing nodes.
        self._demand, self._phases = demand, phases
        self._selector = selector
        self._buyable = selector.available & selector.limits.affordable()
        self._ids: dict[object, int] = {}
        self._owners: dict[DomainCounts, set[Profile]] = {}
        self._spreads: dict[DomainCounts, dict[int, Phase]] = {}
        self._constraints = {profile: self._compile(profile) for profile in demand.profiles}

    def reachable(self, pods: PodClass, candidates: int) -> int:
        """Those of the sites that could take one such pod, were it the only one."""
        known = self._demand.candidates
        offers = candidates & self._buyable & known.fitting(pods.size)
        if self._selector.with_min_values:
            offers = self._selector.meeting_min_values(offers)
        return offers | candidates & known.nodes_with_room(pods.size)

    def constraints(self, pods: PodClass, candidates: int) -> list[Constraints]:
        """A preference that cannot be met beside the heavier ones is left out from the start."""
        required, preferences = self._constraints[pods.profile]
        levels = [
            Constraints(
                required.candidates & candidates, required.increments, required.must_be_zero
            )
        ]
        for preference in preferences:
            both = levels[0].plus(preference)
            if both[:3] != levels[0][:3] and self.reachable(pods, both.candidates):
                if preference.increments:
                    levels = [each._replace(evenly=True) for each in levels]
                levels.insert(0, both._replace(weight=max(levels[0].weight, preference.weight)))
        return levels

    def _compile(self, profile: Profile) -> tuple[Constraints, list[Constraints]]:
        constraints = Constraints(profile.candidates)
        for rule in profile.rules:
            if (rule.counts.topology.per_host and isinstance(rule, TopologySpread)) or (
                isinstance(rule, PodAffinity) and is_anchored(rule, self._demand)
            ):
                constraints = constraints.plus(
                    Constraints(rule.open_candidates(self._demand.candidates))
                )
        soft = {
            preference.rule.mirror
            for preference in profile.preferences
            if isinstance(preference.rule, Exclusion)
        }
        for counts in dict.fromkeys((*profile.counted, *profile.read)):
            if not counts.topology.per_host or counts in soft:
                continue
            if counts.exclusive:
                constraints = constraints.plus(self._apart(profile, counts))
            elif counts in profile.counted:
                for max_skew, last in self._required_spreads(counts).items():
                    if self._phases[profile] <= last:
                        constraints = constraints.plus(self._capped(counts, max_skew))
        return constraints, [
            self._preferred(profile, each)._replace(weight=each.weight + 1)
            for each in profile.preferences
        ]

    def _preferred(self, profile: Profile, preference: CompiledPreference) -> Constraints:
        rule, candidates = preference.rule, self._demand.candidates
        if isinstance(rule, PodAffinity) and is_anchored(rule, self._demand):
            return Constraints(rule.open_candidates(candidates))
        if rule is not None and rule.counts.topology.per_host:
            if isinstance(rule, Exclusion):
                return self._apart(profile, rule.mirror)._replace(candidates=preference.candidates)
            if isinstance(rule, TopologySpread):
                capped = self._capped(rule.counts, rule.max_skew) if rule.own else Constraints(0)
                return capped._replace(candidates=rule.open_candidates(candidates))
        return Constraints(preference.candidates)

    def _apart(self, profile: Profile, counts: DomainCounts) -> Constraints:
        """Pods that are counted and pods that read keep apart; a pod that is both keeps alone."""
        if counts not in self._owners:
            self._owners[counts] = {owner for owner, _ in self._demand.owners.get(counts, ())}
        readers, counted = self._owners[counts], self._demand.counted_profiles.get(counts, ())
        if not readers or not counted:
            return Constraints(-1)
        both = self._counter((counts, "both"), 1)
        if len(readers) == len(counted) and readers.issuperset(counted):
            return Constraints(-1, (both,))
        reading, sitting = (
            self._counter((counts, role), UNCAPPED) for role in ("reads", "counted")
        )
        if profile not in readers:
            return Constraints(-1, (sitting,), (both, reading))
        if counts not in profile.counted:
            return Constraints(-1, (reading,), (both, sitting))
        return Constraints(-1, (both,), (reading, sitting))

    def _required_spreads(self, counts: DomainCounts) -> dict[int, Phase]:
        """For each `maxSkew` on a tally, the phase of its last owner."""
        if counts not in self._spreads:
            found = self._spreads[counts] = {}
            for owner, rule in self._demand.owners[counts]:
                if isinstance(rule, TopologySpread) and rule in owner.rules:
                    last = found.get(rule.max_skew, Phase.PINNED)
                    found[rule.max_skew] = max(last, self._phases[owner])
        return self._spreads[counts]

    def _capped(self, counts: DomainCounts, max_skew: int) -> Constraints:
        cap = max(min(max_skew, UNCAPPED) - counts.daemons, 0)
        return Constraints(-1, (self._counter((counts, max_skew), cap, counts),))

    def _counter(self, key: object, cap: int, running: DomainCounts | None = None) -> int:
        if key not in self._ids:
            self._ids[key] = len(self.caps)
            self.caps.append(cap)
            self.running.append(running)
        return self._ids[key]


def is_anchored(rule: PodAffinity, demand: Demand) -> bool:
    """Whether running pods and DaemonSets alone decide where an affinity can be met."""
    counts = rule.counts
    if not demand.counted_profiles.get(counts):
        return True
    if not counts.base and not counts.daemon_offers:
        return False
    return all(counts in each.read for each in demand.counted_profiles[counts])
