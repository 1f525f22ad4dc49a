from xml.etree import ElementTree

import pytest

from tests.benchmarks import exact, plan
from tests.benchmarks.chart import price_chart


def measured(section):
    """The section's plans at a hundredth of their size, by label."""
    runs = plan.main(["--only", section, "--scale", "0.01", "--repeat", "1"])
    return {label: run.plan for label, run in runs.items()}


@pytest.mark.parametrize(
    ("section", "pods"),
    [
        ("karpenter", {10, 20, 30, 50, 200, 300, 1500}),
        ("spot", {30, 50}),
        ("pools", {30, 50}),
        ("scaling", {20, 150, 200, 1500}),
        ("dump", {10}),
    ],
)
def test_the_benchmark_places_every_pod_and_prints_each_price(section, pods, capsys):
    plans = measured(section)
    printed = capsys.readouterr().out.splitlines()
    assert {len(each["placements"]) for each in plans.values()} == pods
    for label, each in plans.items():
        price, bound = each["summary"]["pricePerHour"], each["summary"]["lowerBoundPerHour"]
        assert bound <= price
        assert bound > 0 or section == "dump"  # A running cluster may have room for its pods.
        assert any(line.startswith(label) and f"{price:.4f} $/h" in line for line in printed)


def test_the_consolidation_benchmark_saves_money():
    summary = measured("consolidation")["consolidating"]["summary"]
    assert 0 < summary["finalPerHour"] < summary["currentPerHour"]
    assert summary["evictions"] > 0


def test_the_benchmark_stops_at_a_plan_that_the_checker_faults(monkeypatch):
    monkeypatch.setattr(plan, "check", lambda *_: ["a node is overfull"])
    with pytest.raises(SystemExit, match="a node is overfull"):
        measured("pools")


def test_plans_of_a_few_pods_cost_what_an_integer_program_finds():
    gaps = exact.main(["--seeds", "2", "--pods", "10"])
    assert len(gaps) == 2
    # A program that found no fleet reports the plan's own cost as its best, but proves no floor.
    for over_best, over_floor in gaps:
        assert 0 <= over_best <= over_floor < 0.02


def test_the_chart_is_svg_with_a_figure_for_each_workload():
    chart = ElementTree.fromstring(price_chart({"a<b": (0.8, 0.9), "c": (0.7, None)}))
    assert {"a<b", "80%", "c", "70%"} <= {each.text for each in chart}
