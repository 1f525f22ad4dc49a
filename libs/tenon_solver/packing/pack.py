"""Packs one problem: tries the methods that suit it, and improves the cheapest result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tenon_solver.bits import Floats, Ints
from tenon_solver.packing.cover import RoughFleet
from tenon_solver.packing.local_search import improve
from tenon_solver.packing.lp_rounding import cheapen, pack_by_rounding
from tenon_solver.packing.patterns import pack_patterns
from tenon_solver.packing.problem import Bin, Problem, cost_of, entries, recounted
from tenon_solver.packing.resplit import resplit
from tenon_solver.packing.shortlist import shortlist


class Work(NamedTuple):
    """How long to search. Work is counted and not timed, so that results can be repeated."""

    pricing_rounds: int
    search_steps: int
    resplits: int
    columns: int = 600  # Far more than this are cut to a shortlist.
    is_hurried: bool = False  # They have been cut, and only the likeliest method is tried.


_NEAR_ENOUGH = 1.005
_FEW_PODS_A_NODE = 8  # Below this, patterns nearly always win.
_MANY_PODS_A_NODE = 30  # Above this, they nearly always lose.
_NODES_FOR_PATTERNS = 24
_POLISHED_NODES = 24
_POLISHED_PODS = 600
_WASTE_WORTH_ALL_STEPS = 0.04
_USUAL_PODS = 40  # `Work` is what a problem of this many pods gets.
_MOST_PODS_TO_RESPLIT = 80  # With more, two nodes' pods can be divided in too many ways.
_FEWEST_RESPLITS = 100  # Fewer seldom find anything.


def pack(problem: Problem, work: Work, rough: RoughFleet | None = None) -> list[Bin]:
    """Places every pod that fits some column, as far as the limits allow.

    A caller that already has the problem's `rough` fleet hands it over, and must not use it again.
    """
    count = problem.count * problem.reach.any(axis=1)
    _, cover, fleet = rough or RoughFleet.of(problem)
    if cover is None:
        return pack_by_rounding(problem, count, problem.left)
    if not work.is_hurried and problem.family.max() > 2 * work.columns:
        kept = shortlist(problem, cover, fleet, work.columns)
        hurried = work._replace(is_hurried=True, pricing_rounds=work.pricing_rounds // 2)
        bins = pack(problem.with_only(kept), hurried)
        return [Bin(int(kept[each.column]), each.items) for each in bins]
    bound, nodes, prices = float(fleet @ problem.cost), float(fleet.sum()), cover.pod_prices()
    pods_a_node = count.sum() / nodes
    suits_patterns = nodes >= _NODES_FOR_PATTERNS and pods_a_node <= _MANY_PODS_A_NODE
    found = []
    is_close = pods_a_node > _FEW_PODS_A_NODE or nodes < 10 * _NODES_FOR_PATTERNS
    if not suits_patterns or (is_close and not work.is_hurried):
        found.append(pack_by_rounding(problem, count, problem.left, cover))
    if suits_patterns and not any(cost_of(problem, each) <= bound * _NEAR_ENOUGH for each in found):
        found.append(_by_patterns(problem, count, nodes, prices, work.pricing_rounds))
    bins = min(found, key=lambda each: (-_pods(each), cost_of(problem, each)))
    return _polished(problem, bins, prices, bound, work)


def _by_patterns(
    problem: Problem, count: Ints, nodes: float, prices: Floats, rounds: int
) -> list[Bin]:
    """Packs by patterns, and packs the pods that they leave by rounding."""
    bins, rest = pack_patterns(problem, count, nodes, prices, rounds)
    return bins + pack_by_rounding(problem, rest, cheapen(problem, bins, problem.left))


def _pods(bins: list[Bin]) -> int:
    return sum(sum(each.items.values()) for each in bins)


def _polished(
    problem: Problem, bins: list[Bin], prices: Floats, bound: float, work: Work
) -> list[Bin]:
    """Runs the local search on the nodes that cost most above their pods' `prices`."""
    total = cost_of(problem, bins)
    if not bins or total <= bound * 1.001:
        return bins
    owner, items, counts = entries(bins)
    columns: Ints = np.array([each.column for each in bins])
    pods = np.bincount(owner, counts)
    waste = problem.cost[columns] - np.bincount(owner, counts * prices[items])
    order = np.argsort(-waste / np.sqrt(pods + 4), kind="stable")[:_POLISHED_NODES]
    order = order[: max(np.searchsorted(np.cumsum(pods[order]), _POLISHED_PODS, side="right"), 2)]
    chosen = set(order.tolist())
    part = [each for index, each in enumerate(bins) if index in chosen]
    rest = [each for index, each in enumerate(bins) if index not in chosen]
    at_stake = min(total - bound, waste[order].sum()) / total
    share, scale = min(at_stake / _WASTE_WORTH_ALL_STEPS, 1), _pods(part) / _USUAL_PODS
    steps = int(work.search_steps * share * min(scale, 3) ** 0.7)
    resplits = int(work.resplits * (share * min(scale, 1)) ** 3)
    enough = bound * 1.001 - cost_of(problem, rest)
    left = problem.left - problem.uses[[each.column for each in rest]].sum(axis=0)
    if resplits >= _FEWEST_RESPLITS and pods.sum() <= _MOST_PODS_TO_RESPLIT:
        before, part = part, resplit(problem, part, left, resplits, enough)
        problem, steps = replace(problem, swaps=recounted(problem.swaps, before, part)), steps // 4
    return rest + improve(problem, part, left.tolist(), steps, enough)
