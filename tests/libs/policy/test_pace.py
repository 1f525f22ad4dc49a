"""When a running Tenon consolidates, and what it asks of a move."""

import pytest

from tenon_model.pod import PodShape, RunningPod
from tenon_policy import load, outcomes
from tenon_policy.eviction_order import WAVE_PATIENCE_SECONDS, difficulty, least_difficulty_due
from tenon_policy.load import LoadChange
from tenon_policy.outcomes import Outcome
from tenon_policy.savings import Hurdle, WorkloadFacts, eviction_cost
from tenon_policy.shortlist import Eligible, shortlist

PLAIN = PodShape("default")
WITH_A_VOLUME = PodShape("default", attachments={"ebs": 1})


def a_pod(owner="ReplicaSet/default/web", shape=PLAIN):
    return RunningPod("default/pod", shape, "node", owner)


@pytest.mark.parametrize(
    ("changes", "waits_until"),
    [
        ([("web", 20)], load.RISING_SECONDS),
        ([("web-new", 20), ("web-old", -20)], load.RISING_SECONDS),
        ([("web", -20)], load.CHANGING_SECONDS),
        ([("web", 20), ("web", -40)], load.CHANGING_SECONDS),
        ([("web", 2), ("api", -2)], 0),
    ],
)
def test_a_pool_waits_out_a_rise_a_rollout_and_a_scale_down(changes, waits_until):
    changes = [LoadChange(0.0, *each) for each in changes]
    waiting = [now for now in range(200) if load.against_consolidating(changes, 100, now)]
    assert waiting == list(range(int(waits_until)))


def test_the_longer_a_load_has_been_steady_the_less_a_move_must_save():
    changes = [LoadChange(0.0, "web", -50)]
    asked = [
        Hurdle.live(1.0, load.unsettledness(changes, 100, now)).least_saving(1.0, 10, 0.1, 0.0005)
        for now in (1, 70, load.SETTLING_SECONDS, 3600)
    ]
    assert asked == pytest.approx([3.0, 5 / 3, 0.1, 0.1])


@pytest.mark.parametrize(
    ("pod_price", "per_eviction", "expected"), [(0.01, 0, 0.05), (1, 0, 0.2), (0.01, 0.5, 1.0)]
)
def test_a_move_must_clear_the_highest_of_three_amounts(pod_price, per_eviction, expected):
    assert Hurdle.live(1.0, 0.0).least_saving(1.0, 2, pod_price, per_eviction) == expected


@pytest.mark.parametrize(
    ("pod", "workload", "cost"),
    [
        (a_pod(), WorkloadFacts(5), 1),
        (a_pod(), WorkloadFacts(1), 3),
        (a_pod(shape=WITH_A_VOLUME), WorkloadFacts(5), 3),
        (a_pod("Job/default/report"), WorkloadFacts(5), 4),
        (a_pod(""), WorkloadFacts(0), 8),
        (a_pod(), WorkloadFacts(5, lately_evicted=10), 2),
    ],
)
def test_some_pods_cost_more_to_move(pod, workload, cost):
    assert eviction_cost(pod, workload) == cost


def test_a_workload_is_not_moved_again_and_again():
    nodes = [Eligible(name, 1.0, [a_pod(name)]) for name in ("fresh", "tired")]
    listed = shortlist(nodes, lambda owner: WorkloadFacts(2, 6 * (owner == "tired")), {})
    assert (list(listed.hurdles), listed.kept["tired"].reason) == (["fresh"], "MovedEnough")


def test_no_choice_of_listed_nodes_takes_more_retries_than_a_job_has():
    pods = [a_pod("Job/default/j")] * 2
    nodes = [Eligible(name, price, pods) for name, price in (("a", 1), ("b", 3), ("c", 2))]
    listed = shortlist(nodes, lambda _: WorkloadFacts(6), {"Job/default/j": 5})
    assert (list(listed.hurdles), listed.kept["a"].reason) == (["b", "c"], "JobWouldFail")


@pytest.mark.parametrize(
    ("achieved", "now", "is_stopped"),
    [
        ([0.1], 10, False),
        ([0.1, 1.0, -0.5], 10, True),
        ([0.1, 0.1, 1.0, 0.9], 10, False),
        ([0.1, 0.1], 1800, False),
    ],
)
def test_consolidation_stops_for_a_while_when_moves_do_not_pay(achieved, now, is_stopped):
    blocker = outcomes.against_consolidating([Outcome(0.0, 1.0, each) for each in achieved], now)
    assert (blocker and blocker.reason) == ("MovesDidNotPay" if is_stopped else None)


def test_the_hardest_pods_go_first_and_a_stalled_wave_lets_the_next_start():
    small, large = (PodShape("default", requests={"cpu": each}) for each in (100, 4000))
    gpu = PodShape("default", requests={"nvidia.com/gpu": 1000})

    def due(stalled):
        least = least_difficulty_due([small, gpu, large], stalled)
        return [each for each in (gpu, large, small) if difficulty(each) >= least]

    waves = [due(step * WAVE_PATIENCE_SECONDS) for step in range(3)]
    assert waves == [[gpu], [gpu, large], [gpu, large, small]]
