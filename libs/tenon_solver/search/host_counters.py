"""Turns per-host rules into counters on a node, so that the packer never sees a selector.

A lot is some pods of one class that are held to one set of sites. It has a list of wants, from all
its preferences down to none, and the packer tries them in turn.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from tenon_solver.draft.offer_selector import Buyer
from tenon_solver.draft.plan_draft import Host
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile, Wish
from tenon_solver.rules.inter_pod import Apart, Near, Skew, Tally

UNCAPPED = 1 << 30


class Phase(IntEnum):
    """The order of binding. A spread sees only the pods that are bound before its last owner."""

    PINNED = 0  # Pods whose zone, or other shared domain, is chosen before packing.
    HOST_SPREAD = 1
    RULED = 2
    FREE = 3


class Wants(NamedTuple):
    sites: int
    takes: tuple[int, ...] = ()  # Counters that each pod adds one to, up to the counter's cap.
    shuns: tuple[int, ...] = ()  # Counters that must stay at zero on its node.
    weight: int = 0  # One more than that of the heaviest preference in it, or 0.
    evenly: bool = False  # Whether it stands in for a preference to be on many nodes.

    def plus(self, other: "Wants") -> "Wants":
        takes = self.takes + tuple(each for each in other.takes if each not in self.takes)
        return Wants(self.sites & other.sites, takes, self.shuns + other.shuns)


@dataclass(eq=False, slots=True)
class Quota:
    """One class's own spread, which the packer may even out another way if that is cheaper."""

    counts: dict[str, int]  # In every domain, running and pinned pods together.
    max_skew: int


@dataclass(eq=False, slots=True)
class Lot:
    pods: PodClass
    wants: list[Wants]
    count: int = 0  # Still to place.
    hosts: list[Host] = field(default_factory=list)  # One for each placed pod.
    quota: Quota | None = None
    domain: str = ""  # Its place in the quota.


class Counters:
    """The counters of one plan, and which profiles take and shun them."""

    def __init__(self, demand: Demand, buyer: Buyer, phases: dict[Profile, Phase]) -> None:
        self.caps: list[int] = []
        self.running: list[Tally | None] = []  # Where a counter starts from on existing nodes.
        self._demand, self._phases = demand, phases
        self._buyer = buyer
        self._buyable = buyer.on_sale & buyer.ledger.affordable()
        self._ids: dict[object, int] = {}
        self._owners: dict[Tally, set[Profile]] = {}
        self._spreads: dict[Tally, dict[int, Phase]] = {}
        self._wants = {profile: self._compile(profile) for profile in demand.profiles}

    def reachable(self, pods: PodClass, sites: int) -> int:
        """Those of the sites that could take one such pod, were it the only one."""
        known = self._demand.sites
        offers = sites & self._buyable & known.holding(pods.size)
        if self._buyer.varied_lines:
            offers = self._buyer.varied_enough(offers)
        return offers | sites & known.roomy(pods.size)

    def wants(self, pods: PodClass, sites: int) -> list[Wants]:
        """A preference that cannot be met beside the heavier ones is left out from the start."""
        required, wishes = self._wants[pods.profile]
        levels = [Wants(required.sites & sites, required.takes, required.shuns)]
        for wish in wishes:
            both = levels[0].plus(wish)
            if both[:3] != levels[0][:3] and self.reachable(pods, both.sites):
                if wish.takes:
                    levels = [each._replace(evenly=True) for each in levels]
                levels.insert(0, both._replace(weight=max(levels[0].weight, wish.weight)))
        return levels

    def _compile(self, profile: Profile) -> tuple[Wants, list[Wants]]:
        wants = Wants(profile.sites)
        for rule in profile.rules:
            if (rule.tally.facet.per_host and isinstance(rule, Skew)) or (
                isinstance(rule, Near) and is_anchored(rule, self._demand)
            ):
                wants = wants.plus(Wants(rule.open_sites(self._demand.sites)))
        soft = {wish.rule.mirror for wish in profile.wishes if isinstance(wish.rule, Apart)}
        for tally in dict.fromkeys((*profile.counted, *profile.read)):
            if not tally.facet.per_host or tally in soft:
                continue
            if tally.exclusive:
                wants = wants.plus(self._apart(profile, tally))
            elif tally in profile.counted:
                for max_skew, last in self._required_spreads(tally).items():
                    if self._phases[profile] <= last:
                        wants = wants.plus(self._capped(tally, max_skew))
        return wants, [
            self._wish(profile, each)._replace(weight=each.weight + 1) for each in profile.wishes
        ]

    def _wish(self, profile: Profile, wish: Wish) -> Wants:
        rule, sites = wish.rule, self._demand.sites
        if isinstance(rule, Near) and is_anchored(rule, self._demand):
            return Wants(rule.open_sites(sites))
        if rule is not None and rule.tally.facet.per_host:
            if isinstance(rule, Apart):
                return self._apart(profile, rule.mirror)._replace(sites=wish.sites)
            if isinstance(rule, Skew):
                capped = self._capped(rule.tally, rule.max_skew) if rule.own else Wants(0)
                return capped._replace(sites=rule.open_sites(sites))
        return Wants(wish.sites)

    def _apart(self, profile: Profile, tally: Tally) -> Wants:
        """Pods that are counted and pods that read keep apart; a pod that is both keeps alone."""
        if tally not in self._owners:
            self._owners[tally] = {owner for owner, _ in self._demand.owners.get(tally, ())}
        readers, counted = self._owners[tally], self._demand.members.get(tally, ())
        if not readers or not counted:
            return Wants(-1)
        both = self._counter((tally, "both"), 1)
        if len(readers) == len(counted) and readers.issuperset(counted):
            return Wants(-1, (both,))
        reading, sitting = (self._counter((tally, role), UNCAPPED) for role in ("reads", "counted"))
        if profile not in readers:
            return Wants(-1, (sitting,), (both, reading))
        if tally not in profile.counted:
            return Wants(-1, (reading,), (both, sitting))
        return Wants(-1, (both,), (reading, sitting))

    def _required_spreads(self, tally: Tally) -> dict[int, Phase]:
        """For each `maxSkew` on a tally, the phase of its last owner."""
        if tally not in self._spreads:
            found = self._spreads[tally] = {}
            for owner, rule in self._demand.owners[tally]:
                if isinstance(rule, Skew) and rule in owner.rules:
                    last = found.get(rule.max_skew, Phase.PINNED)
                    found[rule.max_skew] = max(last, self._phases[owner])
        return self._spreads[tally]

    def _capped(self, tally: Tally, max_skew: int) -> Wants:
        cap = max(min(max_skew, UNCAPPED) - tally.daemons, 0)
        return Wants(-1, (self._counter((tally, max_skew), cap, tally),))

    def _counter(self, key: object, cap: int, running: Tally | None = None) -> int:
        if key not in self._ids:
            self._ids[key] = len(self.caps)
            self.caps.append(cap)
            self.running.append(running)
        return self._ids[key]


def is_anchored(rule: Near, demand: Demand) -> bool:
    """Whether running pods and DaemonSets alone decide where an affinity can be met."""
    tally = rule.tally
    if not demand.members.get(tally):
        return True
    if not tally.base and not tally.daemon_offers:
        return False
    return all(tally in each.read for each in demand.members[tally])
