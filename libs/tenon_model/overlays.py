"""What NodeOverlays make of an offering's price and resources."""

from collections.abc import Iterable, Mapping, Sequence

from tenon_model.pool import NodeOverlay
from tenon_model.quantity import HUGEPAGES_PREFIX, MEMORY, Resources
from tenon_model.requirement import selects


def overlaid(
    overlays: Iterable[NodeOverlay],
    labels: Mapping[str, str],
    price: float,
    capacity: Resources,
    allocatable: Resources,
) -> tuple[float, Resources, Resources]:
    """The price, capacity and allocatable resources of a node with these labels."""
    matching = [each for each in by_precedence(overlays) if selects(each.requirements, labels)]
    return overlaid_price(matching, price), *overlaid_resources(matching, capacity, allocatable)


def by_precedence(overlays: Iterable[NodeOverlay]) -> list[NodeOverlay]:
    return sorted(overlays, key=lambda overlay: (-overlay.weight, overlay.name))


def overlaid_price(matching: Sequence[NodeOverlay], price: float) -> float:
    """The price after overlays. Only the first overlay that sets or adjusts a price applies."""
    for overlay in matching:
        if overlay.price is not None:
            return overlay.price
        if overlay.price_change is not None:
            return max(price + overlay.price_change, 0.0)
        if overlay.price_percent is not None:
            return max(price * (1 + overlay.price_percent / 100), 0.0)
    return price


def overlaid_resources(
    matching: Sequence[NodeOverlay], capacity: Resources, allocatable: Resources
) -> tuple[Resources, Resources]:
    added = {name: amount for each in reversed(matching) for name, amount in each.capacity.items()}
    allocatable = allocatable | added
    if pages := sum(amount for name, amount in added.items() if name.startswith(HUGEPAGES_PREFIX)):
        allocatable[MEMORY] = max(allocatable.get(MEMORY, 0) - pages, 0)
    return capacity | added, allocatable
