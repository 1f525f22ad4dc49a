"""`tenon up` and `tenon serve`, which run the services."""
