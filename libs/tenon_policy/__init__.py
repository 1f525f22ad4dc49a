"""The disruption policy: whether a node may be disrupted, why, and when.

Everything here is a pure function of plain facts and the time. There are two sources of facts, and
neither has rules of its own:

- a running cluster, through `tenon_state.guards` and `tenon_state.causes`;
- a preview (`tenon plan --consolidate` and shadow mode), through
  `tenon_solver.consolidation.snapshot_facts`. It asks only about voluntary reasons.

Why a node goes:

    reasons.py         the table of disruption reasons, and how to add one
    forced.py          what disrupts a node whatever the guards and budgets say
    drift.py           whether a node has drifted
    daemons.py         whether a node must make room for a DaemonSet

Whether it may:

    facts.py           what the rules are told about a node
    guards.py          which voluntary reasons a node has, and what blocks each
    pdbs.py            PodDisruptionBudgets

When, and at what gain. The best case of a preview sets these aside:

    budgets.py         a NodePool's disruption budgets
    timers.py          what only delays a voluntary disruption
    reserved.py        how long an empty reserved node waits to be filled
    load.py            whether a pool's load is steady enough to consolidate
    savings.py         what a consolidation must save for its evictions
    shortlist.py       which nodes the next consolidation may take
    outcomes.py        when a pool's moves have stopped paying
    eviction_order.py  the order in which a move evicts its pods
"""
