import pytest

from tests.benchmarks import bus


@pytest.mark.server
def test_the_bus_benchmark_runs_to_its_end_at_a_small_size(capsys):
    sizes = "--burst 100 --running 60 --samples 5 --flood 50 --idle-seconds 0.1"
    figures = bus.main(sizes.split())
    printed = capsys.readouterr().out
    assert all(each.measure in printed for each in figures)
    compared = [each for each in figures if each.floor is not None]
    assert len(compared) == 5
    assert all(each.value > 0 and each.floor > 0 for each in compared)
