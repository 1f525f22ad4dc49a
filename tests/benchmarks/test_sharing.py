import pytest

from tests.benchmarks import sharing


@pytest.mark.server
def test_the_sharing_benchmark_runs_to_its_end_at_a_small_size(capsys):
    sizes = "--clusters 2 --rest-seconds 0 --idle-seconds 0.1 --batch 20"
    figures = sharing.main(sizes.split())
    printed = capsys.readouterr().out
    assert len(figures) == 9
    assert all(each.measure in printed for each in figures)
