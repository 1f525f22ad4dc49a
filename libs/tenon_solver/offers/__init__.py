"""Every node that the pools could launch, and what each would cost.

`table.py` lists the offers, `index.py` selects among them, and `cost.py` says what one costs.
"""
