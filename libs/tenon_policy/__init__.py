"""The disruption policy: whether a node may be disrupted, why, and when.

Everything here is a pure function of plain facts and the time. There are two sources of facts, and
neither has rules of its own:

- a running cluster, through `tenon_state.guards` and `tenon_state.causes`;
- a preview (`tenon plan --consolidate` and shadow mode), through
  `tenon_solver.consolidation.snapshot_facts`.

    reasons.py   the table of disruption reasons, and how to add one
    facts.py     what the rules are told about a node
    guards.py    which voluntary reasons a node has, and what blocks each
    timers.py    what only delays a voluntary disruption; previews ignore it
    budgets.py   a NodePool's disruption budgets; previews ignore them
    pdbs.py      PodDisruptionBudgets
    drift.py     whether a node has drifted
    forced.py    what disrupts a node whatever the guards and budgets say

Whether a consolidation is worth its evictions is a question of price, which the solver answers.
"""
