"""The HTTP handlers, which any replica serves. `service.py` has the table of routes."""
