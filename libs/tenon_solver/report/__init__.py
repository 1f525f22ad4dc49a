"""The report that `tenon plan` prints, and its comparisons and zone outages."""
