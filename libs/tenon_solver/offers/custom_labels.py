"""Values for the labels that a pool makes up, such as `team In [red, blue]` or `team Exists`.

The catalog says nothing of these, so each useful choice of values becomes a variant of the pool,
with offers of its own. Which choices are useful depends on the pods that wait.
"""

from collections.abc import Collection, Iterator
from itertools import islice, product
from math import prod

from tenon_model import labels
from tenon_model.catalog import Catalog
from tenon_model.pod import PodRules
from tenon_model.pool import NodePool
from tenon_model.requirement import Requirement, combine
from tenon_model.snapshot import Setup

Variant = tuple[tuple[str, str], ...]
Variants = tuple[tuple[str, tuple[Variant, ...]], ...]
"""For each pool that makes up labels: its name, and its variants."""

_FULL_PRODUCT = 16  # Up to this many variants, every combination of useful values is offered.
_PER_POD_SPEC = 64
_GIVEN = labels.WELL_KNOWN | {labels.HOSTNAME, labels.NODE_CLASS}
_GIVEN |= {labels.REGISTERED, labels.INITIALIZED}


def variants_for(setup: Setup, waiting: Collection[PodRules], keys: Collection[str]) -> Variants:
    """`keys` are the topology keys of running pods' anti-affinity."""
    found = []
    for pool in setup.pools:
        catalog = setup.catalogs.get(pool.node_class)
        if catalog and (made_up := made_up_by(pool, catalog)):
            daemons = [each.shape.rules for each in setup.daemon_sets]
            selected = {r.key for r in made_up if any(mentions(each, r.key) for each in daemons)}
            found.append((pool.name, _variants(made_up, waiting, selected.union(keys))))
    return tuple(found)


def made_up_by(pool: NodePool, catalog: Catalog) -> list[Requirement]:
    return [
        each
        for each in pool.requirements
        if each.key not in _GIVEN
        and each.key not in pool.labels
        and not any(each.key in instance_type.labels for instance_type in catalog.instance_types)
    ]


def _variants(
    made_up: list[Requirement], waiting: Collection[PodRules], telling: set[str]
) -> tuple[Variant, ...]:
    usual = [None if each.may_be_absent else each.example() for each in made_up]
    wanted = [
        [
            _useful(each, default, rules, telling)
            for each, default in zip(made_up, usual, strict=True)
        ]
        for rules in waiting
    ]
    merged = [
        list(dict.fromkeys([default, *(value for each in wanted for value in each[index])]))
        for index, default in enumerate(usual)
    ]
    choices: set[tuple[str | None, ...]] = {tuple(usual)}
    for values in [merged] if prod(map(len, merged)) <= _FULL_PRODUCT else wanted:
        choices.update(islice(product(*values), _PER_POD_SPEC))
    variants = {
        tuple(
            (each.key, value)
            for each, value in zip(made_up, choice, strict=True)
            if value is not None
        )
        for choice in choices
    }
    return tuple(sorted(variants, key=lambda variant: (len(variant), variant)))


def _useful(
    offered: Requirement, default: str | None, rules: PodRules, telling: set[str]
) -> list[str | None]:
    """The values of one label that differ for these pods. All do, for a `telling` key."""
    values: list[str | None] = []
    if offered.key in telling or offered.key in _topology_keys(rules):
        values += [default or offered.example()] if offered.complement else offered.values
    asked = [each for each in _requirements(rules) if each.key == offered.key]
    for each in (*asked, *combine(asked)):
        both = offered & each
        if not both.complement:
            values += both.values
        elif not both.allows(default):
            values.append(both.example())
    if not values or any(each.allows(default) for each in asked):
        values.append(default)
    return list(dict.fromkeys(values))


def _requirements(rules: PodRules) -> Iterator[Requirement]:
    for choice in (*rules.node_choices, *rules.volume_choices):
        for term in choice:
            yield from term
    for preference in rules.preferences:
        yield from preference.nodes or ()


def _topology_keys(rules: PodRules) -> set[str]:
    soft = [each.affinity or each.anti_affinity or each.spread for each in rules.preferences]
    terms = (*rules.affinity, *rules.anti_affinity)
    return {each.key for each in terms} | {each.key for each in (*rules.spreads, *soft) if each}


def mentions(rules: PodRules, key: str) -> bool:
    return any(each.key == key for each in _requirements(rules))
