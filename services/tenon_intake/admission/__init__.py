"""The leader's work on the bus: it turns workload events into commits to the `objects` log."""
