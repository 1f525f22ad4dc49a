"""Bin packing on plain arrays: chooses the cheapest nodes for some pods, and assigns the pods.

Nothing here knows of labels or rules. An *item* is some identical pods, a *column* is a kind of
node that can be bought, and a *bin* is one node with its pods. A *counter* caps how many pods of
some items a node may have. *Twins* are columns that differ only in which items they admit, as one
instance type does in several zones. `problem.py` defines these, and `pack.py` is the entry point:

1. `columns.py` drops the offers that cannot be in a cheapest fleet.
2. `cover.py` finds the cheapest fractional fleet, which is also a lower bound. If there are
   too many columns for the work allowed, `shortlist.py` keeps the likeliest.
3. With many pods to a node, `lp_rounding.py` rounds that fleet, and `assign.py` fills it by
   `split.py`. With few, `patterns.py` uses column generation (`shapes.py`, `master.py` and
   `pricing.py`).
4. `local_search.py` repacks the nodes that waste the most. In a small problem, `resplit.py` first
   looks for tight fits, which that search seldom finds.

`limits.py` decides which pods to admit when limits leave too little for all of them.
"""
