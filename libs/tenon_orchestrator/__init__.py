"""Orchestrators, which run pods on the nodes: the protocol, Kubernetes, and the bus alone."""
