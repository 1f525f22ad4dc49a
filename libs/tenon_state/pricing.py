"""The price of each node in a view, whoever launched it."""

from tenon_model.prices import Prices
from tenon_state.plans import NodeEntry
from tenon_state.view import View


class Pricing:
    """Prices a view's nodes, following its catalogs as they change."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._version = view.setup_version
        self._catalog = Prices(view.setup())

    def of(self, entry: NodeEntry) -> float | None:
        """What Tenon pays for it, or else what its pool's catalog asks. None if it has no pool."""
        if entry.price is not None:
            return entry.price
        return self._current().of(entry.node)

    def is_estimate(self, entry: NodeEntry) -> bool:
        return self._current().is_estimate(entry.node.labels)

    def _current(self) -> Prices:
        if self._version != self._view.setup_version:
            self._version, self._catalog = self._view.setup_version, Prices(self._view.setup())
        return self._catalog
