from tests.benchmarks.day import simulate
from tests.support import clock


def test_a_short_day_breaks_no_promise_saves_money_and_comes_to_rest():
    day, idle = (
        clock.run(simulate(0, pods=100, hours=1, steps=4, policy=policy, rate=0.6))
        for policy in ("WhenEmptyOrUnderutilized", "WhenEmpty")
    )
    assert day.breaches == idle.breaches == []
    assert day.moves["Underutilized"] > 0
    assert day.moves["Interrupted"] > 0
    assert day.moves_when_steady == 0
    assert day.bound < day.bill < idle.bill
