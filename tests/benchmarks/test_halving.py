from tests.benchmarks.halving import halve


async def test_halving_a_workload_brings_its_price_near_a_fresh_plans(tenon, cluster):
    result = await halve(tenon, cluster, pods=300, good_enough=1.1)
    assert result.after < 1.1 * result.fresh < result.before
