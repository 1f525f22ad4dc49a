"""The fast path: compiles the rules away, packs by counts, and proposes an order of binding."""

from collections import Counter

from tenon_solver.draft.plan_draft import Board, Run
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.inter_pod import Near, Skew, Tally
from tenon_solver.search.domains import Walk, is_live, needs_pins
from tenon_solver.search.host_counters import Counters, Lot, Phase, is_anchored
from tenon_solver.search.tiers import Yard


def propose(board: Board, *, crowded: bool, least_priority: float) -> None:
    """Fills an empty board. Pods that the packer cannot express or place are left waiting."""
    demand = board.demand
    live = {tally for tally in demand.owners if is_live(tally, demand)}
    phases = {profile: _phase(profile, demand, live) for profile in demand.profiles}
    counters = Counters(demand, board.buyer, phases)
    held = _held_back(demand)
    counts = {
        each: left
        for each in demand.classes
        if each.priority >= least_priority and (left := len(each.pods) - held[each])
    }
    lots = [
        Lot(pods, counters.wants(pods, pods.profile.sites), count)
        for pods, count in counts.items()
        if phases[pods.profile] != Phase.PINNED
    ]
    walk = Walk(demand, counters, live, crowded)
    walk.pin({pods: n for pods, n in counts.items() if phases[pods.profile] == Phase.PINNED})
    lots += walk.loosened
    demand.reset()
    Yard(board, counters, crowded=crowded).pack([*walk.lots, *lots])
    lots.sort(key=lambda lot: phases[lot.pods.profile])
    runs = [Run(lot.pods, lot.hosts) for lot in lots]
    free = sum(phases[lot.pods.profile] == Phase.FREE for lot in lots)
    board.adopt([*walk.runs(), *runs[: len(runs) - free]], runs[len(runs) - free :])


def _phase(profile: Profile, demand: Demand, live: set[Tally]) -> Phase:
    if needs_pins(profile, demand, live):
        return Phase.PINNED
    if any(isinstance(rule, Skew) for rule in profile.rules):
        return Phase.HOST_SPREAD
    readers = filter(None, map(demand.first_reader, profile.counted))
    if profile.rules or not all(isinstance(rule, Skew) for rule in readers):
        return Phase.RULED
    return Phase.FREE


def _held_back(demand: Demand) -> Counter[PodClass]:
    """Pods that must share a node with other waiting pods, and enough of those others."""
    held: Counter[PodClass] = Counter()
    for tally, owners in demand.owners.items():
        if not tally.facet.per_host:
            continue
        followers = [
            pods
            for owner, rule in owners
            if isinstance(rule, Near) and not is_anchored(rule, demand)
            for pods in owner.classes
        ]
        held |= {pods: len(pods.pods) for pods in followers}
        wanted = sum(len(pods.pods) for pods in followers)
        for profile in demand.members[tally] if followers else ():
            for pods in profile.classes:
                held[pods] = max(held[pods], min(wanted, len(pods.pods)))
                wanted = max(wanted - held[pods], 0)
    return held
