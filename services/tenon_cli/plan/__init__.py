"""`tenon plan` and `tenon snapshot`, which need no running Tenon."""
