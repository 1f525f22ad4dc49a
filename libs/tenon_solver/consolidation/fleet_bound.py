"""How cheap a running cluster could be, if its pools' nodes were all bought afresh."""

from collections import Counter

from tenon_model import labels
from tenon_model.plan import SolveOptions
from tenon_model.prices import Prices
from tenon_solver.cluster.state import Cluster
from tenon_solver.consolidation.movable import as_pending, movable
from tenon_solver.draft.limits import Ledger
from tenon_solver.draft.pod_classes import Demand
from tenon_solver.output.lower_bound import floor_under


def fleet_floor(cluster: Cluster) -> float:
    """Dollars an hour: no nodes from the pools hold the pods on the pools' nodes for less.

    It is never above the price of those nodes. It packs nothing, so it is far quicker than a plan.
    """
    prices = Prices(cluster.setup)
    members = [each for each in cluster.members.values() if prices.pool_of(each.node)]
    pods = as_pending(pods for member in members for pods in movable(member))
    if not pods:
        return 0.0
    bare = Cluster(cluster.setup)
    handed_back = Counter(member.labels.get(labels.RESERVATION_ID, "") for member in members)
    drawn = Counter(cluster.drawn)
    drawn.subtract(handed_back)
    bare.restrict((), drawn)
    demand = Demand(bare, pods, SolveOptions(preference_policy="Ignore"))
    sites = demand.sites
    # A pod that no pool could hold today is left out, which can only lower the floor.
    wanted = {c: len(c.pods) for c in demand.classes if c.profile.sites & sites.holding(c.size)}
    paid = sum(prices.of(member.node) or 0.0 for member in members)
    return floor_under(demand, wanted, Ledger(sites, None, demand.pods), paid)
