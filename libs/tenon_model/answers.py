"""What HTTP routes answer, where that is no message of the bus. No field is renamed or dropped."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct, field

from tenon_model.messages import DisruptionMessage
from tenon_model.plan import Event, Rejection

T = TypeVar("T")


class Error(Struct, frozen=True):
    """Why a request was refused or has failed."""

    error: str


class Verdict(Struct, frozen=True, omit_defaults=True):
    """What came of a workload event. Objects that were rejected do not hold the others back."""

    accepted: int
    rejected: list[Rejection]
    events: list[Event] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # By kind.


class Pause(Struct, frozen=True):
    """Whether voluntary disruption is held back."""

    paused: bool


class Moves(Struct, frozen=True):
    """The latest message for each move that is under way."""

    paused: bool
    items: list[DisruptionMessage]


class Drain(Struct, frozen=True):
    """A node that is to be replaced, and how many pods must move."""

    node: str
    pods: int


class SimInstance(Struct, frozen=True, gc=False, rename="camel"):
    """An instance, as the simulated cloud has recorded it."""

    id: str
    node_claim: str
    instance_type: str
    zone: str
    capacity_type: str
    state: Literal["running", "terminated"]


class WatchEvent(Struct, Generic[T], frozen=True, gc=False):
    """One line of a watch, in the form that Kubernetes uses."""

    type: Literal["ADDED", "MODIFIED", "DELETED"]
    object: T
