"""The scheduler: plans a node for each pending pod, and records every pod and node transition.

It alone writes the `plans` log. `service.py` has its loop, and is the place to start reading.
"""
