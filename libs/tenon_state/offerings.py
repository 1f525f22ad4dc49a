"""The catalog service's log: what the cloud offers to each node class."""

from collections.abc import Iterator
from weakref import WeakSet

from msgspec.structs import replace

from tenon_model.catalog import Catalog
from tenon_model.class_status import ClassStatus
from tenon_model.node_class import NodeClass
from tenon_state.slice import Noticed, Record, Slice


class Offered(Record, frozen=True):
    """The catalog of a node class. It replaces the class's last one."""

    node_class: NodeClass  # As it was when the catalog was made.
    catalog: Catalog
    status: ClassStatus | None = None  # Set by a cloud that resolves subnets and images.


class Withdrawn(Record, frozen=True):
    """No pool names the node class any longer, so its catalog is dropped."""

    node_class: str


OfferingRecord = Offered | Withdrawn | Noticed


class Offerings(Slice[OfferingRecord]):
    """The current catalog of each node class that a pool names."""

    log = "offerings"
    record_type = OfferingRecord

    def __init__(self) -> None:
        super().__init__()
        self.offered: dict[str, Offered] = {}
        self.version = 0  # Rises with each change. It means nothing outside this process.
        _IN_THIS_PROCESS.add(self)

    def catalogs(self) -> dict[str, Catalog]:
        return {name: each.catalog for name, each in self.offered.items()}

    def covers(self, node_class: NodeClass) -> bool:
        """Whether there is a catalog for the class as it is now."""
        offered = self.offered.get(node_class.name)
        return offered is not None and offered.node_class == node_class

    def apply(self, record: OfferingRecord) -> None:
        match record:
            case Offered():
                self.offered[record.node_class.name] = _with_shared_catalog(record)
                self.version += 1
            case Withdrawn():
                self.offered.pop(record.node_class, None)
                self.version += 1

    def records(self) -> Iterator[OfferingRecord]:
        yield from self.offered.values()


_IN_THIS_PROCESS: WeakSet[Offerings] = WeakSet()


def _with_shared_catalog(record: Offered) -> Offered:
    """A catalog takes megabytes, and many classes and clusters have the same, so one is kept."""
    held = (each.catalog for slice_ in _IN_THIS_PROCESS for each in slice_.offered.values())
    distinct = {id(each): each for each in held}.values()
    return next((replace(record, catalog=e) for e in distinct if e == record.catalog), record)
