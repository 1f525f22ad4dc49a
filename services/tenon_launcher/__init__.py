"""The service that carries out plans: it launches and terminates instances, binds pods and drains
nodes. It writes the `instances` log.
"""
