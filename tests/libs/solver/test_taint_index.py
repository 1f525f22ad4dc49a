from random import Random

import pytest

from tenon_model.taint import Taint, Toleration, untolerated
from tenon_solver.taint_index import TaintIndex

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@pytest.mark.parametrize("seed", range(10))
def test_the_index_agrees_with_trying_every_node_as_nodes_come_and_go(seed):
    random, index, nodes = Random(seed), TaintIndex(), {}
    pick = random.choice
    for _ in range(200):
        row = random.randrange(12)
        if row in nodes:
            index.flip(nodes.pop(row), 1 << row)
        else:
            count = random.randrange(3)
            nodes[row] = tuple(Taint(pick("ab"), pick(EFFECTS), pick("xy")) for _ in range(count))
            index.flip(nodes[row], 1 << row)
        tolerations = tuple(
            Toleration(
                pick(["", *"aabb"]), pick(["Equal", "Exists"]), pick("xy"), pick(["", *EFFECTS])
            )
            for _ in range(random.randrange(4))
        )
        for soft in (False, True):
            passing = (n for n, x in nodes.items() if not untolerated(x, tolerations, soft=soft))
            assert index.tolerated(tolerations, soft=soft) == sum(1 << n for n in passing)
