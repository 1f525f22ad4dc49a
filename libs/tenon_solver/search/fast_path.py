"""The fast path: reduces the rules to sets and counters, packs by counts, and replays that."""

from collections import Counter

from tenon_solver.draft.plan_draft import BindingRun, PlanDraft
from tenon_solver.draft.pod_classes import Demand, PodClass, Profile
from tenon_solver.rules.counts import CountedPods
from tenon_solver.search.bundles import Bundle, Bundler, joining_rules, unbundled
from tenon_solver.search.domains import DomainAssigner, domains_matter, needs_domain
from tenon_solver.search.host_counters import Counters, Phase, PodBatch
from tenon_solver.search.tiers import TieredPacker


def fill_by_packing(draft: PlanDraft, *, maximize_pods: bool, least_priority: float) -> None:
    """Fills an empty draft with the pods of `least_priority` and above, as far as it can.

    The pods whose rules the packer cannot express, or that it cannot place, are left waiting.
    """
    demand = draft.demand
    live = {counted for counted in demand.owners if domains_matter(counted, demand)}
    phases = {profile: _phase(profile, demand, live) for profile in demand.profiles}
    counters = Counters(draft, phases)
    loose = {each: len(each.pods) for each in demand.classes if each.priority >= least_priority}
    bundles: dict[Bundle, int] = {}
    if not maximize_pods:  # When room is short, part of a bundle may fit where the whole does not.
        bundler = Bundler(demand, counters, loose)
        bundles, loose = bundler.bundles(), bundler.loose
    for bundle in bundles:
        phases[bundle.profile] = _phase(bundle.profile, demand, live)
        counters.combine(bundle.profile, [each.profile for each in bundle.members])
    left_out = _left_for_insertion(demand, loose)
    to_pack = {each: left for each, count in loose.items() if (left := count - left_out[each])}
    to_pack.update(bundles.items())
    batches = [
        PodBatch(pods, counters.constraints(pods, pods.profile.candidates), count)
        for pods, count in to_pack.items()
        if phases[pods.profile] != Phase.PINNED
    ]
    assigner = DomainAssigner(draft, counters, live, maximize_pods=maximize_pods)
    assigner.pin({pods: n for pods, n in to_pack.items() if phases[pods.profile] == Phase.PINNED})
    batches += assigner.unpinned
    TieredPacker(draft, counters, maximize_pods=maximize_pods).pack([*assigner.batches, *batches])
    runs, last_runs = list(assigner.runs()), []
    for batch in sorted(batches, key=lambda batch: phases[batch.pods.profile]):
        run = BindingRun(batch.pods, batch.nodes)
        if phases[batch.pods.profile] == Phase.FREE:
            last_runs.append(run)
        else:
            runs.append(run)
    draft.replay(list(unbundled(runs)), list(unbundled(last_runs)))


def _phase(profile: Profile, demand: Demand, live: set[CountedPods]) -> Phase:
    if needs_domain(profile, demand, live):
        return Phase.PINNED
    if any(rule.balances for rule in profile.rules):
        return Phase.HOST_SPREAD
    readers = filter(None, map(demand.first_reader, profile.counted_in))
    if profile.rules or not all(rule.balances for rule in readers):
        return Phase.RULED
    return Phase.FREE


def _left_for_insertion(demand: Demand, loose: dict[PodClass, int]) -> Counter[PodClass]:
    """Counts the followers that are in no bundle, and one partner for each.

    The packer would not bring them together, so it never sees these.
    """
    left_out: Counter[PodClass] = Counter()
    wanted: Counter[CountedPods] = Counter()
    for profile in demand.profiles:
        for rule in joining_rules(profile, demand):
            for pods in profile.classes:
                left_out[pods] = loose.get(pods, 0)
                wanted[rule.counted] += left_out[pods]
    for counted, followers in wanted.items():
        for profile in demand.counted_profiles[counted]:
            for pods in profile.classes:
                left_out[pods] = max(left_out[pods], min(followers, loose.get(pods, 0)))
                followers = max(followers - left_out[pods], 0)
    return left_out
