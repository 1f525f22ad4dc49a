"""The quick ways of comparing offers agree with comparing every pair."""

import numpy as np
import pytest

from tenon_solver.packing.columns import has_variety, undominated


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_offers_that_no_other_dominates_are_kept(seed):
    random = np.random.default_rng(seed)
    room, cost = random.integers(0, 30, (400, 3)), random.random(400)
    admits = random.random((seed + 1, 400)) < 0.7
    merits = np.concatenate([room, admits.T], axis=1)
    beaten = ((merits[:, None] >= merits).all(axis=2) & (cost[:, None] < cost)).any(axis=0)
    assert undominated(room, cost, admits).tolist() == [x for x in cost.argsort() if not beaten[x]]


@pytest.mark.parametrize("least", [1, 3, 10])
def test_variety_counts_the_values_of_every_offer_that_is_as_large(least):
    random = np.random.default_rng(least)
    room, values = random.integers(0, 9, (400, 3)), random.integers(0, 20, 400)
    counts = [len(set(values[(room >= each).all(axis=1)]) - {0}) for each in room]
    assert has_variety(room, values, least).tolist() == [count >= least for count in counts]
