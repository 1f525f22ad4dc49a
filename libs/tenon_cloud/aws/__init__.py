"""The AWS cloud provider, which launches EC2 instances for Karpenter's EC2NodeClass."""
