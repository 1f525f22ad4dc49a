"""Proves a lower bound on the price of new nodes, from what no valid plan can get around."""
