"""The commands that call the HTTP API of a running Tenon, as kubectl calls an API server."""
