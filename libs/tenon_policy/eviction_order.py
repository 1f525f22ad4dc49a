"""The order in which a move evicts its pods: the hardest to place first, in waves.

kube-scheduler puts each successor on whatever room is free when it arrives. If small pods came
first, they would break up the room that only a large one can use.
"""

import math
from collections.abc import Iterable

from tenon_model.pod import PodShape
from tenon_model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY

WAVE_PATIENCE_SECONDS = 10.0
"""How long a wave may make no progress, as under a PDB, before the next joins it."""

_BYTES_LIKE_A_CPU = 4 * 2**30
_ORDINARY = frozenset({CPU, MEMORY, EPHEMERAL_STORAGE})
_SMALLEST = 100  # In thousandths of a CPU. Smaller pods share one wave.
_PARTICULAR = 100


def difficulty(shape: PodShape) -> int:
    """How hard the pod is to place. It rises by one each time that the pod's size doubles.

    A pod that only some nodes will do for is harder than any that merely needs room.
    """
    rules, requests = shape.rules, shape.requests
    size = max(requests.get(CPU, 0), requests.get(MEMORY, 0) / _BYTES_LIKE_A_CPU, _SMALLEST)
    is_particular = rules.volume_choices or rules.ports or requests.keys() - _ORDINARY
    return math.ceil(math.log2(size / 1000)) + (_PARTICULAR if is_particular else 0)


def least_difficulty_due(unplaced: Iterable[PodShape], stalled_seconds: float) -> float:
    """The easiest pods that may be evicted now, given a move's pods that have no new place."""
    waves = sorted(set(map(difficulty, unplaced)), reverse=True)
    started = 1 + int(max(stalled_seconds, 0) // WAVE_PATIENCE_SECONDS)
    return waves[started - 1] if started < len(waves) else -math.inf
