"""How cheap a running cluster could be, if its pools' nodes were all bought afresh."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from tenon_model import labels
from tenon_model.plan import SolveOptions
from tenon_model.prices import Prices
from tenon_solver.bound.lower_bound import lower_bound_for
from tenon_solver.cluster.state import Cluster, NodeState
from tenon_solver.consolidation.movable import as_pending, movable
from tenon_solver.draft.limits import Limits
from tenon_solver.draft.parts import independent_parts
from tenon_solver.draft.pod_classes import Demand


def fleet_lower_bound(cluster: Cluster) -> float:
    """Dollars an hour: no nodes from the pools hold the pods on the pools' nodes for less.

    It is never above the price of those nodes. It packs nothing, so it is far quicker than a plan.
    """
    prices = Prices(cluster.setup)
    states = [each for each in cluster.nodes.values() if prices.pool_of(each.node)]
    pods = as_pending(pods for state in states for pods in movable(state))
    if not pods:
        return 0.0
    bare = Cluster(cluster.setup)
    # Pods on nodes of no pool stay where they are, and count in the spreads of the rest.
    for state in cluster.nodes.values():
        if not prices.pool_of(state.node):
            bare.put_node(replace(state.node, closed=True))
            for shape, count in movable(state):
                bare.add_pods(state.node.name, shape, count)
    handed_back = Counter(state.labels.get(labels.RESERVATION_ID, "") for state in states)
    drawn = Counter(cluster.reservations_used)
    drawn.subtract(handed_back)
    bare.restrict((), drawn)
    paid = {state: prices.of(state.node) or 0.0 for state in states}
    hosts: dict[str, list[NodeState]] = defaultdict(list)
    for state in states:
        for shape, _ in movable(state):
            hosts[shape.id].append(state)
    bound, count = 0.0, sum(len(each.pods) for each in pods)
    for part in independent_parts(bare, pods):
        share = sum(len(each.pods) for each in part) / count
        demand = Demand(bare, part, SolveOptions(preference_policy="Ignore"), share=share)
        nodes = dict.fromkeys(state for each in part for state in hosts[each.shape.id])
        bound += _bound_of(demand, sum(map(paid.__getitem__, nodes)))
    return min(bound, sum(paid.values()))


def _bound_of(demand: Demand, paid: float) -> float:
    candidates = demand.candidates
    # A pod that no pool could hold today is left out, which can only lower the floor.
    wanted = {
        c: len(c.pods) for c in demand.classes if c.profile.candidates & candidates.fitting(c.size)
    }
    return lower_bound_for(demand, wanted, Limits(candidates, None, demand.pods), paid)
