"""Type aliases for arrays, and sets of small numbers that are stored as the bits of an integer.

The solver intersects, compares and hashes sets of offers and nodes far more than it does anything
else, and Python's integers do all three quickly.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
_Number = TypeVar("_Number", np.int64, np.float64)

BitSet = int
"""A set of small numbers: bit `n` is 1 if `n` is in the set. `&`, `|` and `~` work as for sets."""

EVERYTHING: BitSet = -1
"""The set of all numbers: `EVERYTHING & x == x`."""


def from_flags(flags: Bools) -> BitSet:
    """Returns the set of the positions at which `flags` is true."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def to_flags(bits: BitSet, size: int) -> Bools:
    """Returns, for each number below `size`, whether it is in the set."""
    packed = (bits & ((1 << size) - 1)).to_bytes((size + 7) // 8, "little")
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=size, bitorder="little").view(bool)


def lowest(bits: BitSet) -> int:
    """Returns the smallest number in the set, or -1 if the set is empty."""
    return (bits & -bits).bit_length() - 1


def members(bits: BitSet) -> Iterator[int]:
    """Yields the numbers in the set, smallest first."""
    while bits:
        yield lowest(bits)
        bits &= bits - 1


def joined(sets: Iterable[BitSet]) -> list[BitSet]:
    """Merges the sets that overlap, until no two do."""
    unions: list[BitSet] = []
    seen = 0
    for bits in sets:
        merged, overlap, place = bits, bits & seen, len(unions)
        while overlap:  # The latest unions are the likeliest to be touched.
            place -= 1
            if unions[place] & overlap:
                overlap &= ~unions[place]
                merged |= unions.pop(place)
        unions.append(merged)
        seen |= bits
    return unions


def distinct(values: NDArray[_Number]) -> NDArray[_Number]:
    """Returns each value once, smallest first."""
    # Without a second result, numpy loads its masked arrays, which delays `tenon plan` by 20 ms.
    return np.unique(values, return_counts=True)[0]


class ThresholdIndex:
    """An array of amounts that answers "which have at least this much?" with a cached set."""

    def __init__(self, amounts: Ints) -> None:
        self.amounts = amounts
        self._steps: list[int] = distinct(amounts).tolist()
        self.top = max(self._steps, default=0)
        self._reaching: list[BitSet | None] = [*(None for _ in self._steps), 0]

    def most_among(self, bits: BitSet) -> int:
        """Returns the largest amount in a set, or 0 if it is empty."""
        return int(self.amounts[to_flags(bits, len(self.amounts))].max(initial=0))

    def at_least(self, threshold: int) -> BitSet:
        step = bisect_left(self._steps, threshold)
        bits = self._reaching[step]
        if bits is None:
            bits = self._reaching[step] = from_flags(self.amounts >= self._steps[step])
        return bits
