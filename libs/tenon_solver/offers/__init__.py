"""Every node that the pools could launch, and what each would cost.

`pool_index.py` finds the pools that a pod can use. `table.py` lists those pools' offers, `index.py`
selects among them, and `cost.py` says what one costs.
"""
