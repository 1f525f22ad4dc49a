"""The Prometheus metrics of a cluster.

Intake's leader serves them because its view has all five logs. That keeps them in one place, and
correct while any other service is down.
"""
