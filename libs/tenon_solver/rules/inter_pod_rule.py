"""The form of a rule that depends on where other pods are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import ClassVar

from msgspec import Struct

from tenon_model.pod import PodRules, PodSet, PodShape
from tenon_solver.bits import BitSet
from tenon_solver.cluster.candidates import Candidates
from tenon_solver.rules.counts import NEW_NODE, CountedPods, DomainCounts, SelectedPods

REQUIRED = 1000
"""The weight of a rule that must be met. A preference weighs 100 at most."""


class InterPodRule(Struct, eq=False, kw_only=True):
    """Decides from the counts of some pods in which domains its *owner*, a pending pod, may go.

    A subclass gives `reason`, `admits` and `objection`. The search never asks which subclass it
    has: it plans ahead from the traits below, which a subclass sets as they apply.
    """

    counted: CountedPods
    weight: int = REQUIRED
    counts_owner: bool = False  # Whether the rule's own selector matches the owner.

    reason: ClassVar[str]
    attracts: ClassVar[bool] = False  # A counted pod opens its domain to the owner.
    repels: ClassVar[bool] = False  # A counted pod closes its domain to the owner.
    balances: ClassVar[bool] = False  # Domains must stay within `max_skew` of each other.
    imposed: ClassVar[bool] = False  # The rule comes from another pod's spec.

    @property
    def exclusive_pods(self) -> CountedPods:
        """For a rule that repels, the `exclusive` pods by which the packer enforces it."""
        return self.counted

    @property
    def max_skew(self) -> int:
        """For a rule that balances, how many more pods a domain may have than the emptiest."""
        return 0

    @property
    def balanced_domains(self) -> Sequence[str]:
        """For a rule that balances, the domains among which the emptiest is found."""
        return ()

    @abstractmethod
    def admits(self, counts: DomainCounts, domain: str | None) -> bool:
        """Returns whether the owner may be bound in a domain. None means a node without the key."""

    @abstractmethod
    def objection(self, counts: DomainCounts, domain: str | None) -> str:
        """Says why the domain does not admit the owner."""

    def allowing_for_daemons(self, admitted: BitSet) -> BitSet:
        """Corrects the admitted candidates for the DaemonSet pods that new nodes would run."""
        return admitted

    def ever_open(self, running: DomainCounts, candidates: Candidates) -> BitSet:
        """Returns the candidates that might admit the owner at some point in a plan."""
        if self.repels:
            return self.open_candidates(running, candidates)
        return self.counted.topology.scope

    def open_candidates(self, counts: DomainCounts, candidates: Candidates) -> BitSet:
        """Returns the existing nodes that admit the owner, and the offers that would if added."""
        topology = self.counted.topology
        if not topology.per_host:
            domains = (each for each in (*topology.domains, None) if self.admits(counts, each))
            return self.allowing_for_daemons(reduce(or_, map(topology.candidates_in, domains), 0))
        offers = self.open_offers(counts, NEW_NODE) & candidates.offers
        if not candidates.nodes:
            return offers
        # A node with no counted pod gets the same answer as a new one, so only the rest are asked.
        if_empty = self.admits(counts, NEW_NODE)
        exceptions = 0
        for hostname in counts[self.counted]:
            if not hostname.startswith(NEW_NODE) and self.admits(counts, hostname) != if_empty:
                exceptions |= topology.candidates_in(hostname)
        nodes = topology.scope & (~exceptions if if_empty else exceptions)
        if self.admits(counts, None):
            nodes |= topology.candidates_in(None)
        return nodes & candidates.nodes | offers

    def open_offers(self, counts: DomainCounts, hostname: str) -> BitSet:
        """For a per-host rule, returns the offers as which this new node would admit the owner."""
        admitted = self.counted.topology.scope if self.admits(counts, hostname) else 0
        return self.allowing_for_daemons(admitted)

    def describe_domain(self, domain: str | None) -> str:
        topology = self.counted.topology
        return "on that node" if topology.per_host else f"in {topology.key}={domain}"


class Exclusion(InterPodRule):
    """A rule under which no counted pod may be in the owner's domain."""

    repels = True

    def admits(self, counts: DomainCounts, domain: str | None) -> bool:
        return domain not in counts[self.counted]

    def allowing_for_daemons(self, admitted: BitSet) -> BitSet:
        daemons = self.counted.daemon_offers
        if not daemons:
            return admitted
        shared = (bits for bits in self.counted.topology.domains.values() if bits & daemons)
        return admitted & ~reduce(or_, shared, daemons)


class RuleCompiler(ABC):
    """Turns one part of pods' specs into `InterPodRule`s, for one solve.

    `own_rules` is called for every pending pod's spec before any other method.
    """

    def __init__(self, candidates: Candidates, selected: SelectedPods) -> None:
        self.candidates, self.selected = candidates, selected

    @abstractmethod
    def own_rules(self, spec: PodRules) -> Iterable[InterPodRule]:
        """Returns the rules that a spec states, both required and preferred."""

    def expect_daemon(self, spec: PodRules) -> None:  # noqa: B027
        """Takes note of a DaemonSet that new nodes will run, which may restrict other pods."""

    def imposed_on(self, shape: PodShape) -> Sequence[InterPodRule]:
        """Returns the rules that other pods put on this one: the same objects for the same rule."""
        return ()

    def counted_in(self, spec: PodRules) -> Iterable[CountedPods]:
        """Returns the counts that include a pod because of its own spec, whatever its labels."""
        return ()


def describe_pods(pods: PodSet) -> str:
    if not pods.selector:
        return "any pod" if pods.selector is not None else "pods that no selector names"
    return f"pods with {' and '.join(map(str, pods.selector))}"
