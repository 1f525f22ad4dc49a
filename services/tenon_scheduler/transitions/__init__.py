"""Works out the next state of a pod or a node from what the other logs say, without the solver.

`steps.py` is the entry. It chooses between `bus.py` and `kubernetes.py` by the cluster's
capabilities, and both of those build on the node lifecycle in `lifecycle.py`.
"""
