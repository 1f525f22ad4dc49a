"""After the load stops changing, consolidation finishes and stays finished."""

import pytest

from tests.support import clock
from tests.support.closed_loop import simulate


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_thirty_steady_minutes_bring_no_move_after_the_first_ten(seed):
    options = {"bind": "scheduler" if seed % 4 == 3 else "planned", "topology_labels": seed % 2}
    figures = clock.run(simulate(seed, pods=40, steady_minutes=30, **options)).figures
    assert (figures["late_moves"], figures["failed_pods"]) == (0, 0)
    assert figures["steady_per_hour"] < 1.3 * figures["fresh_per_hour"], "it rests too early"
