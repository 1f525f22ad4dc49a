"""What a catalog offers on shared hardware, and on hardware that is dedicated to one account."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tenon_model import labels
from tenon_model.catalog import Catalog, InstanceType, Offering
from tenon_model.labels import Labels
from tenon_model.pool import NodePool
from tenon_model.requirement import equalities


def tenancy_of(node_labels: Labels) -> str:
    return (
        labels.DEDICATED if node_labels.get(labels.TENANCY) == labels.DEDICATED else labels.SHARED
    )


def tenancies_of(pool: NodePool) -> tuple[str, ...]:
    """Returns what the pool may launch. One that does not mention tenancy is only shared."""
    asked = [e for e in (*pool.requirements, *equalities(pool.labels)) if e.key == labels.TENANCY]
    allowed = tuple(name for name in labels.TENANCIES if all(each.allows(name) for each in asked))
    return allowed if asked and allowed else (labels.SHARED,)


def catalog_of(catalog: Catalog, tenancies: Iterable[str]) -> Catalog:
    """Returns the catalog with each type once for each of these tenancies that it is sold in."""
    kinds = (
        _dedicated(kind, catalog) if tenancy == labels.DEDICATED else _shared(kind)
        for tenancy in tenancies
        for kind in catalog.instance_types
    )
    return replace(catalog, instance_types=tuple(kind for kind in kinds if kind))


def types_by_name(catalog: Catalog, tenancy: str) -> dict[str, InstanceType]:
    return {kind.name: kind for kind in catalog_of(catalog, [tenancy]).instance_types}


def _shared(kind: InstanceType) -> InstanceType | None:
    if not any(each.dedicated for each in kind.offerings):
        return kind
    offerings = tuple(each for each in kind.offerings if not each.dedicated)
    return replace(kind, offerings=offerings) if offerings else None


def _dedicated(kind: InstanceType, catalog: Catalog) -> InstanceType | None:
    if tenancy_of(kind.labels) == labels.DEDICATED:  # A catalog file may say so itself.
        return kind
    offerings = tuple(_dedicated_offerings(kind, catalog.dedicated_prices.get(kind.name)))
    dedicated = kind.labels | {labels.TENANCY: labels.DEDICATED}
    return replace(kind, offerings=offerings, labels=dedicated) if offerings else None


def _dedicated_offerings(kind: InstanceType, price: float | None) -> Iterator[Offering]:
    """Spot is left out: EC2 sells it dedicated only in a few sizes, and quotes no price for it."""
    for each in kind.offerings:
        if each.dedicated:
            yield each
        elif each.capacity_type == labels.ON_DEMAND and price is not None:
            yield replace(each, price=price)
