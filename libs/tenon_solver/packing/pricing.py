"""The pricing step of column generation: finds mixes of pods worth more than their node."""

from collections.abc import Iterator

import numpy as np

from tenon_solver.bits import Floats, Ints

_SHAPES_SWAPPED = 48
_MOST_REMOVED_SHAPES = 7


def fill_greedily(
    size: Floats, supply: Floats, value: Floats, room: Floats, start: Floats
) -> Floats:
    """Completes many patterns at once, as [pattern, shape].

    Each step adds some of the shape that is worth most for its share of the room that is left.
    `size` is [shape, resource]; `value`, `room` and `start` have a row for each pattern.
    """
    patterns, free = start.copy(), room - start @ size
    worth = np.where(patterns < supply, value, 0).astype(np.float32)
    rough_size = size.T.astype(np.float32)
    rows = np.arange(len(patterns))
    while len(rows):
        inverse = (1 / np.maximum(free[rows], 1e-9)).astype(np.float32)
        share = inverse[:, :1] * rough_size[0]
        for index in range(1, len(rough_size)):
            np.maximum(share, inverse[:, index, None] * rough_size[index], out=share)
        score = worth[rows] * (share <= 1 + 1e-6) / (share + inverse @ rough_size)
        best = score.argmax(axis=1)
        going = score[np.arange(len(rows)), best] > 0
        rows, best = rows[going], best[going]
        with np.errstate(divide="ignore", invalid="ignore"):
            most = np.floor(np.fmin.reduce(free[rows] / size[best], axis=1))
        left = supply[best] - patterns[rows, best]
        count = np.minimum(np.ceil(most / 2), left)
        patterns[rows, best] += count
        free[rows] -= size[best] * count[:, None]
        worth[rows, best] *= (count < left) & (count > 0)
    return patterns


class Swapper:
    """Improves a pattern by taking up to two pods out and putting up to two in."""

    def __init__(self, size: Floats, supply: Floats, value: Floats, shapes: Ints) -> None:
        """`shapes` are those worth adding, the most promising first."""
        none = len(size)
        self._size = np.concatenate([size, np.zeros((1, size.shape[1]))])
        self._value, self._supply = np.append(value, 0), np.append(supply, np.inf)
        first, second = _pairs(np.append(shapes[:_SHAPES_SWAPPED], none))
        first = np.append(first, shapes[_SHAPES_SWAPPED:])
        second = np.append(second, np.full(len(first) - len(second), none))
        worth = self._value[first] + self._value[second]
        order = np.argsort(-worth, kind="stable")
        order = order[(first != second)[order] | (self._supply[first] > 1)[order]]
        self._first, self._second, self._worth = first[order], second[order], worth[order]
        self._added = np.ascontiguousarray((self._size[self._first] + self._size[self._second]).T)

    def better(self, pattern: Floats, room: Floats, most: int) -> Iterator[Floats]:
        """Up to `most` patterns that are worth more, best first."""
        counts = np.append(pattern, 2)
        present = counts.nonzero()[0][-_MOST_REMOVED_SHAPES - 1 :]
        first, second = _pairs(present)
        possible = (first != second) | (counts[first] > 1)
        first, second = first[possible], second[possible]
        free = room - pattern @ self._size[:-1] + self._size[first] + self._size[second]
        fits = self._added[0] <= free[:, :1]
        for index in range(1, len(room)):
            fits &= self._added[index] <= free[:, index, None]
        best = fits.argmax(axis=1)  # The additions are in order of worth.
        gain = self._worth[best] - self._value[first] - self._value[second]
        for index in np.argsort(-gain, kind="stable")[:most].tolist():
            if gain[index] <= 1e-9:
                return
            changed = counts.copy()
            changed[first[index]] -= 1
            changed[second[index]] -= 1
            changed[self._first[best[index]]] += 1
            changed[self._second[best[index]]] += 1
            yield np.minimum(changed, self._supply)[:-1]


_TRIANGLES: dict[int, tuple[Ints, ...]] = {}


def _pairs(shapes: Ints) -> tuple[Ints, Ints]:
    if len(shapes) not in _TRIANGLES:
        _TRIANGLES[len(shapes)] = np.triu_indices(len(shapes))
    first, second = _TRIANGLES[len(shapes)]
    return shapes[first], shapes[second]
