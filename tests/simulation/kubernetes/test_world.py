import pytest

from tests.simulation.kubernetes.scenes import until
from tests.support import clock
from tests.support.closed_loop import scenario
from tests.support.simulated_kubernetes.objects import is_ready, uid_of
from tests.support.simulated_kubernetes.observer import QUIET_SECONDS
from tests.support.simulated_kubernetes.world import KubernetesWorld


async def deploy_and_remove(bind):
    fixed, (deploy, *_) = scenario(seed=0, pods=8)
    async with KubernetesWorld(bind=bind).running() as world:
        objects, observer = world.server.objects, world.observer
        world.apply(*fixed, *deploy.deployments)
        assert await world.observer.settled()
        assert (len(observer.pods), len(observer.pending)) == (8, 0)
        running = {uid_of(each) for each in objects["pods"].values() if is_ready(each)}
        assert observer.pods <= running
        assert observer.price == pytest.approx(world.tenon.view.plans.committed_price)
        world.apply(*(each | {"spec": {"replicas": 0}} for each in deploy.deployments))
        await until(lambda: observer.quiet_seconds < QUIET_SECONDS)  # Until the first node goes.
        assert await world.observer.settled()
        assert not any(objects[each] for each in ("nodes", "nodeclaims", "pods"))
        return observer.history


@pytest.mark.parametrize("bind", ["planned", "scheduler"])
def test_nodes_come_and_go_with_their_pods_and_a_seed_repeats_its_run(bind):
    assert clock.run(deploy_and_remove(bind)) == clock.run(deploy_and_remove(bind))
