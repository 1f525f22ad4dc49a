"""The nodes and pods that exist, indexed for the solver.

`state.py` has the `Cluster`, and `candidates.py` numbers its nodes together with the offers.
"""
