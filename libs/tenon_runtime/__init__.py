"""The plumbing that every service shares. It makes no decision about pods or nodes.

`process.py` runs a `Service`. `leadership.py` gives it a `Term` for each cluster that it leads,
with a view that `live_views.py` keeps current. `clouds.py` and `kubernetes.py` turn the settings
into clients, for the services and commands that need one.
"""
