"""Writes the plan's new nodes out as claims, each with the fallbacks that keep the plan valid."""

from collections import Counter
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
from tenon_solver.draft.fallbacks import Menu
from tenon_solver.draft.plan_draft import Board, Host
from tenon_solver.offers.custom_labels import made_up_by, mentions
from tenon_solver.offers.needs import VOLUMES_PREFIX
from tenon_solver.offers.table import JOINING_LABELS

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # As in Kubernetes' generated names: no words.
_NAME_PAIRS = [first + second for first in _NAME_LETTERS for second in _NAME_LETTERS]
_NAME_STRIDE = 8_868_113  # Shares no factor with 27 ** 5, so every ending comes up once.
_LONGEST_PREFIX = 57
_FROM_THE_MENU = (labels.INSTANCE_TYPE, labels.ZONE, labels.CAPACITY_TYPE, labels.OS)


class _Template(NamedTuple):
    claim: NodeClaim
    overhead: Resources


def write_claims(board: Board) -> dict[Host, NodeClaim]:
    writer = _Writer(board)
    return {host: writer.claim(host, menu) for host, menu in _menus(board)}


def _menus(board: Board) -> Iterator[tuple[Host, Menu]]:
    """A claim counts toward limits at its largest option, so what is left of them is shared out."""
    ledger, fallbacks = board.buyer.ledger, board.buyer.fallbacks
    menus = [fallbacks.menu(host.site, board.holders(host)) for host in board.opened]
    alike = Counter(map(id, menus))
    distinct = {id(menu): menu for menu in menus}
    largest = [
        ledger.uses[menu.offers].max(axis=0) * float(alike[key]) for key, menu in distinct.items()
    ]
    if (
        not ledger.limits
        or (np.sum(largest, axis=0) <= [each.room for each in ledger.limits]).all()
    ):
        yield from zip(board.opened, menus, strict=True)
        return
    left = list(ledger.left)
    sharers = [sum(bool(host.usage[n]) for host in board.opened) for n in range(len(left))]
    for host in board.opened:
        shares = zip(host.usage, left, sharers, strict=True)
        allowance = [own + spare // max(among, 1) for own, spare, among in shares]
        menu = fallbacks.menu(host.site, board.holders(host) & ledger.within(allowance))
        for n, used in enumerate(ledger.uses[menu.offers].max(axis=0).tolist()):
            left[n] -= max(used - host.usage[n], 0)
            sharers[n] -= bool(host.usage[n])
        yield host, menu


class _Writer:
    def __init__(self, board: Board) -> None:
        self._board, self._market = board, board.sites.market
        self._options = board.demand.options
        self._templates: dict[tuple[int, int], _Template] = {}
        self._requested: dict[tuple[int, Size], Resources] = {}
        self._made_up: dict[str, list[str]] = {}
        self._serial = int.from_bytes(
            blake2b(self._options.name_seed.encode(), digest_size=4).digest()
        )
        specs = {each.spec for each in board.demand.profiles if each.spec.node_choices}
        specs.update(shape.rules for shape, _ in self._market.daemons)
        self._joining = {
            k: v for k, v in JOINING_LABELS.items() if any(mentions(s, k) for s in specs)
        }

    def claim(self, host: Host, menu: Menu) -> NodeClaim:
        key = host.site, id(menu)
        if key not in self._templates:
            self._templates[key] = self._template(host.site, menu)
        claim, overhead = self._templates[key]
        if (host.site, host.load) not in self._requested:
            total = dict(overhead)
            add_to(total, dict(zip(self._board.sites.resources, host.load, strict=True)))
            self._requested[host.site, host.load] = {
                name: amount
                for name, amount in total.items()
                if amount and not name.startswith(VOLUMES_PREFIX)
            }
        name, requested = self._name(claim.node_pool), self._requested[host.site, host.load]
        named = claim.labels | {labels.HOSTNAME: name}
        return msgspec.structs.replace(claim, name=name, labels=named, requested=requested)

    def _name(self, pool: str) -> str:
        """Steps through all five-letter endings, from a start that the seed picks."""
        cluster = self._board.sites.cluster
        while True:
            self._serial += _NAME_STRIDE
            rest, last = divmod(self._serial, len(_NAME_LETTERS))
            first, middle = divmod(rest, len(_NAME_PAIRS))
            ending = (
                f"{_NAME_PAIRS[first % len(_NAME_PAIRS)]}{_NAME_PAIRS[middle]}{_NAME_LETTERS[last]}"
            )
            name = f"{pool[:_LONGEST_PREFIX].rstrip('.-')}-{ending}"
            if name not in cluster.members and name not in cluster.past_names:
                return name

    def _template(self, offer: int, menu: Menu) -> _Template:
        market = self._market
        pool, kind = market.pool_of(offer), market.kind_of(offer)
        node_labels = market.offers.labels_of(offer) | self._joining
        annotations = dict(pool.annotations)
        if any(r.min_values for r in pool.requirements) or not self._board.buyer.strict:
            annotations[labels.MIN_VALUES_RELAXED] = "true" if menu.short else "false"
        claim = NodeClaim(
            name="",
            node_pool=pool.name,
            instance_type=kind.name,
            zone=node_labels[labels.ZONE],
            capacity_type=node_labels[labels.CAPACITY_TYPE],
            price_per_hour=market.prices[offer],
            labels=node_labels,
            capacity=kind.capacity,
            allocatable=kind.allocatable,
            requested={},
            largest_capacity=self._largest(menu),
            highest_price=market.prices[menu.offers[-1]],
            requirements=tuple(self._requirements(pool, node_labels, menu)),
            instance_type_options=menu.types,
            annotations=annotations,
            taints=pool.taints,
            startup_taints=pool.startup_taints,
            attach_limits=kind.attach_limits,
        )
        return _Template(claim, market.overhead(offer))

    def _largest(self, menu: Menu) -> Resources:
        names, table = self._market.capacities
        peaks = table[self._market.offers.kind[menu.offers]].max(axis=0).tolist()
        return {name: amount for name, amount in zip(names, peaks, strict=True) if amount}

    def _requirements(
        self, pool: NodePool, node_labels: Labels, menu: Menu
    ) -> Iterator[Expression]:
        asked = {each.key: each for each in pool.requirements}
        fallbacks = self._board.buyer.fallbacks
        chosen = {key: fallbacks.values(menu.offers, key) for key in _FROM_THE_MENU[1:]}
        chosen[labels.INSTANCE_TYPE] = list(menu.types)
        if pool.name not in self._made_up:
            catalog = self._board.sites.cluster.setup.catalogs[pool.node_class]
            self._made_up[pool.name] = [each.key for each in made_up_by(pool, catalog)]
        for key in self._made_up[pool.name]:
            asked[key] = Requirement.of(key, "DoesNotExist")
            if key in node_labels:
                asked[key] = Requirement.of(key, "In", [node_labels[key]])
        if chosen[labels.CAPACITY_TYPE] == [labels.RESERVED]:
            keys = (labels.RESERVATION_ID, labels.RESERVATION_TYPE)
            chosen |= {key: [node_labels[key]] for key in keys if key in node_labels}
        elif labels.RESERVED in chosen[labels.CAPACITY_TYPE]:
            others = self._market.values(labels.RESERVATION_ID).keys() - {
                node_labels.get(labels.RESERVATION_ID)
            }
            refused = Requirement.of(labels.RESERVATION_ID, "NotIn", others)
            asked[refused.key] = asked.get(refused.key, refused) & refused
        for key in sorted(asked.keys() | chosen.keys()):
            least = menu.short.get(key, asked[key].min_values if key in asked else 0)
            if key in chosen:
                yield Expression(key, "In", tuple(chosen[key]), least or None)
            else:
                yield from msgspec.structs.replace(asked[key], min_values=least).expressions()
