"""The intake service, which admits objects into the `objects` log and serves the HTTP API."""
