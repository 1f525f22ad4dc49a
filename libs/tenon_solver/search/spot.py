"""Keeps a large spot fleet from depending on one market, while the fleet is being chosen.

Moving a node afterwards is expensive, since its pods were packed to fit its type. So each market
that the fractional fleet overuses gets a limit on its CPUs, and the fleet is chosen again.
"""

import numpy as np

from tenon_model.quantity import CPU
from tenon_solver.bits import Floats, Ints, to_flags
from tenon_solver.offers.index import SPOT_NODES_TO_DIVERSIFY, OfferIndex
from tenon_solver.packing.columns import ProblemBuilder
from tenon_solver.packing.cover import RoughFleet

_ROUNDS = 8
_MARGIN = 0.97  # The fleet that is bought may have fewer CPUs than the fractional one.


def spot_limits(
    builder: ProblemBuilder, offer_index: OfferIndex, share: float, offers: Ints, fleet: Floats
) -> tuple[RoughFleet, Ints] | None:
    """Returns the fleet with limits on overused markets, and the offer of each column.

    `fleet` is the fractional fleet without such limits, and `offers` are its columns' offers. The
    result is None if no limit is needed or none can be met.
    """
    is_spot = to_flags(offer_index.spot, offer_index.size)
    if share >= 1 or fleet[is_spot[offers]].sum() < SPOT_NODES_TO_DIVERSIFY * 0.7:
        return None
    # Do not relieve a market with on-demand nodes, unless the fleet has some anyway.
    listed = is_spot[builder.offers] | bool(fleet[~is_spot[offers]].any())
    cpus, limited, found = offer_index.capacity(CPU) * is_spot, dict[int, Ints](), None
    for _ in range(_ROUNDS):
        most = share * _MARGIN * (fleet @ cpus[offers])
        markets = {offer_index.same_market(offer) for offer in offers[fleet > 0].tolist()}
        uses = {
            bits: to_flags(bits, offer_index.size) * cpus
            for bits in sorted(markets - limited.keys())
        }
        crowded = {bits: each for bits, each in uses.items() if fleet @ each[offers] > most * 0.9}
        if not crowded:
            break
        limited |= crowded
        left = np.full(len(limited), int(most))
        table = np.stack([each[builder.offers] for each in limited.values()], axis=1)
        problem, offers = builder.problem(table, left, listed)
        fleet = (rough := RoughFleet.of(problem)).nodes
        if not fleet.any() or (builder.count * ~problem.reach.any(axis=1)).any():
            break
        found = rough, offers
    return found
