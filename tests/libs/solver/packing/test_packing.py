"""The packer's fast arithmetic, beside plain versions of it."""

from itertools import product
from random import Random

import numpy as np
import pytest

from tenon_solver.packing.columns import undominated
from tenon_solver.packing.cover import Cover
from tenon_solver.packing.pack import pack
from tenon_solver.packing.problem import Bin, Problem, Swap, cost_of
from tenon_solver.packing.resplit import resplit
from tenon_solver.packing.split import smooth_split
from tenon_solver.packing.whole_nodes import whole_node_bound
from tenon_solver.search.purchase import work_for


def a_problem(seed, items, pods, largest):
    random = Random(seed)
    room = np.array([[cpu, cpu * ratio, 30] for cpu in (16, 32, 64, 128) for ratio in (2, 4, 8)])
    cost = np.array([(cpu + memory / 8) * random.uniform(1, 1.1) for cpu, memory, _ in room])
    order = np.argsort(cost)
    size = [[random.randint(1, largest), random.randint(1, 4 * largest), 1] for _ in range(items)]
    return Problem(
        size=np.array(size),
        count=np.array([random.randint(1, pods) for _ in range(items)]),
        increments=[
            [(0,), (1,), (1, 1)][item % 3] if random.random() < 0.2 else () for item in range(items)
        ],
        caps=[1, 3],
        allowed=np.array([[random.random() < 0.9 for _ in room] for _ in range(items)]),
        room=room[order],
        cost=cost[order],
        uses=np.zeros((len(room), 0), np.int64),
        left=np.zeros(0, np.int64),
    )


def checked(problem, bins):
    """Checks that each node may hold its pods, and returns how many of each item they hold."""
    held = np.zeros_like(problem.count)
    for each in bins:
        load = sum(problem.size[item] * count for item, count in each.items.items())
        assert (load <= problem.room[each.column]).all()
        assert all(problem.allowed[item, each.column] for item in each.items)
        for counter, cap in enumerate(problem.caps):
            added = (n * problem.increments[item].count(counter) for item, n in each.items.items())
            assert sum(added) <= cap
        held[list(each.items)] += list(each.items.values())
    return held


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("items", "pods", "largest"), [(5, 4, 8), (60, 20, 4), (12, 200, 40), (300, 4, 40)]
)
def test_bins_hold_every_pod_within_room_and_caps_and_cost_near_the_bound(
    seed, items, pods, largest
):
    problem = a_problem(seed, items, pods, largest)
    bins = pack(problem, work_for("fast"))
    assert (checked(problem, bins) == problem.count).all()
    cover = Cover(problem, problem.count)
    cover.solve(cover.demand, problem.cost)
    bound = cover.bound(cover.demand, problem.cost)
    assert bound <= cost_of(problem, bins) + 1e-9
    assert cost_of(problem, bins) <= bound * 1.15 + problem.cost[2]


@pytest.mark.parametrize("seed", range(10))
def test_every_offer_is_kept_or_covered_by_one_that_is(seed):
    random = np.random.default_rng(seed)
    room, cost = random.integers(1, 6, (60, 2)), random.integers(1, 20, 60).astype(float)
    admits = random.random((3, 60)) < 0.7
    kept = undominated(room, cost, admits).tolist()

    def covers(a, b):
        return (
            cost[a] <= cost[b]
            and (room[a] >= room[b]).all()
            and (admits[:, a] >= admits[:, b]).all()
        )

    assert all(any(covers(a, b) for a in kept) for b in range(60))
    assert not any(covers(a, b) for a in kept for b in kept if a != b)


@pytest.mark.parametrize("seed", range(20))
def test_the_whole_node_bound_is_the_cheapest_cover_when_few_fleets_exist(seed):
    random = np.random.default_rng(seed)
    held, price = random.uniform(0.1, 0.7, (3, 4)), random.uniform(1, 3, 4)
    fleets = np.array(list(product(range(11), repeat=4)))
    cheapest = (fleets @ price)[(fleets @ held.T >= 1).all(axis=1)].min()
    assert whole_node_bound(held, np.ones(3), price, cheapest * 1.3) == pytest.approx(cheapest)


def test_the_smooth_split_fills_groups_that_leave_it_little_choice():
    size = np.array([[1, 0.25], [1, 1], [1, 4], [0.2, 0.1]])
    count = np.array([3000.0, 2000, 500, 4000])
    truth = np.array([[0.99, 0.01], [0.9, 0.1], [0.02, 0.98], [0.9, 0.1]])
    room = (truth * count[:, None]).T @ size * 1.001
    shares = smooth_split(size, count, np.ones((4, 2), bool), room)
    assert ((shares * count[:, None]).T @ size <= room * 1.002).all()


def a_zoned_problem(seed):
    """Three zones, one class that spreads over them, shared counters, and a limit on CPUs."""
    base = a_problem(seed, 8, 5, 12)
    size = np.concatenate([base.size[[0, 0, 0]], base.size[1:]])
    allowed = np.concatenate([np.tile(np.eye(3, dtype=bool), 12), base.allowed[1:].repeat(3, 1)])
    return Problem(
        size=size,
        count=np.array([3, 3, 2, *base.count[1:]]),
        increments=[(1,), (1,), (1,), (0,), (0,), (1, 1), (), (), (), ()],
        caps=base.caps,
        allowed=allowed,
        room=base.room.repeat(3, axis=0),
        cost=base.cost.repeat(3),
        uses=base.room.repeat(3, axis=0)[:, :1],
        left=np.array([10_000]),
        swaps=[Swap([0, 1, 2], [3, 3, 2], 1)],
    )


@pytest.mark.parametrize("seed", range(8))
def test_resplitting_saves_money_and_keeps_room_caps_spreads_and_limits(seed):
    problem = a_zoned_problem(seed)
    pods = np.repeat(np.arange(len(problem.count)), problem.count).tolist()
    alone = [Bin(int(problem.reach[item].argmax()), {item: 1}) for item in pods]
    bins = resplit(problem, alone, problem.left, 200, 0.0)
    held = checked(problem, bins)
    assert sorted(held[:3]) == [2, 3, 3]
    assert (held[3:] == problem.count[3:]).all()
    assert cost_of(problem, bins) < cost_of(problem, alone) * 0.8
    assert resplit(problem, alone, problem.count @ problem.size[:, :1] - 1, 50, 0.0) == alone
