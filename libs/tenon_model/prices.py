"""What a node that exists costs."""

from tenon_model import labels
from tenon_model.labels import Labels
from tenon_model.node import Node
from tenon_model.overlays import overlaid
from tenon_model.pool import NodePool
from tenon_model.snapshot import Setup


class Prices:
    """Prices nodes from their labels, whether or not their pool would still launch them."""

    def __init__(self, setup: Setup) -> None:
        self.pools = {pool.name: pool for pool in setup.pools}
        self._overlays = setup.overlays
        self._catalogs = setup.catalogs
        self._kinds = {
            name: {kind.name: kind for kind in catalog.instance_types}
            for name, catalog in setup.catalogs.items()
        }

    def pool_of(self, node: Node) -> NodePool | None:
        return self.pools.get(node.labels.get(labels.POOL, ""))

    def is_estimate(self, known: Labels) -> bool:
        """Whether the price of a node with these labels is an estimate."""
        pool = self.pools.get(known.get(labels.POOL, ""))
        catalog = self._catalogs.get(pool.node_class) if pool else None
        sold_as = known.get(labels.INSTANCE_TYPE), known.get(labels.CAPACITY_TYPE)
        return catalog is not None and catalog.is_estimate(*sold_as)

    def of(self, node: Node) -> float | None:
        """Dollars an hour. None if the node has no pool, or its pool's catalog lacks it."""
        pool, known = self.pool_of(node), node.labels
        kinds = self._kinds.get(pool.node_class, {}) if pool else {}
        kind = kinds.get(known.get(labels.INSTANCE_TYPE, ""))
        sale = (
            known.get(labels.ZONE),
            known.get(labels.CAPACITY_TYPE),
            known.get(labels.RESERVATION_ID),
        )
        for each in kind.offerings if kind else ():
            if (each.zone, each.capacity_type, each.reservation_id) == sale:
                return overlaid(self._overlays, known, each.price, {}, {})[0]
        return None
