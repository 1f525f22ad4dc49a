"""The scheduling rules. Each both decides and explains."""
