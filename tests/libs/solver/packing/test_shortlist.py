import numpy as np

from tenon_solver.packing.cover import RoughFleet
from tenon_solver.packing.pack import Work, pack
from tenon_solver.packing.problem import Problem, cost_of, loads_of, places_all
from tenon_solver.packing.shortlist import shortlist


def test_a_shortlist_of_many_columns_places_every_pod_for_nearly_as_little():
    random = np.random.default_rng(0)
    room, zone = random.integers(8, 64, (600, 2)), np.arange(600) % 3
    problem = Problem(
        size=random.integers(1, 6, (9, 2)),
        count=np.full(9, 40),
        increments=[()] * 9,
        caps=[],
        allowed=np.arange(9)[:, None] % 3 == zone,
        room=room,
        cost=room.sum(axis=1) * random.uniform(1, 2, 600) * (1 + zone),
        uses=np.zeros((600, 0), np.int64),
        left=np.zeros(0, np.int64),
    )
    _, cover, fleet = RoughFleet.of(problem)
    kept = shortlist(problem, cover, fleet, 48)
    assert len(kept) < 70
    assert np.bincount(zone[kept]).min() >= 16
    few, every = (pack(problem, Work(8, 2000, 0, columns)) for columns in (48, 600))
    assert places_all(problem, few)
    assert (loads_of(problem, few) <= room[[each.column for each in few]]).all()
    assert all(problem.allowed[item, each.column] for each in few for item in each.items)
    assert cost_of(problem, few) < 1.05 * cost_of(problem, every)
