"""Sets of offers and nodes as Python integers: quick to intersect, compare and hash."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

EVERYTHING = -1
"""The set that holds every member: `EVERYTHING & x == x`."""


def from_flags(flags: Bools) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def to_flags(bits: int, size: int) -> Bools:
    """Whether each of the first `size` members is in the set."""
    packed = (bits & ((1 << size) - 1)).to_bytes((size + 7) // 8, "little")
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=size, bitorder="little").view(bool)


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def members(bits: int) -> Iterator[int]:
    while bits:
        yield lowest(bits)
        bits &= bits - 1


class ThresholdIndex:
    """Answers which of some amounts reach a threshold, remembering each answer."""

    def __init__(self, amounts: Ints) -> None:
        self.amounts = amounts
        self._steps: list[int] = sorted(set(amounts.tolist()))
        self.top = max(self._steps, default=0)
        self._reaching: list[int | None] = [*(None for _ in self._steps), 0]

    def at_least(self, threshold: int) -> int:
        step = bisect_left(self._steps, threshold)
        bits = self._reaching[step]
        if bits is None:
            bits = self._reaching[step] = from_flags(self.amounts >= self._steps[step])
        return bits
