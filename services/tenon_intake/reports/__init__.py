"""Builds the answers of the read-only routes from a cluster's view."""
