"""`tenon catalog`, which lists, exports and refreshes instance types and their prices."""
