import pytest

from tenon_model.pacing import Backoff, Throttle


def test_a_delay_doubles_from_the_shortest_up_to_the_longest():
    backoff, delay = Backoff(10, 50), 0
    assert [delay := backoff.after(delay) for _ in range(5)] == [10, 20, 40, 50, 50]


@pytest.mark.parametrize(("ran_for", "delay"), [(49, 40), (50, 10)])
def test_only_a_task_that_fails_quickly_backs_off_further(ran_for, delay):
    assert Backoff(10, 50).after_run(20, ran_for) == delay


@pytest.mark.parametrize(("worked", "pause"), [(0, 1), (2, 8), (100, 30)])
def test_a_pause_is_in_proportion_to_the_work_within_its_bounds(worked, pause):
    assert Throttle(4, shortest=1, longest=30).pause_after(worked) == pause
