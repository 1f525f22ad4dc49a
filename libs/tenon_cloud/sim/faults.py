"""The faults that can be injected into the simulated cloud: the bodies of `POST sim/faults`."""

from typing import Annotated

from msgspec import Meta, Struct


class _Fault(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, tag_field="fault"):
    pass


class Interrupt(_Fault, frozen=True, tag="interrupt"):
    node: str
    seconds: Annotated[float, Meta(ge=0, le=86400)] = 120.0  # From the warning to the end.


class Vanish(_Fault, frozen=True, tag="vanish"):
    node: str


class Unhealthy(_Fault, frozen=True, tag="unhealthy"):
    node: str


class NeverJoins(_Fault, frozen=True, tag="never-joins"):
    count: Annotated[int, Meta(ge=0, le=1_000_000)] = 1


class NoCapacityFault(_Fault, frozen=True, tag="no-capacity"):
    seconds: Annotated[float, Meta(gt=0, le=86400)]
    instance_type: str | None = None
    zone: str | None = None
    capacity_type: str | None = None


class Throttle(_Fault, frozen=True, tag="throttle"):
    seconds: Annotated[float, Meta(gt=0, le=86400)]


class Timeout(_Fault, frozen=True, tag="timeout"):
    seconds: Annotated[float, Meta(gt=0, le=86400)]


Fault = Interrupt | Vanish | Unhealthy | NeverJoins | NoCapacityFault | Throttle | Timeout
