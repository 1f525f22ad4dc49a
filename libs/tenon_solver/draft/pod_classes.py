"""The waiting pods, grouped so that work is done once for all that are alike.

A profile is everything about a pod but its size and priority. A class is the pods of one profile,
size and priority: the solver cannot tell them apart, and gives them their names back at the end.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tenon_model.plan import SolveOptions
from tenon_model.pod import PodGroup, PodRules
from tenon_model.quantity import CPU, MEMORY, ONE, PODS
from tenon_solver.cluster.candidates import Candidates, Size
from tenon_solver.cluster.state import Cluster
from tenon_solver.offers.custom_labels import variants_for
from tenon_solver.offers.needs import LARGEST_AMOUNT, needs
from tenon_solver.rules.inter_pod import DomainCounts, Exclusion, InterPodRule, TopologySpread
from tenon_solver.rules.node_filters import node_filters
from tenon_solver.rules.topology import REQUIRED, InterPodRules, SelectedBy

_SOFT_TAINT_WEIGHT = 101  # Both kube-scheduler and Karpenter put it above any stated preference.


class CompiledPreference(NamedTuple):
    """A preference: either a fixed set of sites, or a rule."""

    weight: int
    candidates: int
    rule: InterPodRule | None = None


@dataclass(eq=False, slots=True)
class Profile:
    spec: PodRules
    candidates: int  # Those that no binding in this plan could open to it are left out.
    rules: list[InterPodRule]
    preferences: list[CompiledPreference]  # Heaviest first.
    counted: list[DomainCounts]
    read: list[DomainCounts]
    classes: list["PodClass"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class PodClass:
    index: int
    profile: Profile
    size: Size
    priority: int
    pods: list[str]


class Demand:
    def __init__(
        self,
        cluster: Cluster,
        groups: Sequence[PodGroup],
        options: SolveOptions,
        lightest: Mapping[PodRules, int] = {},
    ) -> None:
        """`lightest` gives some specs the least weight of preference that is to count."""
        groups = sorted((each for each in groups if each.pods), key=lambda group: group.pods[0])
        specs = dict.fromkeys(each.shape.rules for each in groups)
        repelling = {term.key for term in cluster.pod_index.anti_affinity}
        offer_index = cluster.offer_index(variants_for(cluster.setup, specs, repelling))
        self.options = options
        self.candidates = Candidates(cluster, offer_index, _resources(groups))
        self.profiles: list[Profile] = []
        self.classes: list[PodClass] = []
        self.counted_profiles: dict[DomainCounts, list[Profile]] = defaultdict(list)
        self.owners: dict[DomainCounts, list[tuple[Profile, InterPodRule]]] = defaultdict(list)
        usual = _SOFT_TAINT_WEIGHT if options.preference_policy == "Ignore" else 0
        self._lightest = {spec: max(lightest.get(spec, 0), usual) for spec in specs}
        self._inter_pod = InterPodRules(self.candidates, self._lightest)
        self._passing: dict[object, tuple[int, int]] = {}
        self._classify(groups)
        self.pods = sum(len(each.pods) for each in self.classes)

    def reset(self) -> None:
        """Puts every tally back to what it was before the plan."""
        for counts, owners in self.owners.items():
            counts.by_domain = dict(counts.base)
            counts.readers = sum(len(each.pods) for owner, _ in owners for each in owner.classes)

    def first_reader(self, counts: DomainCounts) -> InterPodRule | None:
        """It tells what the tally is for: one that a spread reads is read by spreads alone."""
        owners = self.owners.get(counts)
        return owners[0][1] if owners else None

    def is_spread(self, counts: DomainCounts) -> bool:
        return isinstance(self.first_reader(counts), TopologySpread)

    def _classify(self, groups: Sequence[PodGroup]) -> None:
        by_labels: dict[object, Profile] = {}
        by_selection: dict[tuple[PodRules, SelectedBy], Profile] = {}
        classes: dict[tuple[Profile, Size, int], PodClass] = {}
        resources = self.candidates.resources
        for group in groups:
            shape = group.shape
            tag = shape.rules, shape.namespace, *shape.labels.items()
            if (profile := by_labels.get(tag)) is None:
                key = shape.rules, self._inter_pod.selected_by(shape)
                profile = by_labels[tag] = by_selection.get(key) or self._profile(*key)
                by_selection[key] = profile
            amounts = needs(shape)
            size = tuple([amounts.get(resource, 0) for resource in resources])
            if max(size) > LARGEST_AMOUNT:
                size = tuple(min(amount, LARGEST_AMOUNT + ONE) for amount in size)
            if (found := classes.get((profile, size, shape.priority))) is None:
                found = PodClass(len(self.classes), profile, size, shape.priority, [])
                classes[profile, size, shape.priority] = found
                self.classes.append(found)
                profile.classes.append(found)
            found.pods.extend(group.pods)

    def _profile(self, spec: PodRules, selected_by: SelectedBy) -> Profile:
        candidates = self.candidates
        allowed, untainted = self._node_filters(spec)
        counted = self._inter_pod.counted_in(spec, selected_by)
        profile = Profile(spec, allowed, [], [], counted, [])
        if allowed & ~untainted and self._lightest[spec] <= _SOFT_TAINT_WEIGHT:
            profile.preferences.append(CompiledPreference(_SOFT_TAINT_WEIGHT, untainted))
        for each in spec.preferences:
            if each.nodes is not None and each.weight >= self._lightest[spec]:
                profile.preferences.append(
                    CompiledPreference(each.weight, candidates.meeting(each.nodes))
                )
        for weight, rule in self._inter_pod.rules_for(spec, selected_by):
            profile.read.append(rule.counts)
            self.owners[rule.counts].append((profile, rule))
            # More pods can only close sites to a rule that keeps apart; for others, only open them.
            ever = (
                rule.open_candidates(candidates)
                if isinstance(rule, Exclusion)
                else rule.counts.topology.scope
            )
            if weight == REQUIRED:
                profile.rules.append(rule)
                profile.candidates &= ever
            else:
                profile.preferences.append(CompiledPreference(weight, ever, rule))
        profile.preferences.sort(key=lambda preference: -preference.weight)
        for counts in counted:
            self.counted_profiles[counts].append(profile)
        self.profiles.append(profile)
        return profile

    def _node_filters(self, spec: PodRules) -> tuple[int, int]:
        """The sites that pass every gate, and those with no `PreferNoSchedule` taint to mind."""
        key = spec.node_choices, spec.volume_choices, spec.tolerations
        if key not in self._passing:
            allowed = self.candidates.every
            for check in node_filters(self.candidates, spec):
                allowed &= check.passing
            self._passing[key] = allowed, self.candidates.tolerated(spec.tolerations, soft=True)
        return self._passing[key]


def _resources(groups: Sequence[PodGroup]) -> list[str]:
    """Every resource that a waiting pod asks for, the usual ones first."""
    asked = {PODS}
    for group in groups:
        asked.update(needs(group.shape) if group.shape.attachments else group.shape.requests)
    usual = [each for each in (CPU, MEMORY, PODS) if each in asked]
    return usual + sorted(asked.difference(usual))
