"""Finds nodes that are worth disrupting, by planning their pods again.

`search.py` finds one move at a time, for the disruption service, among the nodes that `peers.py`
puts together. `fixed_point.py` repeats that until no move is left, for `tenon plan --consolidate`.
"""
