"""What the simulated tests share: a decorator that runs one, and a few more manifests."""

import functools
import inspect

from tests.simulation.world import World
from tests.support import clock, objects
from tests.support.objects import consolidating_pool as pool


def simulated(test=None, **settings):
    """Runs an async test on the virtual clock, with a running `World` as its first argument."""
    if test is None:
        return functools.partial(simulated, **settings)

    async def play(arguments):
        async with World(**settings).running() as world:
            await test(world, **arguments)

    def run(**arguments):
        clock.run(play(arguments))

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return run


async def oversized(world, *more, web=None, **pool_fields):
    """Two pods of `web` on a node that was bought for much more. Returns the node."""
    pool_fields.setdefault("after", "30s")
    filler = objects.deployment("filler", 1, "6")
    world.apply(pool(**pool_fields), web or objects.deployment("web", 2, "500m"), filler, *more)
    await world.settled()
    world.apply(objects.deleted(filler))
    (node,) = world.nodes
    return node
