"""Writes a finished draft out: its claims, and why pods still wait."""
