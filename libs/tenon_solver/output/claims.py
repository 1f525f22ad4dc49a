"""Writes the plan's new nodes out as claims, each with the fallbacks that keep the plan valid."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

import msgspec
import numpy as np

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.node import NodeClaim
from tenon_model.pool import NodePool
from tenon_model.quantity import Resources, add_to
from tenon_model.requirement import Expression, Requirement
from tenon_solver.cluster.candidates import Size
from tenon_solver.cluster.state import Cluster
from tenon_solver.draft.fallbacks import FallbackSet
from tenon_solver.draft.plan_draft import DraftNode, PlanDraft
from tenon_solver.offers.custom_labels import mentions
from tenon_solver.offers.needs import VOLUMES_PREFIX
from tenon_solver.offers.table import JOINING_LABELS

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # As in Kubernetes' generated names: no words.
_NAME_PAIRS = [first + second for first in _NAME_LETTERS for second in _NAME_LETTERS]
_NAME_STRIDE = 8_868_113  # Shares no factor with 27 ** 5, so every ending comes up once.
_LONGEST_PREFIX = 57
_FROM_THE_FALLBACKS = (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE, labels.OS)


class _Template(NamedTuple):
    """What the claims of one offer and fallback set share, and their DaemonSets' requests."""

    claim: NodeClaim
    overhead: Resources


class ClaimNames:
    """Gives out unused names. It steps through all five-letter endings from a seeded start."""

    def __init__(self, cluster: Cluster, seed: str) -> None:
        self._cluster = cluster
        self._serial = int.from_bytes(blake2b(seed.encode(), digest_size=4).digest())

    def next_for(self, pool: str) -> str:
        while True:
            self._serial += _NAME_STRIDE
            rest, last = divmod(self._serial, len(_NAME_LETTERS))
            first, middle = divmod(rest, len(_NAME_PAIRS))
            ending = (
                f"{_NAME_PAIRS[first % len(_NAME_PAIRS)]}{_NAME_PAIRS[middle]}{_NAME_LETTERS[last]}"
            )
            name = f"{pool[:_LONGEST_PREFIX].rstrip('.-')}-{ending}"
            if name not in self._cluster.nodes and name not in self._cluster.past_names:
                return name


def write_claims(draft: PlanDraft, names: ClaimNames | None = None) -> dict[DraftNode, NodeClaim]:
    """Returns each new node's claim. The drafts of one plan must share their `names`."""
    writer = _Writer(draft, names or ClaimNames(draft.cluster, draft.options.name_seed))
    return {node: writer.claim(node, fallback_set) for node, fallback_set in _fallback_sets(draft)}


def _fallback_sets(draft: PlanDraft) -> Iterator[tuple[DraftNode, FallbackSet]]:
    """Yields each new node with its fallbacks.

    A claim counts toward the limits at its largest fallback. If the widest sets would not all fit,
    the nodes share what the plan leaves of each limit.
    """
    limits = draft.limits
    widest = [draft.fallback_set(node) for node in draft.opened]
    distinct = {id(each): each for each in widest}
    largest = {key: limits.usage_of(each.offers) for key, each in distinct.items()}
    total = np.sum([largest[id(each)] for each in widest], axis=0, dtype=float)
    if not widest or (total <= limits.room).all():
        yield from zip(draft.opened, widest, strict=True)
        return
    left = np.array(draft.remaining.left)
    usages = np.array([node.usage for node in draft.opened])  # [node, limit]
    sharers = np.count_nonzero(usages, axis=0)
    for node, usage in zip(draft.opened, usages, strict=True):
        allowance = usage + left // np.maximum(sharers, 1)
        fallback_set = draft.fallback_set(node, limits.within(allowance.tolist()))
        left -= np.maximum(limits.usage_of(fallback_set.offers) - usage, 0)
        sharers -= usage > 0
        yield node, fallback_set


class _Writer:
    """Names and fills in the claims of one draft."""

    def __init__(self, draft: PlanDraft, names: ClaimNames) -> None:
        self._draft, self._offer_index = draft, draft.offer_index
        self._names = names
        self._templates: dict[tuple[int, int], _Template] = {}
        self._requested: dict[tuple[int, Size], Resources] = {}
        specs = {each.spec for each in draft.demand.profiles if each.spec.node_choices}
        specs.update(shape.rules for shape, _ in self._offer_index.daemons)
        self._joining = {
            k: v for k, v in JOINING_LABELS.items() if any(mentions(s, k) for s in specs)
        }

    def claim(self, node: DraftNode, fallback_set: FallbackSet) -> NodeClaim:
        key = node.candidate, id(fallback_set)
        if key not in self._templates:
            self._templates[key] = self._template(node.candidate, fallback_set)
        claim, overhead = self._templates[key]
        if (node.candidate, node.load) not in self._requested:
            total = dict(overhead)
            add_to(total, dict(zip(self._draft.candidates.resources, node.load, strict=True)))
            self._requested[node.candidate, node.load] = {
                name: amount
                for name, amount in total.items()
                if amount and not name.startswith(VOLUMES_PREFIX)
            }
        name = self._names.next_for(claim.node_pool)
        requested = self._requested[node.candidate, node.load]
        named = claim.labels | {labels.HOSTNAME: name}
        return msgspec.structs.replace(claim, name=name, labels=named, requested=requested)

    def _template(self, offer: int, fallback_set: FallbackSet) -> _Template:
        offer_index = self._offer_index
        pool, instance_type = offer_index.pool_of(offer), offer_index.instance_type_of(offer)
        node_labels = offer_index.offers.labels_of(offer) | self._joining
        annotations = dict(pool.annotations)
        if any(r.min_values for r in pool.requirements) or not self._draft.selector.strict:
            annotations[labels.MIN_VALUES_RELAXED] = "true" if fallback_set.short else "false"
        claim = NodeClaim(
            name="",
            node_pool=pool.name,
            instance_type=instance_type.name,
            zone=node_labels[labels.ZONE],
            capacity_type=node_labels[labels.CAPACITY_TYPE],
            price_per_hour=offer_index.prices[offer],
            labels=node_labels,
            capacity=instance_type.capacity,
            allocatable=instance_type.allocatable,
            requested={},
            largest_capacity=self._largest(fallback_set),
            highest_price=offer_index.prices[fallback_set.offers[-1]],
            requirements=tuple(self._requirements(pool, node_labels, fallback_set)),
            instance_type_options=fallback_set.types,
            annotations=annotations,
            taints=pool.taints,
            startup_taints=pool.startup_taints,
            attach_limits=instance_type.attach_limits,
        )
        return _Template(claim, offer_index.overhead(offer))

    def _largest(self, fallback_set: FallbackSet) -> Resources:
        """Returns the most of each resource that any of the fallbacks has."""
        names, table = self._offer_index.offers.instance_types.capacities
        peaks = (
            table[self._offer_index.offers.instance_type[fallback_set.offers]].max(axis=0).tolist()
        )
        return {name: amount for name, amount in zip(names, peaks, strict=True) if amount}

    def _requirements(
        self, pool: NodePool, node_labels: Labels, fallback_set: FallbackSet
    ) -> Iterator[Expression]:
        """Yields the pool's requirements, narrowed to the fallbacks and custom labels."""
        asked = {each.key: each for each in pool.requirements}
        fallbacks = self._draft.fallbacks
        chosen = {
            key: fallbacks.values(fallback_set.offers, key) for key in _FROM_THE_FALLBACKS[1:]
        }
        chosen[labels.INSTANCE_TYPE] = list(fallback_set.types)
        if labels.TENANCY in asked and labels.TENANCY in node_labels:
            chosen[labels.TENANCY] = [node_labels[labels.TENANCY]]
        pools = self._draft.cluster.pools
        for key in (each.key for each in pools.pools[pools.number_of[pool.name]].custom):
            asked[key] = Requirement.of(key, "DoesNotExist")
            if key in node_labels:
                asked[key] = Requirement.of(key, "In", [node_labels[key]])
        if chosen[labels.CAPACITY_TYPE] == [labels.RESERVED]:
            keys = (labels.RESERVATION_ID, labels.RESERVATION_TYPE)
            chosen |= {key: [node_labels[key]] for key in keys if key in node_labels}
        elif labels.RESERVED in chosen[labels.CAPACITY_TYPE]:
            others = self._offer_index.values(labels.RESERVATION_ID).keys() - {
                node_labels.get(labels.RESERVATION_ID)
            }
            refused = Requirement.of(labels.RESERVATION_ID, "NotIn", others)
            asked[refused.key] = asked.get(refused.key, refused) & refused
        for key in sorted(asked.keys() | chosen.keys()):
            least = fallback_set.short.get(key, asked[key].min_values if key in asked else 0)
            if key in chosen:
                yield Expression(key, "In", tuple(chosen[key]), least or None)
            else:
                yield from msgspec.structs.replace(asked[key], min_values=least).expressions()
