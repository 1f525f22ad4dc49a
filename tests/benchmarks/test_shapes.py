import json

import pytest

from tenon_manifests.load import load_bytes
from tests.benchmarks import shapes
from tests.benchmarks.cluster_shapes import SHAPES


def test_the_benchmark_prints_both_sizes_of_a_shape_and_the_growth(capsys):
    runs = shapes.main(["teams", "fleet-plain", "--scale", "0.001"])
    printed = capsys.readouterr().out
    assert [len(runs["teams", pools].plan["placements"]) for pools in (1, 10)] == [50, 500]
    fleet = runs["fleet-plain", 10].plan["summary"]
    assert fleet["finalPerHour"] < fleet["currentPerHour"]
    assert f"{fleet['finalPerHour']:.2f} $/h" in printed
    assert printed.count("time x") == 2


def test_the_benchmark_stops_at_a_plan_that_the_checker_faults(monkeypatch):
    monkeypatch.setattr(shapes, "check", lambda *_: ["a node is overfull"])
    with pytest.raises(SystemExit, match="a node is overfull"):
        shapes.measure("plain", 1, 0)


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_is_admitted(name, capsys):
    shapes.main([name, "--objects", "4"])
    printed = capsys.readouterr().out
    assert any(each["kind"] == "NodePool" for each in json.loads(printed)["items"])
    assert not load_bytes(printed.encode(), name).rejected
