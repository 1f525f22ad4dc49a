# The defaults that depend on `mode`. The chart's values override them.
# A shadow install only reports, so it is small, and must not preempt other pods.
shadow:
  replicas: 1
  priorityClassName: ""
  requests:
    intake: { cpu: 50m, memory: 256Mi }
    catalog: { cpu: 10m, memory: 128Mi }
    scheduler: { cpu: 50m, memory: 256Mi }
    launcher: { cpu: 10m, memory: 128Mi }
    disruption: { cpu: 50m, memory: 192Mi }
    nats: { cpu: 30m, memory: 64Mi }
active:
  replicas: 2
  priorityClassName: system-cluster-critical
  requests:
    intake: { cpu: 200m, memory: 512Mi }
    catalog: { cpu: 50m, memory: 256Mi }
    scheduler: { cpu: 500m, memory: 512Mi }
    launcher: { cpu: 100m, memory: 384Mi }
    disruption: { cpu: 200m, memory: 384Mi }
    nats: { cpu: 100m, memory: 256Mi }
