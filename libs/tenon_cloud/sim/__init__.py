"""The simulated cloud, which launches imaginary instances from a catalog and can inject faults."""
