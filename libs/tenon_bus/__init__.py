"""All that the services do with NATS: subjects, logs, leases and the two public streams."""
