"""The fast path: compiles the rules away, packs by counts, and proposes an order of binding."""

from collections import Counter

from tenon_solver.draft.plan_draft import BindingRun, PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.inter_pod import DomainCounts, PodAffinity, TopologySpread
from tenon_solver.search.domains import DomainAssigner, is_live, needs_pins
from tenon_solver.search.host_counters import Counters, Phase, PodBatch, is_anchored
from tenon_solver.search.tiers import TieredPacker


def fill_by_packing(draft: PlanDraft, *, maximize_pods: bool, least_priority: float) -> None:
    """Fills an empty board. Pods that the packer cannot express or place are left waiting."""
    demand = draft.demand
    live = {counts for counts in demand.owners if is_live(counts, demand)}
    phases = {profile: _phase(profile, demand, live) for profile in demand.profiles}
    counters = Counters(demand, draft.selector, phases)
    left_out = _left_for_insertion(demand)
    to_pack = {
        each: left
        for each in demand.classes
        if each.priority >= least_priority and (left := len(each.pods) - left_out[each])
    }
    batches = [
        PodBatch(pods, counters.constraints(pods, pods.profile.candidates), count)
        for pods, count in to_pack.items()
        if phases[pods.profile] != Phase.PINNED
    ]
    assigner = DomainAssigner(demand, counters, live, maximize_pods)
    assigner.pin({pods: n for pods, n in to_pack.items() if phases[pods.profile] == Phase.PINNED})
    batches += assigner.loosened
    demand.reset()
    TieredPacker(draft, counters, maximize_pods=maximize_pods).pack([*assigner.batches, *batches])
    batches.sort(key=lambda batch: phases[batch.pods.profile])
    runs = [BindingRun(batch.pods, batch.nodes) for batch in batches]
    free = sum(phases[batch.pods.profile] == Phase.FREE for batch in batches)
    draft.replay([*assigner.runs(), *runs[: len(runs) - free]], runs[len(runs) - free :])


def _phase(profile: Profile, demand: Demand, live: set[DomainCounts]) -> Phase:
    if needs_pins(profile, demand, live):
        return Phase.PINNED
    if any(isinstance(rule, TopologySpread) for rule in profile.rules):
        return Phase.HOST_SPREAD
    readers = filter(None, map(demand.first_reader, profile.counted))
    if profile.rules or not all(isinstance(rule, TopologySpread) for rule in readers):
        return Phase.RULED
    return Phase.FREE


def _left_for_insertion(demand: Demand) -> Counter[PodClass]:
    """Pods that must share a node with other waiting pods, and enough of those others."""
    left_out: Counter[PodClass] = Counter()
    for counts, owners in demand.owners.items():
        if not counts.topology.per_host:
            continue
        followers = [
            pods
            for owner, rule in owners
            if isinstance(rule, PodAffinity) and not is_anchored(rule, demand)
            for pods in owner.classes
        ]
        left_out |= {pods: len(pods.pods) for pods in followers}
        wanted = sum(len(pods.pods) for pods in followers)
        for profile in demand.counted_profiles[counts] if followers else ():
            for pods in profile.classes:
                left_out[pods] = max(left_out[pods], min(wanted, len(pods.pods)))
                wanted = max(wanted - left_out[pods], 0)
    return left_out
