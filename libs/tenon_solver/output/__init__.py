"""Writes a finished draft out: its claims, why pods still wait, and a lower bound on its price."""
