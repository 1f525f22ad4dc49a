"""What the launcher does only on Kubernetes: take over from Karpenter, and check bindings."""
