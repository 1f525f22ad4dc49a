"""The interface that a cloud provider implements, and the errors that it may raise."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from tenon_model.launch import Exclusion, Instance, LaunchRequest
from tenon_model.node import Node
from tenon_model.node_class import NodeClass
from tenon_model.notice import Notice
from tenon_state.offerings import Offered, Offerings


class CloudError(Exception):
    """The base of the errors that a cloud provider raises."""


class Unavailable(CloudError):
    """The call may or may not have taken effect. Repeat it unchanged."""


class TokenSpent(Unavailable):
    """The cloud was too busy to launch anything, and may repeat that answer for the same token.

    Log the request with a new token, and try again.
    """


class TerminationRefused(Unavailable):
    """The cloud will not terminate some instances until a person acts. It terminated the rest."""

    def __init__(self, causes: Mapping[str, str]) -> None:
        super().__init__("; ".join(dict.fromkeys(causes.values())))
        self.causes = causes  # By instance.


class LaunchRefused(CloudError):
    """Nothing was launched, and repeating the request will not change that."""

    reason = "LaunchRefused"
    sold_out: tuple[Exclusion, ...] = ()
    is_narrow = False  # Whether only some offerings are at fault, and not the claim's pool.


class NoCapacity(LaunchRefused):
    """Every choice of the request is sold out."""

    reason = "InsufficientCapacity"
    is_narrow = True

    def __init__(self, sold_out: tuple[Exclusion, ...]) -> None:
        super().__init__("the cloud has no capacity for any of the claim's options")
        self.sold_out = sold_out


class Launched(NamedTuple):
    """The result of a successful launch."""

    instance: Instance
    sold_out: tuple[Exclusion, ...] = ()  # The better choices that could not be had.
    refusals: str = ""  # Why not, unless they only lacked capacity.


class Chore(NamedTuple):
    """Work that a fleet needs done at intervals."""

    run: Callable[[], Awaitable[None]]  # It may raise `Unavailable`.
    seconds: float  # Between runs.
    consequence: str  # What an operator is told if it keeps failing.


NodeNames = Callable[[], Mapping[str, str]]
"""Returns the name of each registered Node, by the ID of its instance."""


class Fleet(Protocol):
    """Launches, lists and terminates one cluster's instances. Any call may raise `Unavailable`."""

    poll_seconds: float
    """How often to poll instances that are starting."""

    @property
    def sweep_seconds(self) -> float:
        """How often to list every instance."""
        ...

    listing_lag: float
    """For how many seconds a new instance may be missing from `instances`."""

    async def prepare(self, request: LaunchRequest) -> LaunchRequest:
        """Completes the request with what the cloud needs to repeat it, before it is logged.

        It launches nothing, and may raise `LaunchRefused`.
        """
        ...

    async def launch(self, request: LaunchRequest) -> Launched:
        """Launches the best choice that can be had, or raises `LaunchRefused` or `TokenSpent`.

        A token that has already launched an instance gives that instance again.
        """
        ...

    async def instances(self, ids: Sequence[str] | None = None) -> list[Instance]:
        """Lists the cluster's instances, or those with these IDs, until they begin to terminate."""
        ...

    async def terminate(self, ids: Sequence[str]) -> None:
        """Terminates the instances, ignoring any already gone. May raise `TerminationRefused`."""
        ...

    async def unterminated(self, ids: Sequence[str]) -> set[str]:
        """Returns those of the instances that may still run anything, if only to shut down."""
        ...

    async def why_terminated(self, ids: Sequence[str]) -> dict[str, str]:
        """Returns the cloud's reason for each of the instances that it says it has terminated."""
        ...

    def chores(self, node_names: NodeNames) -> Sequence[Chore]:
        """Returns the work that the leading launcher must keep doing for this fleet."""
        ...

    async def notices(self) -> list[Notice]:
        """Waits up to about 20 s for notices. Each is delivered again until it is acknowledged."""
        ...

    async def acknowledge(self, notices: Sequence[Notice]) -> None: ...


class Cloud(Protocol):
    """A cloud provider. It supplies each node class's catalog, and a `Fleet` for each cluster."""

    refresh_seconds: float | None
    """How often a catalog must be read again, or None if it never changes."""

    async def offer(
        self, cluster: str, node_class: NodeClass, last: Offered | None, nodes: Sequence[Node]
    ) -> Offered:
        """Returns the class's catalog and status, given the previous ones and the joined nodes."""
        ...

    async def close(self) -> None: ...

    def fleet(self, cluster: str, offerings: Offerings) -> AbstractAsyncContextManager[Fleet]:
        """Opens the cluster's fleet for its leading launcher, which keeps `offerings` current."""
        ...
